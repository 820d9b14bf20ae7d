"""BDT and GDT, the line formats of German practice systems."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby

from maculink.chart.facts import Certainty, Claim, Entry, Origin
from maculink.feeds.acuity import Scale
from maculink.feeds.dates import read_day
from maculink.feeds.faults import DateInDoubt, Malformed, TooLarge, Unusable
from maculink.feeds.interpreter import Interpreter
from maculink.feeds.rules import Coded
from maculink.feeds.statements import Source, patient
from maculink.runtime.text import decoded

# The three digits of a line's length are often wrong.
LINE = re.compile(rb"(?:\xef\xbb\xbf)?\d{3}(\d{4})(.*?)[\r\n\x1a]*", re.DOTALL)
RECORD_TYPE, PATIENT, BIRTH, SEX, DAY = "8000", "3000", "3103", "3110", "6200"
CHARACTER_SET_FIELDS = {"9106", "9206"}
CHARACTER_SETS = {"2": "cp437", "3": "cp1252", "4": "iso8859_15"}
DIAGNOSIS_TEXTS, PERMANENT_DAY, PRESCRIPTION = {"6205", "6000", "3650"}, "3649", "6210"
# An ICD code's field, then those of its certainty and its side.
CODES = {"6001": ("6003", "6004"), "3673": ("3674", "3675")}
NOTES = {"6220", "6221", "6222", "6227", "6228", "6260", "6265", "6280", "6285"}
TEST, TEST_NAME, VALUE, UNIT, TEST_DAY, RESULT_TEXT = "8410", "8411", "8420", "8421", "8432", "8480"
CERTAINTIES = {"V": Certainty.SUSPECTED, "A": Certainty.EXCLUDED}
MAX_RECORD_LINES = 100_000
Field = tuple[int, str, str]  # its line, its number and its content


def read_xdt(
    lines: Iterable[bytes], interpreter: Interpreter, name: str, issuer: str
) -> Iterator[Entry]:
    record: list[Field] = []
    encoding = "cp1252"
    for number, line in enumerate(lines, start=1):
        if not (match := LINE.fullmatch(line)):
            if line.strip(b"\r\n\x1a \t"):
                fault = Malformed("The line does not start with a length and a field number.")
                yield fault.at(Origin(name, f"line {number}"), decoded(line[:200]))
            continue
        field, content = match[1].decode(), decoded(match[2], encoding).strip()
        if field in CHARACTER_SET_FIELDS:
            encoding = CHARACTER_SETS.get(content, encoding)
        if field == RECORD_TYPE:
            yield from _Record(record, interpreter, name).entries(issuer)
            record = []
        if len(record) >= MAX_RECORD_LINES:
            raise TooLarge(f"A record has more than {MAX_RECORD_LINES:,} lines.")
        record.append((number, field, content))
    yield from _Record(record, interpreter, name).entries(issuer)


def _day(text: str, *, is_birth: bool = False) -> str:
    """DDMMYYYY, or YYYYMMDD since version 3. No date of the last 140 years can be both."""
    if not text or not text.isdecimal():
        return text and read_day(text, is_birth=is_birth)
    if len(text) == 8 and text[4:6] in {"18", "19", "20"}:
        text = text[4:] + text[2:4] + text[:2]
    if len(text) != 8:
        raise DateInDoubt("The date does not have eight digits.")
    return read_day(text)


class _Record:
    def __init__(self, fields: list[Field], interpreter: Interpreter, name: str) -> None:
        self._fields, self._interpreter, self._name = fields, interpreter, name

    def entries(self, issuer: str) -> Iterator[Entry]:
        first = {field: (line, content) for line, field, content in reversed(self._fields)}
        if not first.keys() & {PATIENT, DAY, TEST, *NOTES, *CODES, *DIAGNOSIS_TEXTS}:
            return  # a header, or the practice's own data
        origin = Origin(self._name, f"line {self._fields[0][0]}")
        identifiers = {content for _, field, content in self._fields if field == PATIENT}
        try:
            if len(identifiers) > 1:
                raise Malformed("One record names several patients.")
            self._patients = [patient("".join(identifiers), issuer)]
        except Unusable as fault:
            yield fault.at(
                origin, "\n".join(f"{field} {content}" for _, field, content in self._fields[:200])
            )
            return
        birth, sex = (first.get(field, (0, ""))[1] for field in (BIRTH, SEX))
        sex = {"1": "M", "2": "F"}.get(sex, sex)
        yield from Source(self._patients, origin).demographics(
            birth, partial(_day, is_birth=True), sex
        )

        day, start = "", 0
        for index, (_, field, content) in enumerate([*self._fields, (0, DAY, "")]):
            if field in {DAY, PERMANENT_DAY}:
                yield from self._of_one_day(self._fields[start:index], day)
                day, start = content, index + 1

    def _of_one_day(self, fields: list[Field], day: str) -> Iterator[Entry]:
        interpreter = self._interpreter
        for index, (line, field, content) in enumerate(fields):
            if field in CODES or field in DIAGNOSIS_TEXTS:
                if found := _diagnosis_at(fields, index):
                    what, certainty, side = found
                    sites = (Coded(text={"B": "both"}.get(side, side)),)
                    claims = partial(interpreter.diagnosis, what, sites, CERTAINTIES.get(certainty))
                    yield from self._stated(line, f"{what} {certainty} {side}".strip(), claims, day)
            elif field == PRESCRIPTION:
                yield from self._stated(
                    line, content, partial(interpreter.medication, Coded(text=content)), day
                )
            elif field == TEST:
                test = _following(fields, index, until={TEST})
                what = Coded(text=test.get(TEST_NAME) or content)
                value = Coded(text=test.get(VALUE) or test.get(RESULT_TEXT, ""))
                unit = test.get(UNIT, "")
                claims = partial(
                    interpreter.observation,
                    what,
                    value,
                    unit or _german_scale(what.text, interpreter) or "",
                    (),
                )
                if value.text:
                    yield from self._stated(
                        line, f"{what} {value} {unit}".strip(), claims, test.get(TEST_DAY) or day
                    )
            elif (
                "6330" <= field <= "6398" and int(field) % 2 == 0 and fields[index + 1 :]
            ):  # a practice's own category
                yield from self._note(line, f"{content}: {fields[index + 1][2]}", day)
        for field, group in groupby(fields, key=lambda each: each[1]):
            if field in NOTES:  # a long text goes on over several lines
                lines = list(group)
                yield from self._note(
                    lines[0][0], "\n".join(content for _, _, content in lines), day
                )

    def _note(self, line: int, text: str, day: str) -> Iterator[Entry]:
        # A refractometer starts each line with the side, and does not call its last value acuity.
        spoken = re.sub(r"(?m)^([RL])\.:(?=.*[°x].*= ?\d)(?!.*(?i:visus|VA))", r"Visus \1:", text)
        scale = _german_scale(spoken, self._interpreter)
        return self._stated(line, text, partial(self._interpreter.note, spoken, scale=scale), day)

    def _stated(
        self, line: int, text: str, claims: Callable[[], Iterable[Claim | Unusable]], day: str
    ) -> Iterator[Entry]:
        return Source(self._patients, Origin(self._name, f"line {line}")).entries(
            text, claims, partial(_day, day)
        )


def _german_scale(text: str, interpreter: Interpreter) -> Scale | None:
    """In a German practice's records "Visus" names the decimal scale, unless the site says not."""
    is_named = "visus" in text.lower() and "logmar" not in text.lower()
    return Scale.DECIMAL if is_named and not interpreter.scale else None


def _following(fields: list[Field], index: int, until: set[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for _, field, content in fields[index + 1 : index + 20]:
        if field in until:
            break
        found.setdefault(field, content)
    return found


def _diagnosis_at(fields: list[Field], index: int) -> tuple[Coded, str, str] | None:
    """A text and the code that follows it are one diagnosis, which is read at the code."""
    _, field, content = fields[index]
    if field in DIAGNOSIS_TEXTS:
        is_coded = any(following in CODES for _, following, _ in fields[index + 1 : index + 2])
        return None if is_coded else (Coded(text=content), "", "")
    text = fields[index - 1][2] if index and fields[index - 1][1] in DIAGNOSIS_TEXTS else ""
    more = _following(fields, index, until={*CODES, *DIAGNOSIS_TEXTS})
    code, *marks = content.upper().split() or [""]
    certainty, side = (
        more.get(own, "").upper() or next((mark for mark in "".join(marks) if mark in letters), "")
        for own, letters in zip(CODES[field], ("GVZA", "RLB"), strict=True)
    )
    return Coded((("ICD-10-GM", code),), text), certainty, side
