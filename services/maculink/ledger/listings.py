"""Lists of scans and reports, for people and for other systems."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, exists, func, select, true

from maculink.ledger.arrivals import Purpose, Removal
from maculink.ledger.database import now
from maculink.ledger.history import searchable
from maculink.ledger.jobs import Stage, State
from maculink.ledger.tables import jobs, patients, reports, scans

Condition = ColumnElement[bool]
Rows = Sequence[Row[Any]]
MAX_NAME_WORDS = 6


def received_on(day: date) -> Condition:
    """From the clinic, by this machine's time zone."""
    start, end = (datetime.combine(day + timedelta(n), time()).timestamp() for n in (0, 1))
    return (
        (scans.c.received_at >= start)
        & (scans.c.received_at < end)
        & (scans.c.purpose == Purpose.CLINIC)
    )


def belonging_to(patient_ids: Collection[int]) -> Condition:
    return scans.c.patient_id.in_(patient_ids)


def with_accession(accession: str) -> Condition:
    return scans.c.accession == accession


def numbered(scan_id: int) -> Condition:
    return scans.c.id == scan_id


def standing() -> Condition:
    return scans.c.removal == ""


def with_a_job_in(states: Collection[State]) -> Condition:
    """With every stage named, the jobs' index finds them."""
    wanted = jobs.c.stage.in_(list(Stage)), jobs.c.state.in_(states)
    return scans.c.id.in_(select(jobs.c.scan_id).where(*wanted))


def named(text: str) -> Condition:
    words = searchable(text).split()[:MAX_NAME_WORDS] or [text]
    return and_(true(), *(scans.c.searched_name.contains(w, autoescape=True) for w in words))


def scans_where(db: Connection, condition: Condition, offset: int = 0, limit: int = 1000) -> Rows:
    """Newest first, each with its latest report or else the state of its last job."""
    page = (
        select(scans.c.id)
        .where(condition, scans.c.removal != Removal.ERASED)
        .order_by(scans.c.id.desc())
    )
    any_report = reports.alias()
    latest = select(func.max(any_report.c.id)).where(any_report.c.scan_id == scans.c.id)
    makes_report = (jobs.c.scan_id == scans.c.id) & jobs.c.stage.in_([Stage.ANALYSE, Stage.REPORT])
    last_job = select(func.max(jobs.c.id)).where(makes_report).correlate(scans).scalar_subquery()
    job = jobs.alias()
    query = (
        select(scans, patients.c.identifier, patients.c.issuer, reports.c.uid, reports.c.flags)
        .add_columns(reports.c.pdf_file, job.c.state, job.c.detail)
        .select_from(scans)
        .outerjoin(patients)
        .outerjoin(reports, reports.c.id == latest.scalar_subquery())
        .outerjoin(job, job.c.id == last_job)
        .where(scans.c.id.in_(db.scalars(page.offset(offset).limit(limit)).all()))
    )
    return db.execute(query.order_by(scans.c.id.desc())).all()


def reports_where(db: Connection, conditions: Sequence[Condition], after: int, limit: int) -> Rows:
    """In the order of issue."""
    later = reports.alias()
    is_superseded = exists().where(later.c.scan_id == reports.c.scan_id, later.c.id > reports.c.id)
    query = (
        select(reports.c.id, reports.c.uid, reports.c.scan_id, reports.c.flags)
        .add_columns(scans.c.accession, scans.c.eye, scans.c.day, is_superseded.label("superseded"))
        .add_columns(patients.c.identifier, patients.c.issuer, scans.c.removal)
        .select_from(reports.join(scans).outerjoin(patients))
        .where(reports.c.id > after, *conditions)
    )
    return db.execute(query.order_by(reports.c.id).limit(limit)).all()


def jobs_of_scans(db: Connection, condition: Condition, offset: int, limit: int | None) -> Rows:
    """Every job of the newest such scans, the newest first."""
    page = select(scans.c.id).where(condition, scans.c.removal != Removal.ERASED)
    page = page.order_by(scans.c.id.desc()).offset(offset).limit(limit)
    about = (
        scans.c[name] for name in ("accession", "received_at", "removal", "purpose", "scanner")
    )
    query = select(jobs, *about).join(scans).where(scans.c.id.in_(page))
    return db.execute(query.order_by(jobs.c.scan_id.desc(), jobs.c.id.desc())).all()


def scanners(db: Connection, within_s: float) -> dict[str, int]:
    """How many of the clinic's scans each has made lately."""
    lately = scans.c.purpose == Purpose.CLINIC, scans.c.received_at > now(db) - within_s
    query = select(scans.c.scanner, func.count()).where(*lately).group_by(scans.c.scanner)
    return {scanner: count for scanner, count in db.execute(query) if scanner}


def last_received_at(db: Connection) -> float | None:
    """Of the clinic's scans."""
    query = select(scans.c.received_at).filter_by(purpose=Purpose.CLINIC)
    at: float | None = db.scalar(query.order_by(scans.c.received_at.desc()).limit(1))
    return at
