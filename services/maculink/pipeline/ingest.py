"""The first step: an instance becomes durable, and its scan's analysis is queued."""

from collections.abc import Callable
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Any

import structlog
from pydicom.uid import VisualAcuityMeasurementsStorage
from sqlalchemy import Connection, Row

from maculink.dicom.instances import Instance, describe
from maculink.feeds.dicom_acuity import read_acuity_object
from maculink.ledger import arrivals, jobs
from maculink.ledger.arrivals import Purpose
from maculink.ledger.database import now
from maculink.ledger.jobs import Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline.feeds import record_live, shipped_interpreter
from maculink.pipeline.operations import heed_rejection, report_after_all
from maculink.report.course import read_day
from maculink.retina.rejections import ScanRejected
from maculink.runtime.errors import MaculinkError, Outage
from maculink.runtime.metrics import INSTANCES_RECEIVED, STAGE_SECONDS
from maculink.runtime.settings import Settings

SOURCE = "DICOM"  # of the facts that come among the instances

log = structlog.get_logger()


class Receipt(StrEnum):
    SCAN = "scan"
    COMPANION = "companion"  # a photo, a PDF, a result, a note or an acuity
    REPEAT = "repeat"  # as when a PACS sends a study again because our report changed it
    REFUSED = "refused"  # the sender must keep it, and try again


class DiskFull(Outage):
    reason = "disk_full"


class Intake:
    def __init__(
        self, ledger: Ledger, settings: Settings, wake: Callable[[], None] = lambda: None
    ) -> None:
        self.ledger, self._settings, self._wake = ledger, settings, wake
        for receipt in Receipt:  # or Prometheus would miss the first of each
            INSTANCES_RECEIVED.labels(receipt)

    def require_room(self, times_the_reserve: int = 1) -> None:
        """The reserve lets the scans that were acknowledged get their reports."""
        needed_gb = self._settings.min_free_gb * times_the_reserve
        if self.ledger.files.free_bytes() < needed_gb * 1e9:
            raise DiskFull(f"The data folder's disk has less than {needed_gb:g} GB free.")

    def receive(
        self, incoming: Path, announced: Instance, issuer: str
    ) -> tuple[Receipt, int | None]:
        """Take over a sender's file. Returns what it was, and its scan's number.

        `announced` is what the sender said it was, which stands in for an unreadable header.
        """
        try:
            with STAGE_SECONDS.labels("ingest").time():
                self.require_room()
                with self.ledger.files.moving_in(incoming) as file:
                    try:
                        instance = describe(incoming, issuer)
                    except ScanRejected:
                        instance = announced
                receipt, scan_id = self.record(instance, file.result())
            log.info("received", kind=receipt.value, scan=scan_id)
        except Exception as error:
            is_ours = isinstance(error, MaculinkError)
            log.error("instance refused", cause=str(error) if is_ours else "", exc_info=not is_ours)
            receipt, scan_id = Receipt.REFUSED, None
        INSTANCES_RECEIVED.labels(receipt).inc()
        return receipt, scan_id

    def record(
        self, instance: Instance, file: str, purpose: Purpose | None = None
    ) -> tuple[Receipt, int | None]:
        """Of a file that is in the store."""
        entries = []
        if instance.sop_class_uid == VisualAcuityMeasurementsStorage:
            path = self.ledger.files.path(file)
            entries = read_acuity_object(path, shipped_interpreter(), SOURCE, instance.issuer)
        with self.ledger.transaction() as db:
            purpose = self._purpose(db, instance) if purpose is None else purpose
            known = arrivals.locked_instance(db, file)
            if not self.ledger.files.is_whole(file):
                raise Outage("Retention deleted the same file just now.")
            if known:
                self._repeat(db, known, purpose)
                return Receipt.REPEAT, known.scan_id
            is_scan = instance.is_tomography or instance.is_vendor_private
            scan_id = self._scan_of(db, instance, purpose) if is_scan else None
            arrivals.add_instance(
                db,
                uid=instance.uid,
                sop_class_uid=instance.sop_class_uid,
                identifier=instance.patient_id,
                file=file,
                scan_id=scan_id,
            )
            if entries:
                record_live(db, "dicom", entries)
            if instance.rejects:
                heed_rejection(db, self.ledger.people, instance)
            if scan_id is None:
                return Receipt.COMPANION, None
            # DICOM never says that a series has ended, so each part starts the wait anew.
            delay_s = self._settings.quiet_s if instance.may_be_a_part else 0
            jobs.enqueue(db, Stage.ANALYSE, scan_id, delay_s=delay_s)
        self._wake()
        return Receipt.SCAN, scan_id

    def _purpose(self, db: Connection, instance: Instance) -> Purpose:
        if (requested := arrivals.requested_for(db, instance.series_uid)) is not None:
            return requested
        day, old_days = read_day(instance.study_date), self._settings.old_study_days
        is_old = day and old_days and (date.today() - day).days >= old_days
        return Purpose.PRIOR if is_old else Purpose.CLINIC

    def _repeat(self, db: Connection, known: Row[Any], purpose: Purpose) -> None:
        if not known.has_pixels:
            arrivals.update_instances(db, [known.file], has_pixels=True, received_at=now(db))
        scan = arrivals.locked_scan(db, known.scan_id) if known.scan_id else None
        if scan and not scan.removal:
            if not known.has_pixels:  # a newer model may have been waiting for them
                jobs.enqueue(db, Stage.ANALYSE, scan.id, priority=purpose)
            if purpose is Purpose.CLINIC and scan.purpose != purpose:
                report_after_all(db, scan.id)

    def _scan_of(self, db: Connection, instance: Instance, purpose: Purpose) -> int:
        about = {
            n: getattr(instance, n) for n in ("accession", "study_uid", "series_uid", "scanner")
        }
        if instance.patient_id:  # two empty identifiers are not one patient
            about["patient_id"] = arrivals.find_or_add_patient(
                db, instance.patient_id, instance.issuer
            )

        def scan_under(key: str) -> Row[Any]:
            return arrivals.lock_or_add_scan(db, key, purpose=purpose, **about)

        scan = scan_under(instance.scan_key(lambda key: scan_under(key).whole_instance_uid))
        if instance.is_whole:
            arrivals.update_scan(db, scan.id, whole_instance_uid=instance.uid)
        if purpose is Purpose.CLINIC and scan.purpose != purpose:
            report_after_all(db, scan.id)
        return int(scan.id)
