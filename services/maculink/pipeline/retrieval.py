"""Has the PACS send scans from its archive, which are analysed and get no report of their own."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta

from sqlalchemy import Connection

from maculink.dicom.archive import Study, open_archive
from maculink.inference.repository import BIOMARKERS
from maculink.ledger import arrivals, history, jobs, records
from maculink.ledger.arrivals import Purpose
from maculink.ledger.database import clock_s
from maculink.ledger.history import Person
from maculink.ledger.jobs import Lease, Stage, State
from maculink.ledger.ledger import Ledger
from maculink.pipeline.model_versions import Lineup
from maculink.report.course import scan_day
from maculink.runtime.errors import NotYet
from maculink.runtime.settings import Settings

YEAR = timedelta(365)


class AwaitsPriors(NotYet):
    reason = "awaits_priors"


def fetch_priors(ledger: Ledger, settings: Settings, lease: Lease) -> None:
    with ledger.transaction() as db:
        stored = records.latest_analysis(db, lease.scan_id)
    if stored and (scan := stored.analysis.scan).patient_id and (day := scan_day(scan)):
        with open_archive(settings) as archive:
            studies = archive.studies_before(scan, day)
        for study in chosen(studies, day, settings.prior_studies):
            retrieve(ledger, settings, study, Purpose.PRIOR)
    with ledger.transaction() as db:
        jobs.end(db, lease)


def chosen(studies: Sequence[Study], day: date, count: int) -> list[Study]:
    """The newest, for change, and the one nearest to a year before, for the growth of atrophy."""
    newest = sorted(studies, key=lambda study: study.day, reverse=True)
    baseline = sorted(newest, key=lambda study: abs(day - YEAR - study.day))[:1]
    return list(dict.fromkeys([*newest[:1], *baseline, *newest]))[:count]


def retrieve(
    ledger: Ledger,
    settings: Settings,
    study: Study,
    purpose: Purpose,
    before_each: Callable[[], None] = lambda: None,
) -> None:
    """Those of its OCT series that we lack. No association stays open while `before_each` waits."""
    with open_archive(settings) as archive:
        series_uids = archive.oct_series(study)
    for series_uid in series_uids:
        with ledger.transaction() as db:
            model = Lineup.of(db, settings).active[BIOMARKERS]
            if arrivals.has_series(db, series_uid, model.label):
                continue
        before_each()
        with ledger.transaction() as db:
            arrivals.request_series(db, series_uid, purpose)
        # If this fails the request stays, since the PACS may still be sending.
        with open_archive(settings) as archive:
            archive.move(study, series_uid)
        with ledger.transaction() as db:
            arrivals.request_series(db, series_uid, None)
            whole = arrivals.scans_of_series(db, series_uid)  # so they need not wait for quiet
            jobs.requeue(db, jobs.where(stage=Stage.ANALYSE, state=State.QUEUED, scan_id=whole))


def await_priors(db: Connection, settings: Settings, scan_id: int, person: Person) -> None:
    """Raises `NotYet` while they are on their way, and there is still time."""
    for fetch in jobs.found(db, jobs.where(stage=Stage.FETCH, subject_id=scan_id)):
        coming = jobs.where(stage=Stage.ANALYSE, scan_id=history.earlier_scans_to_come(db, person))
        is_fetching = fetch.state in jobs.OPEN_STATES and not fetch.reason
        if clock_s(db) < fetch.queued_at + settings.prior_wait_s and (
            is_fetching or jobs.count_open(db, coming)
        ):
            raise AwaitsPriors("Earlier scans are being fetched from the PACS.")
