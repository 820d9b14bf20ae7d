"""What an operator can do with a scan, at the command line and on the dashboard alike."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Row

from maculink.dicom.instances import Instance
from maculink.ledger import access, arrivals, jobs, records, summaries
from maculink.ledger.access import Role, User
from maculink.ledger.arrivals import Purpose, Removal
from maculink.ledger.jobs import Stage, State
from maculink.ledger.people import People, identities
from maculink.pipeline.doubts import OtherPixels
from maculink.pipeline.revisions import follow_up, revise_later_reports
from maculink.pipeline.sending import Silent
from maculink.runtime.errors import MaculinkError

PACS_USER = User("the PACS's rejection note", Role.SENDER)


class NothingToDo(MaculinkError):
    """The scan is not in a state to which the operation applies."""


def operate(db: Connection, people: People, user: User, operation: str, scan_id: int) -> str:
    """Returns what was done, which the audit trail keeps."""
    scan = arrivals.locked_scan(db, scan_id)
    if not scan or scan.removal == Removal.ERASED:
        raise NothingToDo(f"There is no scan {scan_id}.")
    done = OPERATIONS[operation](db, people, scan)
    access.note(db, user, done, scan_id)
    return done


def heed_rejection(db: Connection, people: People, note: Instance) -> None:
    named = arrivals.copies(db, note.rejects)
    arrivals.note_rejected(db, set(note.rejects) - {row.uid for row in named})
    # Where one UID came under two patients, the note says which is meant.
    known = identities(db, {row.patient_id for row in named})
    meant = [
        r for r in named if r.patient_id in known and known[r.patient_id][0] == note.patient_id
    ]
    for scan_id in sorted({row.scan_id for row in meant or named if not row.removal}):
        scan = arrivals.locked_scan(db, scan_id)
        assert scan
        access.note(db, PACS_USER, _withdraw_whole(db, people, scan), scan_id)


def report_after_all(db: Connection, scan_id: int) -> None:
    """A scan from the archive is wanted in the clinic."""
    arrivals.update_scan(db, scan_id, purpose=Purpose.CLINIC)
    if records.latest_analysis(db, scan_id):
        follow_up(db, scan_id)
    elif jobs.count_open(db, jobs.where(stage=Stage.ANALYSE, scan_id=scan_id)):
        jobs.enqueue(db, Stage.ANALYSE, scan_id)


def _retry(db: Connection, _people: People, scan: Row[Any]) -> str:
    skipped = jobs.where(stage=Stage.ANALYSE, state=State.SKIPPED)
    wanted = jobs.where(scan_id=scan.id) & (jobs.where(state=State.FAILED) | skipped)
    if scan.removal or not jobs.requeue(db, wanted):
        raise NothingToDo(f"Scan {scan.id} has no failed job.")
    return "queued its failed jobs again"


def _release(db: Connection, people: People, scan: Row[Any]) -> str:
    issued = records.latest_report(db, scan.id)
    if scan.removal or jobs.found(db, jobs.where(scan_id=scan.id, state=State.HELD)):
        arrivals.update_scan(db, scan.id, removal="")
        arrivals.update_instances(db, arrivals.scan_files(db, scan.id), is_cleared=True)
        jobs.enqueue(db, Stage.ANALYSE, scan.id)
        if issued:
            records.mark_stale(db, issued.number)
        if scan.removal and records.latest_analysis(db, scan.id):
            follow_up(db, scan.id)
            revise_later_reports(db, scan.id, people.of_scan(db, scan.id))
        return "restored the scan" if scan.removal else "released the scan from its hold"
    arrivals.update_scan(db, scan.id, is_released=True)
    if scan.purpose != Purpose.CLINIC:
        report_after_all(db, scan.id)
        return "asked for the report of a scan from the archive"
    unsent = jobs.where(
        stage=Stage.DELIVER, subject_id=issued and issued.number, reason=Silent.reason
    )
    if not issued or not jobs.requeue(db, unsent):
        raise NothingToDo(f"Scan {scan.id} is not held, withdrawn or silent.")
    return "released its report from silent mode"


def _withdraw(db: Connection, people: People, scan: Row[Any]) -> str:
    if scan.removal:
        raise NothingToDo(f"Scan {scan.id} has been withdrawn already.")
    copies = arrivals.instances_of(db, scan.id)
    is_held = jobs.found(
        db, jobs.where(scan_id=scan.id, state=State.HELD, reason=OtherPixels.reason)
    )
    first = {row.uid: row.file for row in reversed(copies)}
    later = [row.file for row in copies if not row.is_cleared and row.file != first[row.uid]]
    if not (is_held and later):
        return _withdraw_whole(db, people, scan)
    arrivals.update_instances(db, later, scan_id=None)  # kept, so that sending it again is a repeat
    jobs.enqueue(db, Stage.ANALYSE, scan.id)
    return "dismissed the later copy, and kept the scan as it first came"


def _withdraw_whole(db: Connection, people: People, scan: Row[Any]) -> str:
    # With a new key, whatever comes in its place makes a scan of its own.
    arrivals.update_scan(db, scan.id, removal=Removal.WITHDRAWN, key=f"withdrawn {scan.id}")
    summaries.remove(db, scan.id)
    own = jobs.where(scan_id=scan.id)
    jobs.close(db, own & ~jobs.where(stage=Stage.RETRACT), State.CANCELLED, Removal.WITHDRAWN, "")
    for delivery in jobs.found(db, own & jobs.where(stage=Stage.DELIVER)):
        if delivery.claim:  # even a try that failed may have been stored
            where = {"report_id": delivery.subject_id, "destination": delivery.destination}
            jobs.enqueue(db, Stage.RETRACT, scan.id, **where)
    revise_later_reports(db, scan.id, people.of_scan(db, scan.id))
    # It may have been the rival of a scan that is held.
    jobs.requeue(db, jobs.where(stage=Stage.ANALYSE, state=State.HELD))
    return "withdrew the scan"


OPERATIONS: dict[str, Callable[[Connection, People, Row[Any]], str]] = {
    "retry": _retry,
    "release": _release,
    "withdraw": _withdraw,
}
