"""What a trial can ask of an eye. Each reading is a number, yes or no, or None if it is unknown."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from maculink.report.findings import FOUND
from maculink.report.messages_pb2 import Report
from maculink.research.population import Person, Sighting

ACUITY_LASTS_DAYS = 365
FELLOW = {"R": "L", "L": "R"}


class Candidate(NamedTuple):
    person: Person
    eye: str
    scan: Sighting  # its newest
    brief: Report
    today: date


class AtLeast(float):
    """A part may lie where the scan does not show it."""


Reading = Callable[[Candidate], float | None]


def _measured(key: str) -> Reading:
    def read(candidate: Candidate) -> float | None:
        result = candidate.brief.measurements.get(key)
        if result is None or not result.HasField("value"):
            return None
        return AtLeast(result.value) if result.at_least else result.value

    return read


def _shows(key: str, state: str = FOUND) -> Reading:
    def read(candidate: Candidate) -> bool | None:
        result = candidate.brief.findings.get(key)
        return result.state == state if result is not None and result.state else None

    return read


def _acuity_letters(candidate: Candidate) -> float | None:
    read = candidate.person.record.acuity_of(candidate.eye)
    is_recent = read and (candidate.today - read[-1].day).days <= ACUITY_LASTS_DAYS
    return read[-1].letters if is_recent else None


def _age_years(candidate: Candidate) -> float | None:
    charted, today = candidate.person.record.birth_dates, candidate.today
    if not (born := candidate.scan.born or (charted[0] if len(charted) == 1 else None)):
        return None
    return today.year - born.year - ((today.month, today.day) < (born.month, born.day))


def _scan_age_days(candidate: Candidate) -> float | None:
    return (candidate.today - candidate.scan.day).days if candidate.scan.day else None


def _is_neovascular(person: Person, eye: str) -> bool | None:
    """No needs a gradable scan. A diagnosis that names no eye leaves both in doubt."""
    seen, record = person.eyes.get(eye, ()), person.record
    if any(each.is_exudative for each in seen) or record.neovascular_evidence(eye):
        return True
    is_doubtful = record.neovascular_evidence("") or any(
        note.name == "neovascular_amd" and note.eye in (eye, "") for note in record.suspected
    )
    return None if is_doubtful or not seen else seen[-1].is_exudative


def _was_injected(person: Person, eye: str) -> bool | None:
    """No needs the EHR to have said something of this patient's eyes."""
    record = person.record
    if any(given.eye == eye for given in record.injections):
        return True
    return False if record.acuity or record.diagnoses or record.injections else None


NUMBERS: dict[str, Reading] = {
    "atrophy_area_mm2": _measured("ga_area"),
    "largest_lesion_mm2": _measured("ga_largest_lesion"),
    "fovea_distance_mm": _measured("ga_fovea_distance"),
    "growth_mm2_per_year": _measured("ga_growth"),
    "growth_sqrt_mm_per_year": _measured("ga_growth_sqrt"),
    "conversion_risk_percent": _measured("ga_conversion_risk"),
    "drusen_volume_mm3": _measured("drusen_volume"),
    "acuity_letters": _acuity_letters,
    "age_years": _age_years,
    "scan_age_days": _scan_age_days,
}
YES_OR_NO: dict[str, Reading] = {
    "atrophy": _shows("atrophy"),
    "fovea_involved": _shows("ga_fovea", "involved"),
    "risk_factors": _shows("ga_risk_factors"),
    "neovascular_study_eye": lambda c: _is_neovascular(c.person, c.eye),
    "neovascular_fellow_eye": lambda c: _is_neovascular(c.person, FELLOW[c.eye]),
    "injections_study_eye": lambda c: _was_injected(c.person, c.eye),
    "injections_fellow_eye": lambda c: _was_injected(c.person, FELLOW[c.eye]),
}
READINGS = NUMBERS | YES_OR_NO
