"""Where a scan is on its way, for the command line and the dashboard alike."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, true

from maculink.ledger import listings
from maculink.ledger.arrivals import Purpose
from maculink.ledger.jobs import State
from maculink.ledger.listings import Condition
from maculink.ledger.people import People

STOPPED_STATES = (State.FAILED, State.HELD, State.SKIPPED)


def matching(db: Connection, people: People, text: str) -> Condition:
    """The scans with that accession number or patient identifier."""
    wanted = listings.with_accession(text)
    for typed in {text, text.upper()}:
        known = set().union(*people.called(db, typed))
        wanted |= listings.belonging_to(known) | listings.with_accession(typed)
    return wanted


def whereabouts(
    db: Connection,
    people: People,
    text: str,
    states: tuple[State, ...],
    offset: int = 0,
    limit: int | None = None,
    scan_id: int | None = None,
) -> list[dict[str, Any]]:
    """Every job of the newest scans that fit `text` and have a job in one of the `states`."""
    wanted: Condition = matching(db, people, text) if text else true()
    if scan_id:
        wanted &= listings.numbered(scan_id)
    if states:
        wanted &= listings.with_a_job_in(states)
    return list(map(_described, listings.jobs_of_scans(db, wanted, offset, limit)))


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="seconds")


def _described(job: Row[Any]) -> dict[str, Any]:
    def since_received_s(at: float | None) -> float | None:
        return None if at is None else round(at - job.received_at, 2)

    return {
        "scan": job.scan_id,
        "received": local_time(job.received_at),
        "accession": job.accession,
        "scanner": job.scanner,
        "standing": job.removal or Purpose(job.purpose).name.lower(),
        "stage": job.stage,
        "destination": job.destination,
        "state": job.state,
        "started_s": since_received_s(job.started_at),
        "ended_s": since_received_s(job.ended_at),
        "tries": job.tries,
        "reason": job.reason,
        "detail": job.detail,
    }
