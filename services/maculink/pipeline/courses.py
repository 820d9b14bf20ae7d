"""An analysed scan with what the ledger knows of its patient."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

from sqlalchemy import Connection

from maculink.chart.facts import Fact
from maculink.ledger import charts, history, jobs, records, summaries
from maculink.ledger.history import Person
from maculink.ledger.jobs import Lease, LeaseLost
from maculink.ledger.ledger import Ledger
from maculink.pipeline.feeds import last_heard_from_any
from maculink.report.assessment import follow
from maculink.report.course import Course, scan_day
from maculink.report.forecast import Forecaster
from maculink.report.messages_pb2 import Analysis, Report


@dataclass(frozen=True)
class Context:
    stored: records.StoredAnalysis
    person: Person
    others: dict[int, Analysis]  # by their scans' numbers
    facts: list[Fact]
    ehr_heard_at: float

    @classmethod
    def of(cls, db: Connection, ledger: Ledger, scan_id: int, *, with_later: bool = False) -> Self:
        if not (stored := records.latest_analysis(db, scan_id)):
            raise LeaseLost  # it has been erased
        person = ledger.people.of_scan(db, scan_id)
        until = date.max if with_later else scan_day(stored.analysis.scan)
        others = history.analyses_until(db, person, until) if until else {}
        return cls(stored, person, others, charts.facts_of(db, person), last_heard_from_any(db))

    @cached_property
    def course(self) -> Course:
        return Course(self.stored.analysis, self.others.values(), self.facts)

    def draft(self, forecaster: Forecaster | None) -> Report:
        report = follow(self.course, forecaster)
        if self.ehr_heard_at:
            report.ehr_heard_at.FromSeconds(int(self.ehr_heard_at))
        return report


def summarise(ledger: Ledger, lease: Lease) -> None:
    with ledger.transaction() as db:
        context = Context.of(db, ledger, lease.scan_id)
    draft = context.draft(forecaster=None)
    with ledger.transaction() as db:
        jobs.end(db, lease)
        summaries.put(db, lease.scan_id, draft)
