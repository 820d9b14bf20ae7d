"""DeepGAze's manifest: which eyes went on to atrophy, by later scans, diagnoses and grades."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from maculink.ledger import annotations, records
from maculink.ledger.ledger import Ledger
from maculink.report.course import DAYS_PER_YEAR
from maculink.report.findings import FOUND
from maculink.report.messages_pb2 import Report
from maculink.research.eye_tables import Pseudonyms
from maculink.research.opt_out import OptOuts
from maculink.research.population import Person, Sighting, scanned_people
from maculink.retina.examination import MIN_DRUSEN_MM3
from maculink.retina.signs import Biomarker
from maculink.runtime.errors import MaculinkError
from maculink.runtime.table import write_table

HORIZON_MONTHS = 13
MIN_FOLLOW_UP_MONTHS = 11  # a yearly visit may come a month early
COLUMNS = (
    *("path", "patient_id", "eye", "ga_now", "converted", "follow_up_months"),
    *("outcome_source", "ga_now_from", "converted_from"),
)


class Source(IntEnum):
    """Where two disagree, the higher counts."""

    DETECTOR = 0
    EHR = 1
    GRADE = 2


class Observation(NamedTuple):
    day: date
    has_atrophy: bool
    source: Source


class Outcome(NamedTuple):
    converted: bool | None  # None if it is censored
    months: float
    source: Source


def consistent(observations: Sequence[Observation]) -> list[Observation]:
    """Atrophy does not heal. Of a yes and a later no, the weaker goes, or else the yes."""

    def contradicted(one: Observation) -> bool:
        if one.has_atrophy:
            return any(
                not o.has_atrophy and o.day >= one.day and o.source >= one.source
                for o in observations
            )
        return any(
            o.has_atrophy and o.day <= one.day and o.source > one.source for o in observations
        )

    return sorted(each for each in observations if not contradicted(each))


def outcome_after(day: date, observations: Sequence[Observation]) -> Outcome | None:
    """Of an eye that had no atrophy on that day. None if it was never seen again."""
    later = [
        Outcome(o.has_atrophy, (o.day - day).days * 12 / DAYS_PER_YEAR, o.source)
        for o in observations
        if o.day > day
    ]
    converted = [each for each in later if each.converted and each.months <= HORIZON_MONTHS]
    free = [each for each in later if not each.converted and each.months >= MIN_FOLLOW_UP_MONTHS]
    if deciding := converted or free:
        return max(deciding, key=lambda each: each.source)
    return later[-1]._replace(converted=None) if later else None


def write_manifest(
    ledger: Ledger, pseudonyms: Pseudonyms, opt_outs: OptOuts, out: Path
) -> Counter[str]:
    """The volumes are linked, not copied. Returns how many visits ended which way."""
    with ledger.transaction() as db:
        grades = annotations.grades_by_scan(db, Biomarker.ATROPHY)
    volumes, tally, rows = out / "volumes", Counter[str](), []
    if volumes.exists():
        if any(path.is_file() and not path.is_symlink() for path in volumes.rglob("*")):
            raise MaculinkError(f"{volumes} holds files of its own. Choose another --out.")
        shutil.rmtree(volumes)  # or a scan that was withdrawn since would stay
    volumes.mkdir(parents=True)
    for person in scanned_people(ledger, date.max, only_newest_briefs=False):
        is_out = opt_outs.excludes(person.identities) or not person.identities
        for eye, seen in person.eyes.items():
            if is_out:
                tally["left out: opted out, or no identifier"] += len(seen)
                continue
            if any(s.is_exudative for s in seen) or person.record.neovascular_evidence(eye):
                tally["left out: neovascular eye"] += len(seen)
                continue
            for scan_id, now, outcome in _labels(person, eye, grades):
                if not now:
                    tally["left out: atrophy unknown or contradicted"] += 1
                elif not _link(ledger, scan_id, volumes / str(scan_id)):
                    tally["left out: pixels deleted"] += 1
                else:
                    tally[_ending(now, outcome)] += 1
                    patient = pseudonyms.name(person.name)
                    rows.append((f"volumes/{scan_id}", patient, eye, *_cells(now, outcome)))
    write_table(out / "manifest.csv", COLUMNS, rows)
    return tally


def _labels(
    person: Person, eye: str, grades: Mapping[int, bool]
) -> Iterator[tuple[int, Observation | None, Outcome | None]]:
    seen = [s for s in person.eyes[eye] if s.scan_id in person.briefs]
    charted = [
        n for n in person.record.diagnoses if n.name == "geographic_atrophy" and n.eye in (eye, "")
    ]
    if any(not (note.day and note.eye) for note in charted):  # it could be at any of these scans
        yield from ((sighting.scan_id, None, None) for sighting in seen)
        return
    observations = consistent(
        [Observation(note.day, True, Source.EHR) for note in charted if note.day]
        + [o for s in seen if (o := _observed(s, person.briefs[s.scan_id], grades))]
    )
    for sighting in seen:
        day, brief = sighting.day or date.min, person.briefs[sighting.scan_id]
        telling = (o for o in observations if o.day == day or (o.has_atrophy and o.day < day))
        now = max(telling, key=lambda each: each.source, default=None)
        # The risk is served only for eyes with drusen, so it is learnt and scored only on those.
        is_at_risk = (
            now
            and not now.has_atrophy
            and brief.measurements["drusen_volume"].value >= MIN_DRUSEN_MM3
        )
        yield sighting.scan_id, now, outcome_after(day, observations) if is_at_risk else None


def _observed(sighting: Sighting, brief: Report, grades: Mapping[int, bool]) -> Observation | None:
    if sighting.day and sighting.scan_id in grades:
        return Observation(sighting.day, grades[sighting.scan_id], Source.GRADE)
    if sighting.day and (state := brief.findings["atrophy"].state):
        return Observation(sighting.day, state == FOUND, Source.DETECTOR)
    return None


def _ending(now: Observation, outcome: Outcome | None) -> str:
    if now.has_atrophy or not outcome:
        return "atrophy already" if now.has_atrophy else "no drusen, or no later visit"
    return {True: "converted", False: "did not convert", None: "censored"}[outcome.converted]


def _cells(now: Observation, outcome: Outcome | None) -> tuple[object, ...]:
    words = {True: "yes", False: "no", None: "censored"}
    is_decided = outcome and outcome.converted is not None
    sources = [now.source, *([outcome.source] if outcome and is_decided else [])]
    return (
        words[now.has_atrophy],
        *((words[outcome.converted], round(outcome.months, 2)) if outcome else ("", "")),
        "model" if Source.DETECTOR in sources else "people",
        now.source.name.lower(),
        sources[-1].name.lower() if is_decided else "",
    )


def _link(ledger: Ledger, scan_id: int, folder: Path) -> bool:
    with ledger.transaction() as db:
        stored = records.latest_analysis(db, scan_id)
    if not stored or not all(map(ledger.files.is_whole, stored.source_files)):
        return False
    folder.mkdir()
    for path in ledger.paths(stored.source_files):
        (folder / path.name).symlink_to(path)
    return True
