"""One patient's record. It depends only on the set of facts, never on their order or repeats."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, Self

from maculink.chart.facts import Certainty, Claim, Fact, Kind, Standing

ANTI_VEGF, COMPLEMENT_INHIBITOR = "anti_vegf", "complement_inhibitor"


class Acuity(NamedTuple):
    eye: str
    day: date
    letters: int  # from 0 to 100
    off_chart: str = ""


class Injection(NamedTuple):
    eye: str
    day: date
    drugs: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()


class Note(NamedTuple):
    """A diagnosis, a charted finding, a medication or an operation."""

    eye: str
    day: date | None
    name: str
    value: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Record:
    """Each list is oldest first."""

    birth_dates: tuple[date, ...] = ()  # more than one if the sources disagree
    sex: str = ""
    acuity: list[Acuity] = field(default_factory=list)
    injections: list[Injection] = field(default_factory=list)
    diagnoses: list[Note] = field(default_factory=list)  # each on the day it was first confirmed
    suspected: list[Note] = field(default_factory=list)
    findings: list[Note] = field(default_factory=list)
    medications: list[Note] = field(default_factory=list)  # 1 while taken, 0 once stopped
    surgeries: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, facts: Iterable[Fact], until: date = date.max) -> Self:
        """From facts that stand, leaving out what happened after `until`."""
        by_kind, newest = defaultdict(set), defaultdict(list)
        for fact in facts:
            if fact.claim.day <= until.isoformat():
                by_kind[fact.claim.kind].add(fact.claim)
            if fact.claim.kind in {Kind.BIRTH, Kind.SEX}:
                newest[fact.claim.kind].append((fact.version.stated_at, fact.claim.name))
        births, sexes = (_latest(newest[kind]) for kind in (Kind.BIRTH, Kind.SEX))
        confirmed, suspected = _diagnoses(by_kind[Kind.DIAGNOSIS])
        taken = (c._replace(value=c.state == Certainty.CONFIRMED) for c in by_kind[Kind.MEDICATION])
        return cls(
            birth_dates=tuple(map(date.fromisoformat, births)),
            sex=sexes[0] if len(sexes) == 1 else "",
            acuity=_best_of_each_day(by_kind[Kind.ACUITY]),
            injections=_injections(by_kind[Kind.INJECTION], by_kind[Kind.DRUG]),
            diagnoses=confirmed,
            suspected=suspected,
            findings=_notes(by_kind[Kind.FINDING]),
            medications=_notes(taken),
            surgeries=_notes(by_kind[Kind.SURGERY]),
        )

    def contradicts(self, birth_date: date | None) -> bool:
        return birth_date is not None and any(own != birth_date for own in self.birth_dates)

    def acuity_of(self, eye: str) -> list[Acuity]:
        return [each for each in self.acuity if each.eye == eye]

    def diagnosed(self, eye: str) -> set[str]:
        return {note.name for note in self.diagnoses if note.eye == eye}

    def neovascular_evidence(self, eye: str) -> str:
        """Empty if there is none."""
        if "neovascular_amd" in self.diagnosed(eye):
            return "The EHR records neovascular AMD in this eye."
        if ANTI_VEGF in self.drug_classes(eye):
            return "The EHR records anti-VEGF injections in this eye."
        return ""

    def drug_classes(self, eye: str) -> set[str]:
        return {name for given in self.injections if given.eye == eye for name in given.classes}


def standing_facts(facts: Iterable[Fact]) -> Iterator[Fact]:
    """Those that no correction has replaced and no deletion has withdrawn."""
    by_key = defaultdict(list)
    for fact in facts:
        by_key[fact.version.key].append(fact)
    for key, versions in by_key.items():
        deletions = [f for f in versions if f.version.standing is Standing.DELETED]
        # What was deleted stays so even if it is sent again later. Only a new value comes back.
        withdrawn = {fact.claim for fact in deletions}
        deleted_at = max((f.version.stated_at for f in deletions if key), default=-1)
        left = [
            f for f in versions if f.claim not in withdrawn and f.version.stated_at > deleted_at
        ]
        highest = max((fact.version for fact in left), default=None)
        for fact in left:
            # A diagnosis is sent again at every visit, and keeps the day when it was first made.
            is_repeated = fact.claim.kind is Kind.DIAGNOSIS and not fact.version.can_move
            is_uncorrected = highest and highest.standing is Standing.FINAL
            if not key or fact.version == highest or (is_repeated and is_uncorrected):
                yield fact


def _latest(stated: Sequence[tuple[float, str]]) -> list[str]:
    last = max((at for at, _ in stated), default=0)
    return sorted({name for at, name in stated if at == last})


def _in_order(claims: Iterable[Claim]) -> list[Claim]:
    return sorted(claims, key=lambda c: (c.day, c.eye, c.name, c.value or 0, c.state))


def _best_of_each_day(claims: Iterable[Claim]) -> list[Acuity]:
    """By any correction, as in the data that the forecast learnt from."""
    ranked = sorted(claims, key=lambda c: (c.day, c.eye, c.value, c.state))
    return [
        Acuity(eye, date.fromisoformat(day), max(round(best.value or 0), 0), best.state)
        for (day, eye), best in {(c.day, c.eye): c for c in ranked}.items()
    ]


def _injections(claims: Iterable[Claim], drugs_alone: Iterable[Claim]) -> list[Injection]:
    """A procedure, an administration and a bill for one eye and day are one injection."""
    given: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for claim in _in_order([*claims, *drugs_alone]):
        given[claim.day, claim.eye].update([(claim.name, claim.state)] if claim.state else [])
    injections = []
    for (day, eye), drugs in given.items():
        if eye:
            sideless = given.get((day, ""), set())
            if not any(name for name, _ in drugs) and len(sideless) == 1:
                drugs = drugs | sideless
            names, classes = (tuple(sorted({d[part] for d in drugs} - {""})) for part in (0, 1))
            injections.append(Injection(eye, date.fromisoformat(day), names, classes))
    return injections


def _diagnoses(claims: Iterable[Claim]) -> tuple[list[Note], list[Note]]:
    """A later "no oedema" ends a suspicion. It does not undo a disease that was treated."""
    confirmed, suspected = dict[tuple[str, str], Claim](), dict[tuple[str, str], Claim]()
    for claim in _in_order(claims):
        if claim.state == Certainty.EXCLUDED:
            suspected.pop((claim.eye, claim.name), None)
        else:
            known = confirmed if claim.state == Certainty.CONFIRMED else suspected
            known.setdefault((claim.eye, claim.name), claim)
    return _notes(confirmed.values()), _notes(c for k, c in suspected.items() if k not in confirmed)


def _notes(claims: Iterable[Claim]) -> list[Note]:
    """One for each eye, day and name. Where two differ, the higher value counts."""
    return [
        Note(
            eye,
            date.fromisoformat(day) if day else None,
            name,
            float(1 if c.value is None else c.value),
        )
        for (day, eye, name), c in {(c.day, c.eye, c.name): c for c in _in_order(claims)}.items()
    ]
