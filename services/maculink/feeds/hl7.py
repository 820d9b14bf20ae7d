"""HL7 v2 messages as facts: results, administrations, bills, diagnoses and merges."""

from collections.abc import Callable, Iterator
from functools import partial

from maculink.chart.facts import Entry, Link, Origin, Patient, Standing, Version
from maculink.feeds.dates import read_day, seconds_of
from maculink.feeds.faults import BadValue, Malformed, NotWanted, PatientInDoubt, Unusable, storable
from maculink.feeds.hl7_message import Message, Segment
from maculink.feeds.interpreter import Claims, Interpreter, Sites
from maculink.feeds.rules import NOTHING, Coded
from maculink.feeds.statements import OTHER_IDENTIFIER_TYPES, Source, patient

READ_TYPES = {"ADT", "BAR", "DFT", "ORU", "RAS"}
# The other events' MRG is of visits or accounts.
MERGES = {"A18", "A30", "A34", "A36", "A39", "A40", "A47"}
RESULT_STANDINGS = {
    **dict.fromkeys(["P", "R", "S"], Standing.PRELIMINARY),
    **dict.fromkeys(["", "F", "U", "V"], Standing.FINAL),
    **dict.fromkeys(["C", "A", "B"], Standing.CORRECTED),
    **dict.fromkeys(["D", "W", "X"], Standing.DELETED),
}
ACTIONS = {"U": Standing.CORRECTED, "D": Standing.DELETED}
EARS_AND_ARMS = {"RE", "LE", "BE", "RA", "LA"}  # in table 0163, whose eyes are OD, OS and OU
MODIFIER_SIDES = {"RT": "R", "LT": "L", "50": "both", "R": "R", "L": "L", "B": "both"}


class UnsupportedType(NotWanted):
    reason = "unsupported_message"


def read_message(
    message: Message, interpreter: Interpreter, origin: Origin, issuer: str = ""
) -> Iterator[Entry]:
    """Raises `Unusable` if nothing in it can be read. `issuer` is for where it names none."""
    header = message.header
    if not (kind := header.get(9).upper()):
        raise Malformed("MSH-9 names no message type.")
    if kind not in READ_TYPES:
        orders = kind in {"RDE", "ORM", "OMP", "RGV", "RDS"}
        raise UnsupportedType(
            "It is an order, and an order is not an administration."
            if orders
            else f"Only {', '.join(sorted(READ_TYPES))} messages are read."
        )
    if not any(segment.name == "PID" for segment in message.segments):
        raise PatientInDoubt("The message has no PID segment.")
    reader = _Reader(message, interpreter, Source((), origin), issuer)
    for index, segment in enumerate(message.segments):
        if read := SEGMENT_READERS.get(segment.name):
            try:
                if not reader.source.patients and segment.name != "PID":
                    raise PatientInDoubt("No usable PID segment comes before it.")
                yield from read(reader, segment, index)
            except Unusable as fault:
                yield fault.at(origin, segment.text)


class _Reader:
    def __init__(
        self, message: Message, interpreter: Interpreter, source: Source, issuer: str
    ) -> None:
        self.source = source
        self._message = message
        self._interpreter = interpreter
        self._issuer = issuer
        self._sent = message.header.get(7)
        self._stated_at = seconds_of(self._sent)
        self._request: Segment | None = None

    def pid(self, segment: Segment, _index: int) -> Iterator[Entry]:
        self.source, self._request = Source((), self.source.origin), None
        self.source.patients = self._identifiers(segment, 3) or self._identifiers(segment, 2)
        if not self.source.patients:
            raise PatientInDoubt("PID-3 holds no medical record number.")
        return self.source.demographics(segment.get(7), read_day, segment.get(8), self._stated_at)

    def mrg(self, segment: Segment, _index: int) -> Iterator[Entry]:
        if (self._message.header.get(9, 2) or self._event(1)).upper() not in MERGES:
            return
        surviving = {each.issuer: each for each in self.source.patients}
        retired = self._identifiers(segment, 1, self.source.patients[0].issuer)
        pairs = [(old, surviving[old.issuer]) for old in retired if old.issuer in surviving]
        if not retired:
            raise PatientInDoubt("MRG-1 holds no medical record number.")
        for old, new in pairs or [(retired[0], self.source.patients[0])]:
            yield Link(old, new, self.source.origin)

    def obr(self, segment: Segment, _index: int) -> Iterator[Entry]:
        self._request = segment
        return iter(())

    def obx(self, segment: Segment, _index: int) -> Iterator[Entry]:
        request, what = self._request, _coded(segment, 3)
        standing = RESULT_STANDINGS.get(segment.get(11).upper())
        if standing is None or segment.get(2) in {"ED", "RP"}:  # only ordered, pending, or a file
            return iter(())
        sites = (
            Coded(text=segment.get(4)),
            *_site(segment, 20),
            *(_site(request, 15, 4) if request else ()),
        )
        when = segment.get(14) or (request.get(7) if request else "")
        order = request.get(3) or request.get(2) if request else ""
        identity = segment.get(21) or "|".join(
            [order, segment.get(3) or what.text, *map(str, sites), when[:8]]
        )
        if not what.codes or not segment.get(21):  # a local code may differ only in its text
            identity += "|" + "".join(
                sorted(t.name for t in self._interpreter.rules.terms(what) if t.group == "side")
            )
        unit, how = segment.get(6) or segment.get(6, 2), (_coded(segment, 17),)

        def claims() -> Claims:
            if segment.get(2) == "SN" and segment.get(5) not in {"", "="}:
                value = Coded(text="".join(segment.repeats(5)[0]))  # which is no acuity
            elif segment.get(2) in {"CE", "CWE", "CNE"}:
                value = _coded(segment, 5)._replace(text=segment.get(5, 2) or segment.get(5))
            else:
                value = Coded(text=" ".join("".join(parts) for parts in segment.repeats(5)))
            if not value.text:
                return ()
            found = self._interpreter.observation(what, value, unit, sites, how)
            if found and len(segment.repeats(5)) > 1:
                raise BadValue("OBX-5 holds several values.")
            return found

        return self._entries(segment, claims, when, identity, standing)

    def rxa(self, segment: Segment, index: int) -> Iterator[Entry]:
        following = self._message.segments[index + 1 :]
        rxr = next((s for s in following if s.name in {"RXR", "ORC", "PID"}), None)
        route, sites = NOTHING, tuple[Coded, ...]()
        if rxr and rxr.name == "RXR":
            route = _coded(rxr, 1)
            route = route._replace(text=f"{rxr.get(1)} {route.text}")
            sites = (*_site(rxr, 2), *_site(rxr, 6))
        standing = ACTIONS.get(segment.get(21).upper(), Standing.FINAL)
        what, when = _coded(segment, 5), segment.get(3)
        claims = partial(self._interpreter.treatment, what, sites, route)
        identity = "|".join([*map(str, sites), when[:8]])
        drugs = {t.group for t in self._interpreter.rules.terms(what, route)} & {
            "drug",
            "injection",
        }
        if not drugs:  # the drops that go with an injection do not replace it
            return self._entries(
                segment,
                partial(self._interpreter.medication, what),
                when,
                f"{identity}|{what}",
                standing,
            )
        if segment.get(20).upper() in {"RE", "NA"}:  # refused, or not given
            return self._entries(segment, tuple, when, identity, Standing.DELETED)
        return self._entries(segment, claims, when, identity, standing)

    def ft1(self, segment: Segment, _index: int) -> Iterator[Entry]:
        what = _joined(_coded(segment, 25, "HCPCS"), _coded(segment, 7, "HCPCS"))
        is_credit = segment.get(6).upper() == "CD" or segment.get(10).startswith("-")
        standing = Standing.DELETED if is_credit else Standing.FINAL
        when = segment.get(4)
        yield from self._procedure(segment, what, 26, when, standing)
        for parts in segment.repeats(19) if not is_credit else ():
            diagnosis = _concept(parts)
            claims = partial(self._interpreter.diagnosis, diagnosis, ())
            yield from self._entries(segment, claims, when, f"{diagnosis}|{when[:8]}", standing)

    def pr1(self, segment: Segment, _index: int) -> Iterator[Entry]:
        what = _joined(_coded(segment, 3, segment.get(2)), Coded(text=segment.get(4)))
        standing = ACTIONS.get(segment.get(20).upper(), Standing.FINAL)
        return self._procedure(segment, what, 16, segment.get(5), standing)

    def dg1(self, segment: Segment, _index: int) -> Iterator[Entry]:
        what = _joined(_coded(segment, 3, segment.get(2)), Coded(text=segment.get(4)))
        standing = ACTIONS.get(segment.get(21).upper(), Standing.FINAL)
        when = segment.get(5) or self._event(2) or self._sent
        claims = partial(self._interpreter.diagnosis, what, ())
        sides = sorted(t.name for t in self._interpreter.rules.terms(what) if t.group == "side")
        identity = segment.get(20) or "|".join([segment.get(3) or what.text, *sides])
        return self._entries(segment, claims, when, identity, standing)

    def _procedure(
        self, segment: Segment, what: Coded, modifiers: int, when: str, standing: Standing
    ) -> Iterator[Entry]:
        sides = (MODIFIER_SIDES.get(parts[0].upper(), "") for parts in segment.repeats(modifiers))
        sites = tuple(Coded(text=side) for side in sides if side)
        identity = "|".join(
            [what.codes[0][1] if what.codes else what.text, *map(str, sites), when[:8]]
        )
        return self._entries(
            segment, partial(self._interpreter.treatment, what, sites), when, identity, standing
        )

    def _entries(
        self,
        segment: Segment,
        claims: Callable[[], Claims],
        when: str,
        identity: str,
        standing: Standing,
    ) -> Iterator[Entry]:
        key = storable(f"{segment.name}|{identity}"[:500])
        version = Version(key, standing, self._stated_at)
        return self.source.entries(segment.text, claims, partial(read_day, when), version)

    def _identifiers(self, segment: Segment, field: int, default_issuer: str = "") -> list[Patient]:
        """The first of each issuer. Being listed together never joins two: only a merge does."""
        found: dict[str, Patient] = {}
        for parts, authority in zip(
            segment.repeats(field), segment.subcomponents(field, 4), strict=True
        ):
            if parts[0] and "".join(parts[4:5]).upper() not in OTHER_IDENTIFIER_TYPES:
                issuer = next(filter(None, authority[:2]), default_issuer or self._issuer)
                found.setdefault(issuer, patient(parts[0], issuer))
        return list(found.values())

    def _event(self, field: int) -> str:
        return next((s.get(field) for s in self._message.segments if s.name == "EVN"), "")


SEGMENT_READERS = {
    read.__name__.upper(): read
    for read in (
        _Reader.pid,
        _Reader.mrg,
        _Reader.obr,
        _Reader.obx,
        _Reader.rxa,
        _Reader.ft1,
        _Reader.pr1,
        _Reader.dg1,
    )
}


def _concept(parts: list[str], usual_system: str = "") -> Coded:
    """A coded element: a code, its text and its system, and then perhaps another three."""
    parts = [*parts, *[""] * 9]
    codes = tuple(
        (system or usual_system, code) for code, system in (parts[0:3:2], parts[3:6:2]) if code
    )
    texts = filter(None, (parts[1], parts[4], parts[8]))
    return Coded(codes, "; ".join(dict.fromkeys(texts)) or parts[0] * (not parts[2]))


def _coded(segment: Segment, field: int, usual_system: str = "") -> Coded:
    repeats = segment.repeats(field)
    return _concept(repeats[0], usual_system) if repeats else NOTHING


def _joined(one: Coded, other: Coded) -> Coded:
    return Coded(
        one.codes + other.codes, "; ".join(dict.fromkeys(filter(None, (one.text, other.text))))
    )


def _site(segment: Segment, field: int, component: int = 0) -> Sites:
    """With `component`, the coded element is nested in that one."""
    if not segment.raw(field):
        return ()
    sites = []
    for parts in segment.subcomponents(field, component) if component else segment.repeats(field):
        code, site = parts[0].upper(), _concept(parts)
        if (
            code in EARS_AND_ARMS
            and "eye" not in site.text.lower()
            and "auge" not in site.text.lower()
        ):
            continue
        sites += [site, Coded(text={"B": "both"}.get(code, code))]
    return tuple(sites)
