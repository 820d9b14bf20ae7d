"""A backfill with clinic scans among it, and each command on a ledger of two sizes.

    python -m benchmarks.archive

It writes its tables into docs/speed.md.
"""

import argparse
import os
import re
import tempfile
import time
from contextlib import chdir, closing
from datetime import date, timedelta
from pathlib import Path

import httpx2
import numpy as np
import psutil
from sqlalchemy import insert, select

from benchmarks import wire
from benchmarks.tables import median_s, processes_of, publish, timed
from maculink.demo.archive import write_archive
from maculink.demo.pacs import StandInPacs
from maculink.demo.server import COMMAND, Server
from maculink.dicom.sender import send
from maculink.ledger import tables
from maculink.runtime.peers import Destination
from maculink.runtime.settings import Settings
from maculink.runtime.table import write_table
from tests.support.peers import wait_for
from tests.support.scans import real_opt

VOLUMES, CLINIC_EVERY_S = 400, 10
SCANS_EACH, FIRST_NUMBER = 4, 1000


def backfill(folder):
    scan = real_opt("amd2")
    (folder / "archive").mkdir()
    wire.copies(scan, folder / "archive", VOLUMES)
    clinic, waits_s, sizes_mb = wire.copies(scan, folder, 60, "clinic"), [], []
    with closing(StandInPacs(folder / "pacs")) as pacs, Server(folder, pacs=pacs.address) as server:
        os.sync()
        began, command = time.perf_counter(), [*COMMAND, "backfill", folder / "archive"]
        with psutil.Popen(command, env=server.environment) as feeder:
            while clinic:
                try:
                    assert feeder.wait(CLINIC_EVERY_S) == 0
                    break
                except psutil.TimeoutExpired:
                    running = [feeder, *(process for _, process in processes_of(server))]
                    sizes_mb.append(sum(p.memory_full_info().pss for p in running) / 1e6)
                    waits_s.append(wire.last_byte_to_stored_s(server, pacs, clinic.pop()))
        hourly = 3600 * VOLUMES / (time.perf_counter() - began)
        assert len(list((folder / "pacs").iterdir())) == 2 * len(waits_s), "it sends nothing"
    thirds = " → ".join(f"{np.median(part):,.0f}" for part in np.array_split(sizes_mb, 3))
    rows = [
        (f"Volumes an hour, of {VOLUMES} real ones of 49 lines", f"{hourly:,.0f}", "5,000"),
        (
            f"Seconds to a clinic scan's report meanwhile: median and slowest of {len(waits_s)}",
            f"{np.median(waits_s):.1f} and {max(waits_s):.1f}",
            4,
        ),
        ("MB of all processes together, in each third of the run", thirds, "flat"),
    ]
    publish("backfill", ["Backfill from a folder", "Measured", "Target"], rows)


def enlarge(server, folder, first, count):
    """With copies of four real analyses' rows. Each patient has two visits of both eyes.

    Only those that a screening's page can show have their maps, which for all would take 8 GB.
    """
    with closing(server.ledger()) as ledger, ledger.transaction() as db:
        scans, summaries, analyses, instances, jobs = (
            db.execute(select(table).limit(SCANS_EACH)).mappings().all()
            for table in (
                tables.scans,
                tables.summaries,
                tables.analyses,
                tables.instances,
                tables.jobs,
            )
        )
        numbers = range(FIRST_NUMBER + 2 * first, FIRST_NUMBER + first + count)  # past the clinic's
        people = numbers[::SCANS_EACH]
        today = date.today()
        rows = {
            tables.patients: [{"id": n, "identifier": f"P{n}", "issuer": ""} for n in people],
            tables.scans: [
                {**scans[0], "id": n, "key": str(n), "patient_id": n - n % 4, "accession": f"A{n}"}
                | {
                    "eye": "RL"[n // 2 % 2],
                    "day": today - timedelta((395, 30)[n % 2]),
                    "purpose": 0,
                }
                for n in numbers
            ],
            tables.summaries: [{**summaries[n % 4], "scan_id": n} for n in numbers],
            tables.analyses: [
                {**analyses[n % 4], "id": n, "scan_id": n}
                for n in numbers
                if n < FIRST_NUMBER + 1000
            ],
            tables.instances: [
                {**instances[0], "id": n, "scan_id": n, "file": f"{n:064}"} for n in numbers
            ],
            tables.jobs: [
                {**jobs[0], "id": 3 * n + k, "stage": stage, "scan_id": n, "subject_id": n}
                for n in numbers
                for k, stage in enumerate(("analyse", "report", "deliver"))
            ],
        }
        for table, values in rows.items():
            if values:
                db.execute(insert(table), values)
    visits = (
        (f"P{n}", eye, today - timedelta(days), 40 + n % 41)
        for n in people
        for eye in "RL"
        for days in (395, 30)
    )
    write_table(folder / "visits.csv", ("patient_id", "eye", "date", "va_letters"), visits)
    server.import_record(folder / "visits.csv")


def commands(folder):
    write_archive(folder / "archive", patients=2)
    with closing(StandInPacs(folder / "pacs")) as pacs, Server(folder, pacs=pacs.address) as server:
        server.run("backfill", folder / "archive/scans").check_returncode()
        headers = {"Authorization": f"Bearer {server.token}"}
        web = httpx2.Client(
            base_url=f"http://127.0.0.1:{server.web_port}",
            headers=headers,
            trust_env=False,
            timeout=60,
        )
        scan, seconds, sizes = real_opt("amd2"), {}, (10_000, 100_000)
        for first, count in zip((0, *sizes), sizes, strict=False):
            enlarge(server, folder, first, count)
            for line in (
                "screen --out shortlist",
                "screen --out shortlist --criteria likely-to-convert --pseudonymise",
                "outcomes --out outcomes",
                "jobs A2000",
                "jobs --failed",
                f"jobs --withdraw {first + count}",
                f"erase P{first + count - 400} --yes",
                "sending status",
                "models list",
                "check",
            ):
                with chdir(folder):
                    spent_s = timed(lambda line=line: server.run(*line.split()).check_returncode())
                seconds.setdefault(f"`maculink {re.sub(r' [AP]?[0-9]+', ' N', line)}`", []).append(
                    spent_s
                )
            for path in ("/metrics", "/jobs", "/jobs?find=A2000", "/jobs?attention=true"):
                spent_s = median_s(lambda path=path: web.get(path).raise_for_status(), 5)
                seconds.setdefault(f"`GET {path}`", []).append(spent_s)
            clinic = wire.copies(scan, folder, 5, f"of {count} ")
            waits_s = [wire.last_byte_to_stored_s(server, pacs, path) for path in clinic]
            seconds.setdefault("A clinic scan's report, by C-STORE", []).append(np.median(waits_s))
            seconds.setdefault("A clinic scan's report, by STOW-RS", []).append(
                np.median(
                    [
                        by_stow_s(server, pacs, path)
                        for path in wire.copies(scan, folder, 5, f"web {count} ")
                    ]
                )
            )
    rows = [
        (name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")
        for name, (small, large) in seconds.items()
    ]
    publish("commands", ["Seconds, with so many analyses", "10,000", "100,000", "Ratio"], rows)


def by_stow_s(server, pacs, path):
    destination = Destination(name="us", url=f"http://127.0.0.1:{server.web_port}/dicom-web")
    pacs.forget()
    return timed(
        lambda: (send([path], destination, Settings()), wait_for(lambda: len(pacs.received) >= 2))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["backfill", "commands"])
    only = parser.parse_args().only
    for part in (backfill, commands):
        if only in {None, part.__name__}:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
