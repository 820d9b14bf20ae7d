"""Empties one destination's outbox, so that no destination can delay another."""

from pathlib import Path

from sqlalchemy import Connection

from maculink.dicom.attributes import read_header
from maculink.dicom.sender import send
from maculink.documents.rejection import rejection_note
from maculink.ledger import arrivals, jobs, records
from maculink.ledger.database import clock_s
from maculink.ledger.jobs import Lease, LeaseLost, Stage, State
from maculink.ledger.ledger import Ledger
from maculink.pipeline import sending
from maculink.pipeline.leases import JobTaker
from maculink.runtime.metrics import DELIVERIES, END_TO_END_SECONDS
from maculink.runtime.peers import Destination
from maculink.runtime.settings import Settings


class Courier:
    def __init__(self, ledger: Ledger, settings: Settings, destination: Destination) -> None:
        self._ledger, self._settings, self._destination = ledger, settings, destination
        self._jobs = JobTaker(ledger, {Stage.DELIVER: self._deliver, Stage.RETRACT: self._retract})
        self._waits = END_TO_END_SECONDS.labels(destination.name)
        for outcome in (State.DONE, State.FAILED, "postponed"):  # or the first would be missed
            DELIVERIES.labels(destination.name, outcome)

    def send_next(self) -> bool:
        """False if it is no use going on at once."""
        with self._ledger.transaction() as db:
            if sending.is_stopped(db):
                return False
        return self._jobs.take_next(destination=self._destination.name) not in {None, State.QUEUED}

    def _deliver(self, lease: Lease) -> None:
        with self._ledger.transaction() as db:
            if sending.is_silent(db, self._settings, lease.scan_id):
                raise sending.Silent
            stored, scan = _report_of(db, lease), arrivals.scan(db, lease.scan_id)
        wanted = self._settings.documents_for(self._destination)
        if paths := self._ledger.paths(f for name, f in stored.files.items() if name in wanted):
            send(paths, self._destination, self._settings)
        with self._ledger.transaction() as db:
            jobs.end(db, lease)
            if scan and not scan.is_released and not stored.report.supersedes_uid:
                self._waits.observe(clock_s(db) - scan.received_at)

    def _retract(self, lease: Lease) -> None:
        send([self._rejection_note(lease)], self._destination, self._settings)
        with self._ledger.transaction() as db:
            jobs.end(db, lease)

    def _rejection_note(self, lease: Lease) -> Path:
        """Stored before it is sent, like a report."""
        ledger = self._ledger
        with ledger.transaction() as db:
            stored, file = _report_of(db, lease), records.rejection_file(db, lease.subject_id)
        if not file:
            note = rejection_note(list(map(read_header, ledger.paths(stored.files.values()))))
            written = ledger.files.write(note)
            with ledger.transaction() as db:
                file = records.rejection_file(db, lease.subject_id, written) or written
        return ledger.files.path(file)


def _report_of(db: Connection, lease: Lease) -> records.StoredReport:
    if not (stored := records.report_where(db, id=lease.subject_id, scan_id=lease.scan_id)):
        raise LeaseLost  # it has been erased
    return stored
