"""The files that a backfill has come across, by which it resumes and accounts for each."""

import os
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from maculink.ledger.jobs import Stage, State, where
from maculink.ledger.tables import finds, instances, jobs, scans, summaries

UNREADABLE_REASONS = {"unreadable", "vendor_private", "keeps_failing"}


class Outcome(StrEnum):
    ANALYSED = auto()
    UNREADABLE = auto()
    SKIPPED = auto()


Fate = tuple[Outcome, str]  # with the reason
NOT_A_SCAN: Fate = Outcome.SKIPPED, "not_tomography"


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
    """With the scan that its instance is in now, since a scan can have been divided."""
    query = select(finds, instances.c.scan_id.label("current_scan_id"))
    return db.execute(query.outerjoin(instances, instances.c.file == finds.c.file)).all()


def fates(db: Connection) -> Iterator[tuple[str, Outcome, str]]:
    """Every file that was found or received: its path if it had one, its outcome and the reason."""
    stored, by_path = _fates_of_instances(db), dict[bytes, Fate]()
    found = db.execute(select(finds.c.path, finds.c.outcome, finds.c.reason, finds.c.file)).all()
    for path, outcome, reason, file in found:
        fate = stored.pop(file, NOT_A_SCAN) if file else (Outcome(outcome), reason)
        if fate[0] is Outcome.ANALYSED or path not in by_path:  # of an export, any series will do
            by_path[path] = fate
    yield from ((os.fsdecode(path), *fate) for path, fate in by_path.items())
    yield from (("", *fate) for fate in stored.values())


def _fates_of_instances(db: Connection) -> dict[str, Fate]:
    by_scan: dict[int | None, Fate] = {None: NOT_A_SCAN}
    stopped = where(stage=Stage.ANALYSE, state=[State.FAILED, State.SKIPPED, State.HELD])
    for scan_id, reason in db.execute(select(jobs.c.scan_id, jobs.c.reason).where(stopped)):
        is_unreadable = reason in UNREADABLE_REASONS
        by_scan[scan_id] = Outcome.UNREADABLE if is_unreadable else Outcome.SKIPPED, reason
    withdrawn = db.scalars(select(scans.c.id).where(scans.c.removal != ""))
    by_scan |= dict.fromkeys(withdrawn, (Outcome.SKIPPED, "withdrawn"))
    by_scan |= dict.fromkeys(db.scalars(select(summaries.c.scan_id)), (Outcome.ANALYSED, ""))
    found, seen = {}, set()
    copies = select(instances.c.file, instances.c.scan_id, instances.c.uid)
    for file, scan_id, uid in db.execute(copies.order_by(instances.c.id.desc())).all():
        found[file] = by_scan.get(scan_id, (Outcome.SKIPPED, "waiting"))
        if (scan_id, uid) in seen and found[file][0] is Outcome.ANALYSED:
            found[file] = Outcome.SKIPPED, "duplicate"  # as in another transfer syntax
        seen.add((scan_id, uid))
    return found
