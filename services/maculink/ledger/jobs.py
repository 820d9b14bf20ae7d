"""The queue. A job is a row; whoever holds its lease may work on it.

Each function runs in its caller's transaction, so a result and the end of its job commit together.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select, update

from maculink.ledger.arrivals import Purpose
from maculink.ledger.database import now, upsert
from maculink.ledger.tables import jobs, scans

Condition = ColumnElement[bool]


class Stage(StrEnum):
    ANALYSE = "analyse"
    FETCH = "fetch"  # the patient's earlier scans, from the PACS
    REPORT = "report"
    DELIVER = "deliver"  # these jobs are the outbox
    RETRACT = "retract"  # a report that was delivered
    SUMMARISE = "summarise"  # as for a report, but without documents
    SHADOW = "shadow"  # with a model that is on trial


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    SKIPPED = "skipped"
    HELD = "held"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN_STATES = (State.QUEUED, State.RUNNING)
UNFINISHED_STATES = (*OPEN_STATES, State.HELD, State.FAILED)
WORKERS_STAGES = (Stage.ANALYSE, Stage.SHADOW)
SENDING_STAGES = (Stage.DELIVER, Stage.RETRACT)


class LeaseLost(Exception):
    """The job was queued again or has passed to another process, so this result is discarded."""


@dataclass(frozen=True)
class Lease:
    job_id: int
    stage: Stage
    scan_id: int
    subject_id: int
    destination: str
    priority: Purpose
    claim: int
    tries: int  # counted at the claim, since a killed process records nothing


def where(**columns: object) -> Condition:
    """Each value may be a collection, of which any will do."""
    found: Condition = jobs.c.id.is_not(None)
    for name, value in columns.items():
        is_several = isinstance(value, Collection) and not isinstance(value, str)
        found &= jobs.c[name].in_(value) if is_several else jobs.c[name] == value  # type: ignore[arg-type]
    return found


def awaits_its_start(db: Connection) -> Condition:
    """Queued with a delay, as a scan is while more of it may come."""
    return where(started_at=None) & (jobs.c.due_at > now(db))


def enqueue(
    db: Connection,
    stage: Stage,
    scan_id: int,
    *,
    report_id: int | None = None,
    destination: str = "",
    priority: Purpose | None = None,
    delay_s: float = 0,
) -> None:
    """Queue the job, or start it afresh if it exists. By default it is as urgent as its scan."""
    own_purpose = select(scans.c.purpose).filter_by(id=scan_id).scalar_subquery()
    key = {"stage": stage, "subject_id": report_id or scan_id, "destination": destination}
    fresh = _fresh(db, delay_s) | {
        "scan_id": scan_id,
        "priority": own_purpose if priority is None else priority,
    }
    db.execute(
        upsert(db, jobs)
        .values(claim=0, **key, **fresh)
        .on_conflict_do_update(index_elements=list(key), set_=fresh)
    )


def claim(db: Connection, wanted: Condition, lease_s: float) -> Lease | None:
    """Take the most urgent job that is due. A running job is due again when its lease ends."""
    due = select(jobs.c.id).where(wanted, _is_due(db)).order_by(jobs.c.priority, jobs.c.due_at)
    row = db.execute(
        update(jobs)
        .where(jobs.c.id == due.limit(1).with_for_update(skip_locked=True).scalar_subquery())
        .values(
            state=State.RUNNING,
            claim=jobs.c.claim + 1,
            tries=jobs.c.tries + 1,
            due_at=now(db) + lease_s,
            started_at=now(db),
        )
        .returning(jobs)
    ).first()
    if not row:
        return None
    return Lease(
        row.id,
        Stage(row.stage),
        row.scan_id,
        row.subject_id,
        row.destination,
        Purpose(row.priority),
        row.claim,
        row.tries,
    )


def renew(db: Connection, lease: Lease, lease_s: float) -> None:
    _as_owner(db, lease, due_at=now(db) + lease_s)


def end(
    db: Connection, lease: Lease, state: State = State.DONE, reason: str = "", detail: str = ""
) -> None:
    _as_owner(db, lease, state=state, reason=reason, detail=detail, ended_at=now(db))


def postpone(db: Connection, lease: Lease, reason: str, detail: str, delay_s: float) -> None:
    due_at = now(db) + delay_s
    _as_owner(db, lease, state=State.QUEUED, due_at=due_at, reason=reason, detail=detail)


def refund_try(db: Connection, lease: Lease) -> None:
    """Whoever holds the job by now."""
    used = where(id=lease.job_id) & (jobs.c.tries > 0)
    db.execute(update(jobs).where(used).values(tries=jobs.c.tries - 1))


def requeue(db: Connection, wanted: Condition) -> int:
    return db.execute(update(jobs).where(wanted).values(_fresh(db, 0))).rowcount


def hasten(db: Connection) -> None:
    """Make every open job due. Only for a process that has the ledger to itself."""
    db.execute(update(jobs).where(where(state=OPEN_STATES)).values(due_at=0))


def close(db: Connection, wanted: Condition, state: State, reason: str, detail: str) -> int:
    """Those that are unfinished. Whoever is working on one loses its lease."""
    unfinished = update(jobs).where(wanted, where(state=UNFINISHED_STATES))
    ending = {"state": state, "reason": reason, "detail": detail, "ended_at": now(db)}
    return db.execute(unfinished.values(ending)).rowcount


def any_due(db: Connection, wanted: Condition) -> bool:
    return bool(db.scalar(select(exists().where(wanted, _is_due(db)))))


def count_open(db: Connection, wanted: Condition) -> int:
    return db.scalar(select(func.count()).where(wanted, where(state=OPEN_STATES))) or 0


def found(db: Connection, wanted: Condition) -> Sequence[Row[Any]]:
    return db.execute(select(jobs).where(wanted).order_by(jobs.c.id)).all()


def tally(db: Connection) -> Sequence[Any]:
    """How many unfinished jobs there are of each kind, and the age of the oldest."""
    groups = (jobs.c.stage, jobs.c.state, jobs.c.reason, jobs.c.destination, jobs.c.priority)
    oldest_s = (now(db) - func.min(jobs.c.queued_at)).label("oldest_s")
    query = select(*groups, func.count().label("jobs"), oldest_s).group_by(*groups)
    # With every stage named, the index finds them among millions that are done.
    return db.execute(query.where(where(stage=list(Stage), state=UNFINISHED_STATES))).all()


def _fresh(db: Connection, delay_s: float) -> dict[str, object]:
    times = {
        "queued_at": now(db),
        "due_at": now(db) + delay_s,
        "started_at": None,
        "ended_at": None,
    }
    return {"state": State.QUEUED, "tries": 0, "reason": "", "detail": "", **times}


def _is_due(db: Connection) -> Condition:
    return where(state=OPEN_STATES) & (jobs.c.due_at <= now(db))


def _as_owner(db: Connection, lease: Lease, **values: object) -> None:
    owned = where(id=lease.job_id, claim=lease.claim, state=State.RUNNING)
    if not db.execute(update(jobs).where(owned).values(values)).rowcount:
        raise LeaseLost
