"""Each scan's results in brief, for reading many at once: screening, drift and shadow runs."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, select

from maculink.chart.facts import Kind
from maculink.ledger.arrivals import Purpose
from maculink.ledger.database import now, upsert
from maculink.ledger.tables import facts, forecasts, links, patients, scans, shadows, summaries
from maculink.report.catalogue import condensed
from maculink.report.course import MEASURING_MODEL, is_exudative, merit
from maculink.report.messages_pb2 import Analysis, Report


def put(db: Connection, scan_id: int, report: Report) -> None:
    if (analysis := report.analysis).failure:
        return
    values = {
        "merit": merit(analysis),
        "is_exudative": is_exudative(analysis),
        "model": analysis.model_versions.get(MEASURING_MODEL, ""),
        "message": condensed(report).SerializeToString(),
    }
    _put(db, summaries, {"scan_id": scan_id}, values)


def put_forecast(db: Connection, scan_id: int, report: Report) -> None:
    """As it was issued, to be scored when the next acuity comes."""
    if (forecast := report.measurements.get("va_forecast_next")) and forecast.HasField("value"):
        limits = {"low": forecast.range.low, "high": forecast.range.high}
        values = {"from_day": report.forecast_from, "letters": forecast.value, **limits}
        _put(db, forecasts, {"scan_id": scan_id}, values)


def put_shadow(
    db: Connection, label: str, scan_id: int, active: Analysis, candidate: Analysis
) -> None:
    values = {
        name: condensed(Report(analysis=analysis)).SerializeToString()
        for name, analysis in (("active", active), ("candidate", candidate))
    }
    _put(db, shadows, {"label": label, "scan_id": scan_id}, values)


def remove(db: Connection, scan_id: int) -> None:
    for table in (summaries, forecasts, shadows):
        db.execute(delete(table).filter_by(scan_id=scan_id))


def outline(db: Connection) -> Sequence[Any]:
    """Of every summarised scan, all but its message."""
    about = (scans.c[name] for name in ("id", "patient_id", "eye", "day", "birth_date"))
    return db.execute(
        select(*about, summaries.c.merit, summaries.c.is_exudative).join(summaries)
    ).all()


def of_scans(db: Connection, scan_ids: Collection[int]) -> dict[int, Report]:
    query = select(summaries.c.scan_id, summaries.c.message)
    rows = db.execute(query.where(summaries.c.scan_id.in_(scan_ids)))
    return {scan_id: Report.FromString(message) for scan_id, message in rows}


def newest(db: Connection, limit: int) -> Sequence[int]:
    return db.scalars(
        select(summaries.c.scan_id).order_by(summaries.c.scan_id.desc()).limit(limit)
    ).all()


def of_the_clinic(db: Connection, within_s: float, limit: int) -> list[Report]:
    query = (
        select(summaries.c.message)
        .join(scans)
        .where(scans.c.purpose == Purpose.CLINIC, scans.c.received_at > now(db) - within_s)
    )
    newest_first = query.order_by(scans.c.received_at.desc()).limit(limit)
    return [Report.FromString(message) for message in db.scalars(newest_first)]


def forecasts_with_a_later_acuity(db: Connection, limit: int) -> Sequence[Row[Any]]:
    """By a quick look: under the scan's identifier, or one that was merged into it."""
    namesake, same = patients.alias(), patients.alias()
    namesakes = (
        select(namesake.c.id)
        .join(same, same.c.identifier == namesake.c.identifier)
        .where(same.c.id == scans.c.patient_id)
        .correlate(scans)
    )
    merged = select(links.c.retired_id).where(links.c.surviving_id.in_(namesakes))
    later = select(facts.c.id).where(
        facts.c.patient_id.in_(namesakes.union(merged)),
        facts.c.kind == Kind.ACUITY,
        facts.c.eye == scans.c.eye,
        facts.c.day > forecasts.c.from_day,
    )
    query = select(forecasts, scans.c.patient_id, scans.c.eye).join(scans).where(later.exists())
    return db.execute(query.order_by(forecasts.c.scan_id.desc()).limit(limit)).all()


def shadow_pairs(db: Connection, label: str) -> list[tuple[Report, Report]]:
    """The active model's, then the candidate's."""
    rows = db.execute(select(shadows).filter_by(label=label))
    return [(Report.FromString(row.active), Report.FromString(row.candidate)) for row in rows]


def _put(db: Connection, table: Table, key: dict[str, Any], values: dict[str, Any]) -> None:
    statement = upsert(db, table).values(**key, **values)
    db.execute(statement.on_conflict_do_update(index_elements=list(key), set_=values))
