"""The services' own jobs, run in this process on a ledger that holds only one folder's scans."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

from maculink.ledger import charts, deletion, finds, jobs, summaries
from maculink.ledger.jobs import Stage, State
from maculink.ledger.ledger import SQLITE_FILE, Ledger
from maculink.pipeline.analyst import Analyst
from maculink.pipeline.backfill import FolderFeed
from maculink.pipeline.courses import summarise
from maculink.pipeline.ingest import SOURCE, Intake
from maculink.pipeline.installation import prepare
from maculink.pipeline.leases import MAX_TRIES, JobTaker
from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings

OWN_MARK = "screening.lock"
Phase = Callable[[str, int], Callable[[], None]]  # from a title and a total, to counting one


@contextlib.contextmanager
def own_ledger(settings: Settings) -> Iterator[Ledger]:
    """Never a server's, whose scans would be taken for those of a folder that has changed."""
    folder = settings.data_dir
    if (folder / SQLITE_FILE).exists() and not (folder / OWN_MARK).exists():
        raise MaculinkError(f"{folder} is a server's data folder. Choose another --work.")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / OWN_MARK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MaculinkError(f"Another run is using {folder}.") from None
        prepare(settings)
        with contextlib.closing(Ledger(settings)) as ledger:
            yield ledger


def forget_imports(ledger: Ledger) -> None:
    """Or a row that the user has since corrected would still decide a verdict."""
    with ledger.transaction() as db:
        charts.remove_all_but(db, SOURCE)


def analyse_folders(
    ledger: Ledger,
    settings: Settings,
    paths: Sequence[Path],
    but: Collection[Path],
    issuer: str,
    phase: Phase,
) -> None:
    """What an earlier run finished is not done again. The files stay where they are."""
    _forget_what_is_gone(ledger, paths)
    feed = FolderFeed(Intake(ledger, settings), link=True, issuer=issuer)
    feed.take_all(paths, but, partial(phase, "Reading files"))
    summariser = JobTaker(ledger, {Stage.SUMMARISE: partial(summarise, ledger)})
    _drain(
        ledger, Stage.ANALYSE, Analyst(ledger, settings).take_next, settings.worker_processes, phase
    )
    _drain(ledger, Stage.SUMMARISE, summariser.take_next, 1, phase)


def _forget_what_is_gone(ledger: Ledger, paths: Sequence[Path]) -> None:
    roots = [path.absolute() for path in paths]
    with ledger.transaction() as db:
        files, patients = set[str](), set[int]()
        for find in finds.everything(db):
            path = Path(os.fsdecode(find.path))
            if find.stamp != finds.stamp(path) or not any(map(path.is_relative_to, roots)):
                finds.forget(db, path)
                if find.file and (scan_id := find.current_scan_id):
                    patients |= ledger.people.of_scan(db, scan_id)
                    files |= deletion.erase_scan(db, scan_id)
        if files:
            for scan in summaries.outline(db):  # any may have leaned on one of them
                if scan.patient_id in patients:
                    jobs.enqueue(db, Stage.SUMMARISE, scan.id)
            jobs.requeue(db, jobs.where(stage=Stage.ANALYSE, state=State.HELD))
            for file in files - deletion.stored_files(db):
                ledger.files.delete(file)


def _drain(
    ledger: Ledger, stage: Stage, take_next: Callable[..., object], threads: int, phase: Phase
) -> None:
    """Several threads keep the cores busy while one scan is being read or measured."""
    stopping = Event()

    def work(advance: Callable[[], None]) -> None:
        while not stopping.is_set() and take_next(stage=stage):
            advance()

    for _ in range(MAX_TRIES + 2):
        with ledger.transaction() as db:
            jobs.hasten(db)
            if not (left := jobs.count_open(db, jobs.where(stage=stage))):
                return
        with ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(work, [phase(f"Scans to {stage}", left)] * threads))
            finally:
                stopping.set()
        stopping.clear()
    with ledger.transaction() as db:
        for job in jobs.found(db, jobs.where(stage=stage, state=jobs.OPEN_STATES)):
            raise MaculinkError(f"The work cannot go on: {job.detail} Run it again to resume.")
