"""A worker's jobs: from a scan in the ledger to its analysis, committed with what follows it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydicom.uid import OphthalmicTomographyImageStorage, RawDataStorage
from sqlalchemy import Connection

from maculink.dicom.pixels import NO_READABLE_OCT
from maculink.dicom.separation import separate
from maculink.dicom.volume import read_volume
from maculink.ledger import arrivals, jobs, records, summaries
from maculink.ledger.arrivals import Purpose
from maculink.ledger.jobs import Lease, LeaseLost, Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline.analyse import analyse, failed_analysis
from maculink.pipeline.doubts import clear_of_doubt
from maculink.pipeline.leases import JobTaker
from maculink.pipeline.model_versions import ActiveModels
from maculink.pipeline.revisions import record_analysis
from maculink.report.messages_pb2 import Analysis
from maculink.retina.rejections import NotAMacularVolume, ScanRejected, VendorPrivate
from maculink.runtime.errors import Refusal, Skip
from maculink.runtime.settings import Settings

COPIED_WHEN_DIVIDED = (
    "patient_id",
    "accession",
    "received_at",
    "study_uid",
    "series_uid",
    "scanner",
    "purpose",
)


class PixelsDeleted(Skip):
    reason = "pixels_deleted"


class Analyst:
    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        on_report_due: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._ledger, self._settings, self._on_report_due = ledger, settings, on_report_due
        self.models = ActiveModels(ledger, settings)
        work = {Stage.ANALYSE: self._analyse, Stage.SHADOW: self._shadow}
        self.take_next = JobTaker(ledger, work, self._explain).take_next

    def _analyse(self, lease: Lease) -> None:
        ledger = self._ledger
        with ledger.transaction() as db:
            if not (files := self._files(db, lease)):
                return
        try:
            volume = read_volume(ledger.paths(files), self._settings.skip_words)
        except ScanRejected:
            if len(scans := separate(ledger.paths(files))) == 1:
                raise
            self._divide(lease, scans)
            return
        clear_of_doubt(ledger, lease.scan_id, files, volume)
        analysis, outlines = analyse(volume, self.models.imaging())
        stored = records.StoredAnalysis(
            analysis, files, ledger.files.write(outlines.SerializeToString())
        )
        is_live = lease.priority is Purpose.CLINIC
        has_shadow = is_live and self.models.lineup().shadow
        with ledger.transaction() as db:
            jobs.end(db, lease)
            is_first = not records.latest_report(db, lease.scan_id)
            if not self._record(db, lease, stored):
                return
            if is_live and is_first and self._settings.archive and self._settings.prior_studies:
                jobs.enqueue(db, Stage.FETCH, lease.scan_id)
            if has_shadow:
                jobs.enqueue(db, Stage.SHADOW, lease.scan_id, priority=Purpose.BACKFILL)
        if is_live:
            self._on_report_due(lease.scan_id)

    def _files(self, db: Connection, lease: Lease) -> list[str]:
        """Empty, with the job ended, if the analysis that the scan has is all that it can have."""
        newest = list({row.uid: row for row in arrivals.instances_of(db, lease.scan_id)}.values())
        if not newest or not (scan := arrivals.scan(db, lease.scan_id)):
            raise LeaseLost
        if newest[0].sop_class_uid == RawDataStorage:
            if arrivals.study_has(db, scan.study_uid, OphthalmicTomographyImageStorage):
                raise NotAMacularVolume("It is the vendor's own data, beside the study's OCT.")
            raise VendorPrivate(NO_READABLE_OCT)
        if all(row.has_pixels for row in newest):
            return [row.file for row in newest]
        if not scan.eye:
            raise PixelsDeleted("Retention has deleted its pixels. Send it again.")
        jobs.end(db, lease)
        return []

    def _divide(self, lease: Lease, scans: Sequence[Sequence[Path]]) -> None:
        """The scan that arrived first keeps the number."""
        with self._ledger.transaction() as db:
            jobs.end(db, lease)
            joint = arrivals.locked_scan(db, lease.scan_id)
            copies = arrivals.instances_of(db, lease.scan_id)
            assert joint
            for paths in scans:
                files = {path.stem for path in paths}
                uids, scan_id = {row.uid for row in copies if row.file in files}, joint.id
                if copies[0].uid not in uids:
                    about = {name: getattr(joint, name) for name in COPIED_WHEN_DIVIDED}
                    scan_id = arrivals.lock_or_add_scan(db, f"{joint.id} {min(uids)}", **about).id
                    moved = [row.file for row in copies if row.uid in uids]
                    arrivals.update_instances(db, moved, scan_id=scan_id)
                jobs.enqueue(db, Stage.ANALYSE, scan_id)

    def _explain(self, db: Connection, lease: Lease, refusal: Refusal) -> None:
        """A damaged copy of a scan that has its report does not take that report away."""
        earlier = records.latest_analysis(db, lease.scan_id)
        if lease.stage is Stage.ANALYSE and (not earlier or earlier.analysis.failure):
            files = arrivals.scan_files(db, lease.scan_id)
            if analysis := failed_analysis(self._ledger.paths(files), refusal):
                self._record(db, lease, records.StoredAnalysis(analysis, files))

    def _record(self, db: Connection, lease: Lease, stored: records.StoredAnalysis) -> bool:
        scan = stored.analysis.scan
        scan.issuer = arrivals.scan_issuer(db, lease.scan_id) or scan.issuer
        return record_analysis(db, lease, self._ledger.people.of_scan(db, lease.scan_id), stored)

    def _shadow(self, lease: Lease) -> None:
        with self._ledger.transaction() as db:
            stored = records.latest_analysis(db, lease.scan_id)
        candidate, compared = self.models.lineup().shadow, None
        if candidate and stored:
            if not all(map(self._ledger.files.is_whole, stored.source_files)):
                raise PixelsDeleted("Retention has deleted its pixels.")
            volume = read_volume(self._ledger.paths(stored.source_files))
            active = self.models.imaging()
            is_current = dict(stored.analysis.model_versions) == active.labels
            current = stored.analysis if is_current else analyse(volume, active)[0]
            try:
                tried = analyse(volume, self.models.imaging(candidate))[0]
            except ScanRejected as rejection:  # that is a difference too
                tried = Analysis(failure=str(rejection))
            compared = candidate.label, lease.scan_id, current, tried
        with self._ledger.transaction() as db:
            jobs.end(db, lease)
            if compared:
                summaries.put_shadow(db, *compared)
