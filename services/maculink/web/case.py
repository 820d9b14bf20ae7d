"""One scan among all that is known of its patient now, and what this reader may see of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

from fastapi import HTTPException
from sqlalchemy import Connection, Row

from maculink.chart.record import Record
from maculink.ledger import access, annotations, arrivals, listings, records
from maculink.ledger.access import User
from maculink.pipeline.courses import Context
from maculink.report.course import (
    Visit,
    best_of_each_day,
    birth_date,
    visits_of_the_same_person,
)
from maculink.report.messages_pb2 import Report
from maculink.report.timeline import Timeline
from maculink.web.site import Site

SAW_FORECAST = "asked for the forecast"
READ_REPORT = "read the report"  # which has the forecast in it


def require_standing(db: Connection, scan_id: int) -> None:
    if (scan := arrivals.scan(db, scan_id)) and scan.removal:
        raise HTTPException(410, f"This scan has been {scan.removal}, with its reports.")


def analysis_of(db: Connection, scan_id: int) -> records.StoredAnalysis:
    require_standing(db, scan_id)
    if not (stored := records.latest_analysis(db, scan_id)):
        raise HTTPException(404, "There is no such scan, or it has not been analysed yet.")
    return stored


@dataclass(frozen=True)
class Case:
    scan_id: int
    report: Report  # with today's record, so it can be ahead of the one in the PACS
    record: Record  # later days included
    visits: list[Visit]  # of both eyes, and later days included
    scans: Sequence[Row[Any]]
    grades: dict[str, Row[Any]]
    expected_letters: int | None
    has_seen_forecast: bool

    @classmethod
    def of(cls, site: Site, scan_id: int, user: User) -> Self:
        with site.ledger.transaction() as db:
            analysis_of(db, scan_id)
            context = Context.of(db, site.ledger, scan_id, with_later=True)
            own = (
                listings.belonging_to(context.person) | listings.numbered(scan_id)
            ) & listings.standing()
            scans, grades = listings.scans_where(db, own), annotations.grades_of(db, scan_id)
            expected = annotations.expected_letters(db, scan_id, user.name)
            seen = any(access.has_done(db, user, a, scan_id) for a in (SAW_FORECAST, READ_REPORT))
        report, analysis = context.draft(site.models.forecaster()), context.stored.analysis
        born, record = birth_date(analysis.scan), Record.of(context.facts)
        return cls(
            scan_id=scan_id,
            report=report,
            record=Record() if record.contradicts(born) else record,
            visits=visits_of_the_same_person(analysis, context.others.values() or [analysis]),
            scans=sorted(
                (
                    s
                    for s in scans
                    if s.eye is not None and (not born or s.birth_date in {born, None})
                ),
                key=lambda scan: (scan.day or date.max, scan.eye, scan.id),
                reverse=True,
            ),
            grades=grades,
            expected_letters=expected,
            has_seen_forecast=seen or expected is not None,
        )

    @cached_property
    def is_blind(self) -> bool:
        """Whether the reader can still say what they expect, unswayed by forecast or outcome."""
        read = self.record.acuity_of(self.report.analysis.scan.eye)
        is_open = bool(read) and str(read[-1].day) == self.report.forecast_from
        return is_open and not self.has_seen_forecast

    def timelines(self) -> list[Timeline]:
        forecasts = {} if self.is_blind else {self.report.analysis.scan.eye: self.report}
        return [
            Timeline.of(
                eye,
                best_of_each_day(v for v in self.visits if v.analysis.scan.eye == eye),
                self.record,
                forecasts.get(eye),
            )
            for eye in "RL"
        ]
