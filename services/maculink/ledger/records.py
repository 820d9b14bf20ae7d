"""Analyses and reports. Each function runs in the caller's transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Table, func, insert, select, update

from maculink.ledger.tables import analyses, reports
from maculink.report.messages_pb2 import Analysis, Report

DOCUMENTS = ("sr", "pdf", "capture")


@dataclass(frozen=True)
class StoredAnalysis:
    analysis: Analysis
    source_files: list[str]
    outlines_file: str | None = None


@dataclass(frozen=True)
class StoredReport:
    scan_id: int
    report: Report
    files: dict[str, str]  # by document
    number: int = 0
    is_stale: bool = False


def add_analysis(db: Connection, scan_id: int, stored: StoredAnalysis) -> None:
    values = {"source_files": stored.source_files, "outlines_file": stored.outlines_file}
    db.execute(
        insert(analyses).values(
            scan_id=scan_id, message=stored.analysis.SerializeToString(), **values
        )
    )


def latest_analysis(db: Connection, scan_id: int) -> StoredAnalysis | None:
    if row := _latest(db, analyses, scan_id):
        return StoredAnalysis(Analysis.FromString(row.message), row.source_files, row.outlines_file)
    return None


def add_report(
    db: Connection, scan_id: int, report: Report, files: Mapping[str, str], flags: Sequence[str]
) -> int:
    values = {f"{name}_file": file for name, file in files.items()}
    statement = insert(reports).values(
        scan_id=scan_id,
        uid=report.uid,
        message=report.SerializeToString(),
        flags="\n".join(flags),
        **values,
    )
    return int(db.execute(statement.returning(reports.c.id)).scalar_one())


def latest_report(db: Connection, scan_id: int) -> StoredReport | None:
    return _stored(_latest(db, reports, scan_id))


def mark_stale(db: Connection, report_id: int) -> None:
    db.execute(update(reports).filter_by(id=report_id).values(is_stale=True))


def rejection_file(db: Connection, report_id: int, offered: str | None = None) -> str | None:
    """The first that was offered."""
    first = func.coalesce(reports.c.rejection_file, offered)
    keeping = update(reports).filter_by(id=report_id).values(rejection_file=first)
    file: str | None = db.scalar(keeping.returning(reports.c.rejection_file))
    return file


def report_where(db: Connection, **key: object) -> StoredReport | None:
    return _stored(db.execute(select(reports).filter_by(**key).limit(1)).first())


def _stored(row: Row[Any] | None) -> StoredReport | None:
    if row is None:
        return None
    files = {name: file for name in DOCUMENTS if (file := getattr(row, f"{name}_file"))}
    return StoredReport(row.scan_id, Report.FromString(row.message), files, row.id, row.is_stale)


def _latest(db: Connection, table: Table, scan_id: int) -> Row[Any] | None:
    query = select(table).where(table.c.scan_id == scan_id).order_by(table.c.id.desc())
    return db.execute(query.limit(1)).first()
