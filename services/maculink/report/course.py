"""One scan among the patient's others. Nothing from a later day is ever looked at."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from maculink.chart.facts import Fact
from maculink.chart.record import Record
from maculink.report.findings import EXUDATIVE_KEYS, FOUND, NONE_DETECTED
from maculink.report.messages_pb2 import Analysis, Result, Scan
from maculink.report.pictures import front_view
from maculink.retina.growth import Growth
from maculink.retina.rejections import NotAssessed

DAYS_PER_YEAR = 365.25
MIN_RATE_DAYS = 180
MAX_DRY_FELLOW_DAYS = 400  # an older scan cannot say that the other eye is still free of atrophy
BASELINES_TRIED = 3
QUALITY_ORDER = ("good", "reduced", "poor", "")
MEASURING_MODEL = "biomarkers"


def scan_day(scan: Scan) -> date | None:
    return read_day(scan.study_date)


def birth_date(scan: Scan) -> date | None:
    return read_day(scan.birth_date)


def read_day(written: str) -> date | None:
    if match := re.fullmatch(r"(\d{4})[-.]?(\d\d)[-.]?(\d\d)", written):
        with contextlib.suppress(ValueError):
            return date(*map(int, match.groups()))
    return None


def finding(analysis: Analysis, key: str) -> Result:
    """Looking up a missing key in a protobuf map would add it."""
    return analysis.findings.get(key) or Result(not_assessed="It was not looked for.")


def assessed(result: Result) -> Result:
    if result.HasField("not_assessed"):
        raise NotAssessed(result.not_assessed)
    return result


def has_atrophy(analysis: Analysis) -> bool:
    return finding(analysis, "atrophy").state == FOUND


def same_model(one: Analysis, other: Analysis) -> bool:
    return one.model_versions.get(MEASURING_MODEL) == other.model_versions.get(MEASURING_MODEL)


def same_device(one: Scan, other: Scan) -> bool:
    return len({(s.manufacturer.lower(), s.device_model.lower()) for s in (one, other)}) == 1


@dataclass(frozen=True)
class Visit:
    day: date
    analysis: Analysis


@dataclass(frozen=True)
class Comparison:
    baseline: Visit
    growth: Growth
    is_same_device: bool

    @property
    def spans_six_months(self) -> bool:
        return round(self.growth.years * DAYS_PER_YEAR) >= MIN_RATE_DAYS


class Course:
    def __init__(
        self, analysis: Analysis, others: Iterable[Analysis], facts: Iterable[Fact] = ()
    ) -> None:
        """`others` and `facts` are the same patient's, of either eye and any day."""
        self.analysis, self.day = analysis, scan_day(analysis.scan)
        born, record = birth_date(analysis.scan), Record.of(facts, self.day or date.min)
        # Under one identifier, two birth dates may be two people.
        self.is_record_withheld = record.contradicts(born)
        self.record = Record() if self.is_record_withheld else record
        known = [
            visit
            for visit in visits_of_the_same_person(analysis, others)
            if self.day and visit.day <= self.day
        ]
        eye = analysis.scan.eye
        self.earlier = best_of_each_day(
            v for v in known if v.analysis.scan.eye == eye and v.day != self.day
        )
        self._fellow = best_of_each_day(v for v in known if v.analysis.scan.eye != eye)

    def chart(self) -> Record:
        if self.is_record_withheld:
            raise NotAssessed("The EHR's birth date is not the scan's.")
        if self.day is None:
            raise NotAssessed("The scan has no date.")
        return self.record

    @cached_property
    def neovascular_evidence(self) -> str:
        """Empty if there is none."""
        if is_exudative(self.analysis):
            return "This scan shows signs of neovascular disease."
        if past := [visit for visit in self.earlier if is_exudative(visit.analysis)]:
            return f"The scan of {past[-1].day} showed signs of neovascular disease."
        eye = self.analysis.scan.eye
        return self.record.neovascular_evidence(eye)

    def fellow_eye_has_atrophy(self) -> tuple[bool, str]:
        """With where that comes from."""
        if "geographic_atrophy" in self.record.diagnosed(
            "L" if self.analysis.scan.eye == "R" else "R"
        ):
            return True, "By its diagnosis in the EHR."
        for visit in reversed(self._fellow):
            if has_atrophy(visit.analysis):
                return True, f"In its scan of {visit.day}."
            is_recent = self._days_since(visit) <= MAX_DRY_FELLOW_DAYS
            if is_recent and finding(visit.analysis, "atrophy").state == NONE_DETECTED:
                return False, f"In its scan of {visit.day}."
        raise NotAssessed("There is no recent, gradable scan of the other eye.")

    def comparison(self) -> Comparison:
        if isinstance(self._comparison, NotAssessed):
            raise self._comparison
        return self._comparison

    @cached_property
    def _comparison(self) -> Comparison | NotAssessed:
        if self.day is None:
            return NotAssessed("The scan has no date.")
        comparable = [visit for visit in self.earlier if same_model(visit.analysis, self.analysis)]
        graded = [visit for visit in comparable if finding(visit.analysis, "atrophy").state]
        failure = NotAssessed(
            "Earlier scans were measured by another version of the model."
            if self.earlier and not comparable
            else "There is no earlier, gradable scan of this eye."
        )
        for visit in sorted(graded, key=self._unsuitability)[:BASELINES_TRIED]:
            years = self._days_since(visit) / DAYS_PER_YEAR
            try:
                growth = Growth.between(
                    front_view(visit.analysis), front_view(self.analysis), years
                )
            except NotAssessed as reason:
                failure = reason
            else:
                return Comparison(
                    visit, growth, same_device(visit.analysis.scan, self.analysis.scan)
                )
        return failure

    def _unsuitability(self, visit: Visit) -> tuple[bool, bool, bool, float]:
        days = self._days_since(visit)
        return (
            days < MIN_RATE_DAYS,
            not same_device(visit.analysis.scan, self.analysis.scan),
            not has_atrophy(visit.analysis),
            abs(days - DAYS_PER_YEAR),
        )

    def _days_since(self, visit: Visit) -> int:
        assert self.day, "a scan without a date has no other visits"
        return (self.day - visit.day).days


def is_exudative(analysis: Analysis) -> bool | None:
    """None if there is no sign, but the fluid could not be assessed."""
    if any(finding(analysis, key).state not in {"", NONE_DETECTED} for key in EXUDATIVE_KEYS):
        return True
    return False if finding(analysis, "irf").state and finding(analysis, "srf").state else None


def merit(analysis: Analysis) -> int:
    """Higher for the better of two scans: by quality, then by the number of lines."""
    worse = QUALITY_ORDER.index(finding(analysis, "scan_quality").state)
    return (len(QUALITY_ORDER) - worse) * 10_000 + analysis.scan.lines


def visits_of_the_same_person(analysis: Analysis, others: Iterable[Analysis]) -> list[Visit]:
    born = birth_date(analysis.scan)
    return [
        Visit(day, other)
        for other in others
        if (day := scan_day(other.scan)) and not other.failure
        if not born or birth_date(other.scan) in {born, None}
    ]


def best_of_each_day(visits: Iterable[Visit]) -> list[Visit]:
    """Oldest first. Ties go by content, so the order of arrival changes nothing."""

    ranked = sorted(visits, key=lambda v: (v.day, merit(v.analysis), v.analysis.fingerprint))
    return list({visit.day: visit for visit in ranked}.values())
