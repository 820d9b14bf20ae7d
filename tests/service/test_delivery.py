"""Destinations, going live, the archive's earlier scans, `check` and backups."""

import json
import socket
import threading
import time
from contextlib import closing
from datetime import date, timedelta
from functools import partial

import pytest
from pydicom import dcmread

from maculink.demo.pacs import StandInPacs
from maculink.demo.server import Server
from maculink.dicom.archive import Study
from maculink.ledger import deletion, tables
from maculink.ledger.backup import back_up, restore
from maculink.pipeline import sending
from maculink.pipeline.checks import check_everything
from maculink.pipeline.ingest import Receipt
from maculink.pipeline.retention import expire_pixels
from maculink.pipeline.retrieval import chosen
from maculink.report.messages_pb2 import Report
from maculink.runtime.digests import file_digest
from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from tests.support import peers
from tests.support.clinic import OPERATOR, Clinic, modalities
from tests.support.peers import maculink, wait_for
from tests.support.scans import atrophic, renewed, saved

REPORT = ["DOC", "SR"]


def test_a_destination_that_is_down_keeps_its_own_reports_waiting(
    open_clinic, pacs, scan, tmp_path
):
    port = free_port()
    second = {"name": "viewer", "dicom": f"DEMO_PACS@127.0.0.1:{port}", "documents": ["capture"]}
    clinic = open_clinic(destinations=[second])
    number = clinic.take(scan)
    assert (modalities(pacs), clinic.jobs(number)["viewer"]) == (
        REPORT,
        ("queued", "destination_away"),
    )
    with closing(StandInPacs(tmp_path / "viewer", port)) as viewer:
        clinic.work()
    assert (modalities(pacs), modalities(viewer)) == ([], ["OT"])


def test_silent_mode_sends_only_what_is_released_and_nothing_from_before(open_clinic, pacs, scan):
    clinic = open_clinic(silent=True)

    def on(scanner):
        return clinic.take(renewed(scan, ManufacturerModelName="OCT", DeviceSerialNumber=scanner))

    before = on("1")
    status = maculink("sending", "status", "--json", "--data-dir", clinic.settings.data_dir)
    assert json.loads(status.stdout)["scanners"] == [
        {"scanner": "OCT 1", "scans": 1, "released": False}
    ]
    maculink("sending", "release", "OCT 1", "--data-dir", clinic.settings.data_dir, check=True)
    on("2")
    assert (modalities(pacs), clinic.jobs(before)["pacs"]) == ([], ("skipped", "silent"))
    on("1")
    assert modalities(pacs) == REPORT
    clinic.operate("release", before)
    assert modalities(pacs) == REPORT


def test_the_switch_stops_sending_and_loses_nothing(clinic, pacs, scan):
    for stopped, sent in ((True, []), (False, REPORT)):
        with clinic.ledger.transaction() as db:
            sending.set_stopped(db, OPERATOR, stopped=stopped)
        clinic.take(scan)
        assert modalities(pacs) == sent


def test_an_old_study_counts_in_trends_and_gets_no_report_until_it_is_asked_for(open_clinic, pacs):
    clinic, today = open_clinic(old_study_days=30), date.today()
    old = clinic.take(atrophic(2.5, f"{today - timedelta(365):%Y%m%d}", "7"))
    assert modalities(pacs) == []
    new = clinic.take(atrophic(4, f"{today:%Y%m%d}", "7"))
    assert clinic.report(new).measurements["ga_growth"].value == pytest.approx(1.5, abs=0.25)
    pacs.forget()
    clinic.operate("release", old)
    assert modalities(pacs) == REPORT


def test_the_report_waits_for_earlier_scans_only_so_long(open_clinic, pacs, scan):
    clinic = open_clinic(archive="PACS@127.0.0.1:1", prior_wait_s=600)
    number = clinic.take(scan)  # nobody takes the job of fetching
    assert clinic.jobs(number)["report"] == ("queued", "awaits_priors")
    with clinic.ledger.transaction() as db:
        db.execute(tables.jobs.update().values(queued_at=tables.jobs.c.queued_at - 601))
    clinic.work()
    assert modalities(pacs) == REPORT


def test_the_earlier_studies_chosen_are_the_newest_and_one_from_a_year_before():
    today = date(2025, 1, 1)
    studies = [Study(today - timedelta(days), str(days)) for days in (700, 350, 90, 60, 30)]
    assert [study.uid for study in chosen(studies, today, 3)] == ["30", "350", "60"]


def test_with_orthanc_priors_are_fetched_reports_go_by_stow_and_a_backfill_sends_nothing(tmp_path):
    port, earlier = free_port(), atrophic(2.5, "20230301", "7")
    namesake = renewed(atrophic(9, "20230302", "7"), PatientBirthDate="19010101")
    unrelated = [atrophic(1, "20230228", "70"), atrophic(5, "20250101", "7"), namesake]
    current = renewed(atrophic(4, "20240301", "7"), PatientBirthDate="19500101")
    listener_port, pacs = free_port(), f"PACS@127.0.0.1:{port}"
    with (
        peers.orthanc(tmp_path / "orthanc", port, listener_port, routes=False) as orthanc,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        for each in (earlier, *unrelated):
            orthanc.post(
                "/instances", content=saved(each, tmp_path).read_bytes()
            ).raise_for_status()
        destinations = [
            {"name": "frozen", "url": f"http://127.0.0.1:{silent.getsockname()[1]}"},
            {"name": "web", "url": f"{orthanc.base_url}/dicom-web"},
        ]
        settings = {"port": listener_port, "archive": pacs, "destinations": destinations}

        def stored_reports():
            query = {"Level": "Instance", "Query": {"Modality": "SR\\DOC"}}
            return len(orthanc.post("/tools/find", json=query).json())

        with Server(tmp_path, triton_dir=tmp_path / "none", **settings) as server:
            server.push(saved(current, tmp_path))
            wait_for(lambda: stored_reports() == 2, seconds=25)  # a call to the other takes 30
            silent.close()
            with closing(server.ledger()) as ledger, ledger.transaction() as db:
                days = [str(scan.day) for scan in db.execute(tables.scans.select())]
                (report,) = db.execute(tables.reports.select())
            assert days == ["2024-03-01", "2023-03-01"]
            assert Report.FromString(report.message).measurements["ga_growth"].value > 1

            for _ in range(2):
                backfill = server.run("backfill", "--from", "2023-02-27", "--to", "2023-03-01")
                assert backfill.returncode == 0, backfill.stderr
            metrics = server.get("/metrics")[1]
            assert 'maculink_instances_received_total{outcome="scan"} 3.0' in metrics
            assert 'maculink_instances_received_total{outcome="repeat"} 0.0' in metrics
            assert stored_reports() == 2

        checked = {
            c.name: c.ok
            for c in check_everything(Settings(data_dir=server.data_dir, pacs=pacs, **settings))
        }
    assert [name for name, ok in checked.items() if not ok] == ["destination frozen"]
    assert checked.keys() >= {"destination pacs", "destination web", "archive", "models"}


def test_check_names_each_fault_and_its_remedy(tmp_path):
    nobody = f"127.0.0.1:{free_port()}"
    (config := tmp_path / "site.toml").write_text(
        f'database_url = "postgresql://me:secret@{nobody}/db"\nbroker_url = "redis://:secret@{nobody}"\n'
        f'pacs = "PACS@{nobody}"\nmin_free_gb = 1e9\n'
    )
    result = maculink("check", "--config", config, "--data-dir", tmp_path / "data", "--json")
    failed = {each["name"]: each for each in json.loads(result.stdout) if not each["ok"]}
    assert (result.returncode, list(failed)) == (
        1,
        ["disk", "database", "broker", "destination pacs"],
    )
    assert all(each["found"] and each["remedy"] for each in failed.values())
    assert "secret" not in result.stdout + result.stderr


def test_a_full_disk_is_refused_before_anything_is_kept(open_clinic, scan):
    clinic = open_clinic(min_free_gb=1e9)
    path = saved(scan, clinic.ledger.files.incoming)
    assert clinic.intake.receive(path, None, "") == (Receipt.REFUSED, None)
    assert list(clinic.ledger.files.names()) == []


def test_a_backup_taken_under_load_restores_whole_on_the_other_database(
    either_clinic, request, pacs, scan, tmp_path, models, forecaster
):
    clinic, stopping, folder = either_clinic, threading.Event(), tmp_path / "backup"
    first = clinic.take(scan)
    take_backup = partial(back_up, clinic.ledger, clinic.settings, folder)
    take_backup()

    def load():
        while not stopping.is_set():
            clinic.receive(renewed(scan, PatientID=str(time.time())))
            clinic.take(renewed(scan))
            expire_pixels(clinic.ledger, keep_days=0)

    (loader := threading.Thread(target=load)).start()
    try:
        wait_for(lambda: clinic.report(3))
        counts = [take_backup() for _ in range(2)]
    finally:
        stopping.set()
        loader.join()
    assert [missing for _, missing in counts] == [0, 0]

    url = "" if clinic.settings.database_url else request.getfixturevalue("postgresql_url")
    settings = {"database_url": url, "pacs": pacs.address}
    assert restore(folder, Settings(data_dir=tmp_path / "new", **settings)) == counts[-1]
    with closing(Clinic(tmp_path / "new", models, forecaster, **settings)) as restored:
        restored.take(renewed(scan))
        with restored.ledger.transaction() as db:
            numbers = [row.id for row in db.execute(tables.scans.select())]
            paths = restored.ledger.paths(deletion.stored_files(db))
        assert restored.report(first) == clinic.report(first)
        assert all(restored.jobs(number)["pacs"] == ("done", "") for number in numbers)
        assert all(dcmread(p) if p.suffix == ".header" else file_digest(p) == p.stem for p in paths)
        with pytest.raises(MaculinkError, match="not empty"):
            restore(folder, restored.settings)
    assert restored.settings.token_file.read_text() == clinic.settings.token_file.read_text()
