"""Everyone who has an analysed scan, a few thousand at a time, so the services are not held up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from maculink.chart.facts import Fact, Patient
from maculink.chart.record import Record
from maculink.ledger import charts, people, summaries
from maculink.ledger.ledger import Ledger
from maculink.report.messages_pb2 import Report

PEOPLE_PER_QUERY = 1000
NO_RECORD = Record()


class Sighting(NamedTuple):
    """The best scan of one eye on one day."""

    scan_id: int
    day: date | None
    born: date | None
    is_exudative: bool | None


Ranked = tuple[date, int, int, str, int, Sighting]  # day, merit, scan, eye, patient


class Person(NamedTuple):
    name: str  # from which their pseudonym follows
    identities: list[Patient]  # the one on their newest scan first; none without an identifier
    record: Record
    eyes: dict[str, list[Sighting]]  # oldest first
    briefs: Mapping[int, Report]  # by scan


def scanned_people(ledger: Ledger, until: date, *, only_newest_briefs: bool) -> Iterator[Person]:
    """As they were known on that day."""
    with ledger.transaction() as db:
        rows, everyone = summaries.outline(db), ledger.people.everyone(db)
    by_patient, unidentified = defaultdict[int, list[Ranked]](list), list[Ranked]()
    for scan_id, patient_id, eye, day, born, merit, is_exudative in rows:
        if (day or date.min) <= until:
            sighting = Sighting(scan_id, day, born, is_exudative)
            ranked = day or date.min, merit, scan_id, eye, patient_id, sighting
            (by_patient[patient_id] if patient_id else unidentified).append(ranked)
    groups = [(ids, sorted(s for n in ids for s in by_patient.get(n, ()))) for ids in everyone]
    groups = [group for group in groups if group[1]] + [(set(), [scan]) for scan in unidentified]
    for start in range(0, len(groups), PEOPLE_PER_QUERY):
        some = groups[start : start + PEOPLE_PER_QUERY]
        eyes = [_by_eye(scans) for _, scans in some]
        wanted = [
            s.scan_id
            for own in eyes
            for seen in own.values()
            for s in (seen[-1:] if only_newest_briefs else seen)
        ]
        with ledger.transaction() as db:
            facts = charts.facts_of_each(db, [ids for ids, _ in some])
            names = people.identities(db, [n for ids, _ in some for n in ids])
            briefs = summaries.of_scans(db, wanted)
        for (ids, scans), own_eyes, own_facts in zip(some, eyes, facts, strict=True):
            *_, patient_id, newest = scans[-1]
            yield Person(
                people.lasting_name(ids, names) if ids else f"scan {newest.scan_id}",
                [names[n] for n in sorted(ids, key=lambda n: n != patient_id)],
                _record(own_facts, until, newest.born),
                own_eyes,
                briefs,
            )


def _by_eye(ranked: Sequence[Ranked]) -> dict[str, list[Sighting]]:
    """Under one identifier, two birth dates may be two people: the newest scan's counts."""
    eyes: dict[str, dict[date, Sighting]] = {}
    born = ranked[-1][-1].born
    for day, _, _, eye, _, sighting in ranked:
        if not born or sighting.born in (born, None):
            eyes.setdefault(eye, {})[day] = sighting
    return {eye: list(by_day.values()) for eye, by_day in eyes.items()}


def _record(facts: Sequence[Fact], until: date, born: date | None) -> Record:
    record = Record.of(facts, until) if facts else NO_RECORD
    return NO_RECORD if record.contradicts(born) else record
