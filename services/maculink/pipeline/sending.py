"""Going live: whose reports leave the service, and the switch that stops them all."""

from sqlalchemy import Connection

from maculink.ledger import access, arrivals, installed, jobs
from maculink.ledger.jobs import Stage, State
from maculink.runtime.errors import Skip
from maculink.runtime.settings import PACS, Settings

STOPPED, RELEASED = "sending_stopped", "released_scanner."


class Silent(Skip):
    reason = "silent"

    def __str__(self) -> str:
        return "Silent mode is on, and this scanner has not been released."


def is_stopped(db: Connection) -> bool:
    return bool(installed.value(db, STOPPED))


def set_stopped(db: Connection, user: access.User, *, stopped: bool) -> None:
    installed.set_value(db, STOPPED, "yes" if stopped else None)
    access.note(db, user, "stopped sending" if stopped else "started sending")


def released_scanners(db: Connection) -> set[str]:
    return set(installed.values_under(db, RELEASED))


def set_released(db: Connection, user: access.User, scanner: str, *, released: bool) -> None:
    installed.set_value(db, RELEASED + scanner, "yes" if released else None)
    access.note(db, user, f"{'released' if released else 'withheld'} the scanner {scanner}")


def drop_outbox(db: Connection, user: access.User, destination: str) -> int:
    access.note(db, user, f"dropped the outbox of {destination}")
    waiting = jobs.where(stage=jobs.SENDING_STAGES, destination=destination)
    return jobs.close(db, waiting, State.CANCELLED, "dropped", "An operator gave it up.")


def is_silent(db: Connection, settings: Settings, scan_id: int) -> bool:
    if not settings.silent or not (scan := arrivals.scan(db, scan_id)):
        return False
    return not scan.is_released and scan.scanner not in released_scanners(db)


def post(db: Connection, settings: Settings, scan_id: int, report_id: int) -> None:
    """Into the outbox of each destination. Until there is one, it waits for `pacs`."""
    for name in [destination.name for destination in settings.all_destinations] or [PACS]:
        jobs.enqueue(db, Stage.DELIVER, scan_id, report_id=report_id, destination=name)
    # Decided now as well as when it is sent, so that going live sends nothing from before.
    if is_silent(db, settings, scan_id):
        deliveries = jobs.where(stage=Stage.DELIVER, subject_id=report_id)
        jobs.close(db, deliveries, State.SKIPPED, Silent.reason, str(Silent()))
