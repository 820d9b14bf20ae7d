"""`maculink demo`."""

import contextlib
import json
import signal
import sys
import tempfile
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maculink.cli.options import start
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.demo.pacs import StandInPacs
    from maculink.demo.server import Server


def demo(
    scans: Annotated[
        list[Path] | None,
        typer.Argument(help="DICOM files or folders. Without any, a generated patient."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The stand-in PACS's folder.")] = Path("maculink-demo"),
    stay: Annotated[
        bool | None, typer.Option(help="Keep the dashboard up. By default, only in a terminal.")
    ] = None,
) -> None:
    """Start everything and a stand-in PACS, push scans, and show the reports and the dashboard."""
    from maculink.demo.pacs import StandInPacs
    from maculink.demo.server import Server

    start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the services stop too
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(StandInPacs(out)) as pacs:
        paths = _scan_files(scans, Path(scratch)) if scans else []
        print("Starting the services.", flush=True)
        with Server(Path(scratch), pacs=pacs.address, quiet_s=2) as server:
            on_triton = "triton" in json.loads(server.get("/readyz")[1])
            where = "on Triton" if on_triton else "in-process: see `maculink triton install`"
            print(f"The models run {where}.", flush=True)
            for path in paths or _generated_patient(server, Path(scratch)):
                server.push(path)
            server.wait_until_idle()
            newest = _show_reports(server, pacs, only_newest=not scans)
            if stay or (stay is None and sys.stdout.isatty()):
                _stay(server, newest)


def demo_archive(
    folder: Annotated[Path, typer.Argument(help="For its scans/ and visits.csv.")],
    patients: Annotated[int, typer.Option(min=1, max=10_000)] = 10,
) -> None:
    """Write a generated archive, on which to try `backfill`, `screen` and `outcomes`."""
    from maculink.demo.archive import write_archive

    write_archive(folder, patients)
    print(f"Wrote two visits each of {patients} generated patients to {folder}.")


def _scan_files(scans: list[Path], scratch: Path) -> list[Path]:
    from maculink.pipeline.folders import find_scans

    found = find_scans(scans, scratch)
    for skipped in found.skipped:
        print(f"Skipped {skipped.path}: {skipped.reason}")
    if not found.scans:
        raise MaculinkError("No OCT volume was found.")
    return [path for files in found.scans for path in files]


def _generated_patient(server: "Server", folder: Path) -> Iterable[Path]:
    from maculink.demo import patient

    print("No scan was given, so this is a generated patient, with a year of visits.", flush=True)
    server.import_record(patient.write_record(folder / "record.csv"))
    return patient.write_scans(folder)


def _show_reports(server: "Server", pacs: "StandInPacs", *, only_newest: bool) -> int:
    """Returns the newest scan's number."""
    from maculink.cli.display import show_report
    from maculink.ledger import jobs, records
    from maculink.pipeline.whereabouts import STOPPED_STATES

    with server.ledger().transaction() as db:
        all_jobs = jobs.found(db, jobs.where())
        numbers = sorted({job.scan_id for job in all_jobs})
        reports = [records.latest_report(db, n) for n in (numbers[-1:] if only_newest else numbers)]
    for stored in filter(None, reports):
        show_report(stored.report, f"The stand-in PACS stored it as {pacs.path(stored.report.uid)}")
    if failures := [job.detail for job in all_jobs if job.state in STOPPED_STATES]:
        raise MaculinkError("A scan could not be analysed. " + " ".join(failures))
    return int(numbers[-1])


def _stay(server: "Server", scan_id: int) -> None:
    link = f"http://127.0.0.1:{server.web_port}/sign-in?then=/scans/{scan_id}#token={server.token}"
    print(f"\nThe dashboard is at {link}\nPress Ctrl-C to stop.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        if sys.stdout.isatty():
            webbrowser.open(link)
        server.process.wait()
