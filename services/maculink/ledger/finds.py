"""The files that a backfill has come across, by which it resumes and accounts for each."""

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from maculink.ledger.jobs import Stage, State
from maculink.ledger.tables import finds, instances, jobs, scans, summaries

UNREADABLE_REASONS = {"unreadable", "vendor_private", "keeps_failing"}


class Outcome(StrEnum):
    ANALYSED = auto()
    UNREADABLE = auto()
    SKIPPED = auto()


class Find(NamedTuple):
    """One file, or one series of an export. One that was taken in shares its scan's fate."""

    outcome: Outcome = Outcome.ANALYSED
    reason: str = ""
    file: str | None = None
    scan_id: int | None = None


def stamp(path: Path) -> str:
    """Changes when the file does. Empty if it cannot be seen."""
    try:
        about = path.stat()
    except OSError:
        return ""
    return f"{about.st_size}:{about.st_mtime_ns}"


def is_known(db: Connection, path: Path) -> bool:
    known = db.scalar(select(finds.c.stamp).filter_by(path=os.fsencode(path), part=0))
    return bool(known) and known == stamp(path)


def is_taken(db: Connection, file: str) -> bool:
    return db.scalar(select(finds.c.part).filter_by(file=file).limit(1)) is not None


def record(db: Connection, path: Path, stamped: str, parts: Sequence[Find]) -> None:
    forget(db, path)
    for number, part in enumerate(parts):
        key = {"path": os.fsencode(path), "part": number}
        db.execute(insert(finds).values(stamp=stamped, **key, **part._asdict()))


def forget(db: Connection, path: Path) -> None:
    db.execute(delete(finds).filter_by(path=os.fsencode(path)))


def everything(db: Connection) -> Sequence[Any]:
    """A scan that was divided has moved its instances, so their rows name the current one."""
    query = select(finds, instances.c.scan_id.label("current_scan_id"))
    return db.execute(query.outerjoin(instances, instances.c.file == finds.c.file)).all()


def fates(db: Connection) -> Iterator[tuple[str, Outcome, str]]:
    """Every file that was found or received: its path if it had one, its outcome and the reason."""
    analysed = set(db.scalars(select(summaries.c.scan_id)))
    withdrawn = set(db.scalars(select(scans.c.id).where(scans.c.removal != "")))
    ended = select(jobs.c.scan_id, jobs.c.reason).where(
        jobs.c.stage == Stage.ANALYSE, jobs.c.state.in_([State.FAILED, State.SKIPPED, State.HELD])
    )
    reasons = {job.scan_id: job.reason for job in db.execute(ended)}

    def fate(scan_id: int | None) -> tuple[Outcome, str]:
        if scan_id in analysed:
            return Outcome.ANALYSED, ""
        reason = "withdrawn" if scan_id in withdrawn else reasons.get(scan_id, "waiting")
        is_unreadable = reason in UNREADABLE_REASONS
        return Outcome.UNREADABLE if is_unreadable else Outcome.SKIPPED, (
            reason if scan_id else "not_tomography"
        )

    by_path: dict[bytes, tuple[Outcome, str]] = {}
    for path, _, _, outcome, reason, _, _, scan_id in everything(db):
        own = fate(scan_id) if outcome == Outcome.ANALYSED else (Outcome(outcome), reason)
        if own[0] is Outcome.ANALYSED or path not in by_path:
            by_path[path] = own
    yield from ((os.fsdecode(path), *own) for path, own in by_path.items())
    is_found = select(finds.c.part).where(finds.c.file == instances.c.file).exists()
    for scan_id in db.scalars(select(instances.c.scan_id).where(~is_found)):
        yield "", *fate(scan_id)
