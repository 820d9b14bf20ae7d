"""Feeds an archive to the workers, a few scans at a time and behind the clinic's."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

import structlog
from pydicom.uid import VisualAcuityMeasurementsStorage
from sqlalchemy import Connection

from maculink.dicom.archive import RetrievalFailed, Study, open_archive
from maculink.dicom.instances import Instance
from maculink.ledger import finds, jobs
from maculink.ledger.arrivals import Purpose
from maculink.ledger.finds import Find, Outcome
from maculink.ledger.jobs import Condition, Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline.files import Skipped, look_at, walk
from maculink.pipeline.ingest import Intake
from maculink.pipeline.retrieval import retrieve
from maculink.runtime.settings import Settings

POLL_S = 0.2
STALLED_S = 60.0
MAX_FAULTS_IN_A_ROW = 20
RESERVES_LEFT_FREE = 2  # so a backfill stops well before the clinic's scans are refused

log = structlog.get_logger()


class Throttle:
    """Waits until the workers have room, and the rate allows another scan."""

    def __init__(self, ledger: Ledger, ahead: int, per_hour: float | None) -> None:
        self._ledger, self._ahead = ledger, ahead
        self._pause_s, self._next_at = 3600 / per_hour if per_hour else 0, 0.0

    def wait(self) -> None:
        # A scan in parts keeps no worker busy until its quiet is over.
        ours = jobs.where(stage=Stage.ANALYSE, priority=Purpose.BACKFILL)
        self._wait_for_fewer_than(self._ahead, lambda db: ours & ~jobs.awaits_its_start(db))
        time.sleep(max(self._next_at - time.monotonic(), 0))
        self._next_at = time.monotonic() + self._pause_s

    def wait_for_the_rest(self) -> None:
        ours = jobs.where(stage=[Stage.ANALYSE, Stage.SUMMARISE], priority=Purpose.BACKFILL)
        self._wait_for_fewer_than(1, lambda _: ours)

    def _wait_for_fewer_than(self, count: int, wanted: Callable[[Connection], Condition]) -> None:
        complain_at = time.monotonic() + STALLED_S
        while True:
            with self._ledger.transaction() as db:
                if (waiting := jobs.count_open(db, wanted(db))) < count:
                    return
            if time.monotonic() > complain_at:
                log.warning("still waiting: is `maculink serve` running?", jobs=waiting)
                complain_at += STALLED_S
            time.sleep(POLL_S)


class FolderFeed:
    def __init__(
        self,
        intake: Intake,
        *,
        link: bool,
        issuer: str = "",
        before_scan: Callable[[], None] = lambda: None,
    ) -> None:
        self._intake, self._ledger = intake, intake.ledger
        self._link, self._issuer, self._before_scan = link, issuer, before_scan
        self._last_group = ""

    def take_all(
        self,
        paths: Sequence[Path],
        but: Collection[Path],
        count_to: Callable[[int], Callable[[], None]],
    ) -> None:
        advance = count_to(sum(1 for _ in walk(paths, but)))
        for path in walk(paths, but):
            self.take(path)
            advance()

    def take(self, path: Path) -> bool:
        """False if an earlier run has dealt with it."""
        path = path.absolute()
        with self._ledger.transaction() as db:
            if finds.is_known(db, path):
                return False
            finds.forget(db, path)
        stamp = finds.stamp(path)
        with tempfile.TemporaryDirectory() as scratch:
            parts = [
                _unused(each) if isinstance(each, Skipped) else self._take(path, *each)
                for each in look_at(path, Path(scratch), issuer=self._issuer)
            ]
        with self._ledger.transaction() as db:
            finds.record(db, path, stamp, parts)
        return True

    def _take(self, source: Path, path: Path, instance: Instance) -> Find:
        is_scan = instance.is_tomography or instance.is_vendor_private
        if not (
            is_scan or instance.rejects or instance.sop_class_uid == VisualAcuityMeasurementsStorage
        ):
            return _unused(Skipped.other_class(source))
        # Not between the parts of one scan, which would be analysed before it is whole.
        if is_scan and (not instance.may_be_a_part or instance.group != self._last_group):
            self._before_scan()
        self._last_group, store = instance.group, self._ledger.files
        if self._link and path == source:
            file = store.link(path)
        else:
            self._intake.require_room(RESERVES_LEFT_FREE)
            with tempfile.NamedTemporaryFile(dir=store.incoming, delete=False) as staged:
                file = store.move_in(Path(shutil.copyfile(path, staged.name)))
        with self._ledger.transaction() as db:
            is_copy = finds.is_taken(db, file)
        _, scan_id = self._intake.record(instance, file, Purpose.BACKFILL)
        if is_copy:
            return _unused(Skipped.copy(source))._replace(scan_id=scan_id)
        return Find(file=file, scan_id=scan_id)


def studies_between(settings: Settings, first: date, last: date) -> Iterator[Study]:
    """Day by day, since a PACS may cut a long answer short without saying so."""
    with open_archive(settings) as archive:
        for days in range((last - first).days + 1):
            yield from archive.studies_on(first + timedelta(days))


def take_studies(
    intake: Intake,
    settings: Settings,
    studies: Iterable[Study],
    throttle: Throttle,
    advance: Callable[[], None],
) -> int:
    """Returns how many the PACS could not send. Raises if it seems to send none."""

    def before_each() -> None:
        intake.require_room(RESERVES_LEFT_FREE)
        throttle.wait()

    faults = in_a_row = 0
    for study in studies:
        try:
            retrieve(intake.ledger, settings, study, Purpose.BACKFILL, before_each)
            in_a_row = 0
        except RetrievalFailed as error:
            log.warning("study not retrieved", cause=str(error))
            faults, in_a_row = faults + 1, in_a_row + 1
            if in_a_row >= MAX_FAULTS_IN_A_ROW:
                raise
        advance()
    return faults


def _unused(skipped: Skipped) -> Find:
    return Find(Outcome.UNREADABLE if skipped.is_failure else Outcome.SKIPPED, skipped.code)
