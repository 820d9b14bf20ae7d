"""The syntax of HL7 v2: segments, fields and escapes, and the acknowledgement.

Fields are split only when they are asked for, which is some twenty times faster than a parser that
builds the whole tree. An archive holds a million messages.
"""

import re
import uuid
from datetime import datetime
from enum import Enum

from maculink.feeds.faults import Malformed
from maculink.runtime.text import decoded

CHARACTER_SETS = {
    "8859/1": "cp1252",  # which is what most senders mean by it
    **{f"8859/{part}": f"iso8859_{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)},
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
}
MAX_MESSAGE_BYTES = 16 * 2**20  # results often carry a PDF
USUAL_DELIMITERS = "|^~\\&"


class Outcome(Enum):
    """Its codes in the original mode, and for the first answer of the enhanced mode."""

    ACCEPTED = ("AA", "CA")
    FAULTY = ("AE", "CA")  # it is kept, with what could not be read
    REJECTED = ("AR", "CR")
    NOT_STORED = ("AR", "CE")  # the sender should try again


class Segment:
    __slots__ = ("_delimiters", "_fields", "name", "text")

    def __init__(self, text: str, delimiters: str) -> None:
        self.text, self.name, self._delimiters = text, text[:3], delimiters
        self._fields = text.split(delimiters[0])
        if self.name == "MSH":  # whose first field is the separator itself
            self._fields.insert(1, delimiters[0])

    def raw(self, field: int) -> str:
        return self._fields[field] if field < len(self._fields) else ""

    def repeats(self, field: int) -> list[list[str]]:
        """Each as its components, of which only the first subcomponent is kept."""
        if not self.raw(field):
            return []
        _, component, repeat, _, subcomponent = list(self._delimiters)
        return [
            [self._unescaped(part.partition(subcomponent)[0]) for part in each.split(component)]
            for each in self.raw(field).split(repeat)
            if each
        ]

    def subcomponents(self, field: int, component: int) -> list[list[str]]:
        """Of that component, in each repeat."""
        _, between, repeat, _, within = list(self._delimiters)
        return [
            [
                self._unescaped(part)
                for part in [*each.split(between), *[""] * component][component - 1].split(within)
            ]
            for each in self.raw(field).split(repeat)
            if each
        ]

    def get(self, field: int, component: int = 1) -> str:
        raw = self._fields[field] if field < len(self._fields) else ""
        if not raw or (component == 1 and raw.isalnum()):  # as most are
            return raw
        parts = raw.partition(self._delimiters[2])[0].split(self._delimiters[1])
        return (
            self._unescaped(parts[component - 1].partition(self._delimiters[4])[0])
            if component <= len(parts)
            else ""
        )

    def _unescaped(self, text: str) -> str:
        if (escape := self._delimiters[3]) not in text:
            return "" if text == '""' else text.strip()
        meanings = dict(zip("FSRET", self._delimiters, strict=True)) | {".br": "\n"}

        def meaning(match: re.Match[str]) -> str:
            if re.fullmatch(r"X(?:[0-9A-Fa-f]{2})+", match[1]):
                return decoded(bytes.fromhex(match[1][1:]))
            return meanings.get(match[1], "")  # the others only format

        return re.sub(f"{re.escape(escape)}(.{{1,64}}?){re.escape(escape)}", meaning, text).strip()


class Message:
    def __init__(self, data: bytes) -> None:
        data = data.lstrip(b"\xef\xbb\xbf\x0b\r\n \t")
        head = data[:4096].partition(b"\r")[0].partition(b"\n")[0].decode("latin-1")
        self._delimiters = delimiters = head[3:8]
        if (
            not head.startswith("MSH")
            or len(set(delimiters)) < 5
            or re.search(r"[\w\s]", delimiters)
        ):
            raise Malformed("It does not start with an MSH segment and its five delimiters.")
        self.encoding = CHARACTER_SETS.get(Segment(head, delimiters).get(18).upper(), "")
        self.text = decoded(data, self.encoding or "cp1252")
        lines = self.text.replace("\n", "\r").split("\r")
        self.segments = [Segment(line, delimiters) for line in lines if line.strip("\x1c ")]
        self.header = self.segments[0]

    def acknowledgements(self, outcome: Outcome, causes: list[str]) -> list[bytes]:
        """Those that MSH-15 and MSH-16 ask for."""
        processing, storage = outcome.value
        accept, application = self.header.get(15).upper(), self.header.get(16).upper()
        if not accept and not application:
            return [self._acknowledgement(processing, causes)]
        answers, is_stored = [], storage == "CA"
        if accept in {"AL", "SU" if is_stored else "ER"}:
            answers.append(self._acknowledgement(storage, [] if is_stored else causes))
        if application in {"AL", "SU" if processing == "AA" else "ER"} and (
            is_stored or not answers
        ):
            answers.append(self._acknowledgement(processing, causes))
        return answers

    def _acknowledgement(self, code: str, causes: list[str]) -> bytes:
        field, component = list(self._delimiters[:2])
        raw, plain = self.header.raw, str.maketrans(dict.fromkeys(self._delimiters, " "))
        now = datetime.now().astimezone().strftime("%Y%m%d%H%M%S%z")
        kind = component.join(["ACK", self.header.get(9, 2).translate(plain), "ACK"])
        causes = [cause.translate(plain).encode("ascii", "replace").decode() for cause in causes]
        error = component.join(["207", "Application internal error", "HL70357"])
        modes = raw(11) or "P", raw(12) or "2.5"
        segments = [
            ["MSH", *map(raw, (2, 5, 6, 3, 4)), now, "", kind, uuid.uuid4().hex[:20], *modes],
            ["MSA", code, raw(10), *(cause[:80] for cause in causes[:1])],
            *(["ERR", "", "", error, "E", "", "", "", cause[:250]] for cause in causes),
        ]
        text = "".join(field.join(fields) + "\r" for fields in segments)
        return text.encode(self.encoding or "utf-8", "replace")


# It answers for what has no header of its own.
NO_MESSAGE = Message(b"MSH" + USUAL_DELIMITERS.encode())
