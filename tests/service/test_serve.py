"""The whole chain, as separate processes on a real Triton."""

import json
import socket
from contextlib import closing

import psutil
import pytest
from pydicom import dcmread, uid

from maculink.demo.eyes import GeneratedEye
from maculink.demo.opt import generated_opt
from maculink.demo.pacs import StandInPacs
from maculink.demo.server import Server
from maculink.dicom.network import DestinationAway
from maculink.ledger import tables
from maculink.report.messages_pb2 import Analysis, Report
from maculink.retina.raster import Eye
from maculink.runtime.supervisor import free_port
from tests.support import peers
from tests.support.peers import maculink, need_triton, program, run
from tests.support.scans import (
    REAL_VOLUMES,
    SPOILT,
    atrophic,
    frames,
    real_opt,
    renewed,
    saved,
    sr_items,
    sr_numbers,
)


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    need_triton()
    folder = tmp_path_factory.mktemp("serve")
    with (
        closing(StandInPacs(folder / "pacs")) as pacs,
        Server(folder, pacs=pacs.address, quiet_s=1) as server,
    ):
        yield server, pacs


@pytest.fixture
def server(_running):
    return _running[0]


@pytest.fixture
def exchange(_running, tmp_path):
    """Push instances, and return the reports that they bring about."""
    server, pacs = _running

    def push(*instances):
        pacs.forget()
        for instance in instances:
            server.push(saved(instance, tmp_path))
        server.wait_until_idle()
        return list(pacs.reports)

    return push


def listed_jobs(server, *options):
    return json.loads(maculink("jobs", "--data-dir", server.data_dir, "--json", *options).stdout)


def test_triton_gives_the_numbers_that_analyze_gives(exchange, scan, tmp_path):
    (served,) = exchange(scan)
    maculink("analyze", saved(scan, tmp_path), "--out", tmp_path / "out", check=True)
    (local,) = (tmp_path / "out").glob("*.sr.dcm")
    assert sr_numbers(served) == sr_numbers(local) != {}
    assert dcmread(served).StudyInstanceUID == scan.StudyInstanceUID


def test_dcmtk_can_echo_and_store(server, scan, tmp_path):
    address = ["127.0.0.1", server.port]
    assert run(program("echoscu"), "-aec", "MACULINK", *address).returncode == 0
    assert run(program("echoscu"), "-aec", "SOMEONE_ELSE", *address).returncode != 0
    path = saved(renewed(scan, AccessionNumber="DCMTK"), tmp_path)
    run(program("storescu"), "-R", "-aec", "MACULINK", *address, path, check=True)
    server.wait_until_idle()
    assert [job["state"] for job in listed_jobs(server) if job["accession"] == "DCMTK"] == [
        "done"
    ] * 3


def test_companions_repeats_and_our_own_report_start_nothing(exchange, scan):
    (report,) = exchange(scan)
    classes = (uid.OphthalmicPhotography8BitImageStorage, uid.EncapsulatedPDFStorage)
    companions = [renewed(scan, SOPClassUID=sop_class) for sop_class in classes]
    assert exchange(*companions, dcmread(report), scan) == []
    scan.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    assert exchange(scan) == []


def test_a_late_instance_supersedes_the_first_report(exchange, scan):
    (first,) = exchange(frames(scan, range(20)))
    (second,) = exchange(frames(scan, range(20, 25)))
    (series,) = dcmread(second).PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == dcmread(first).SOPInstanceUID
    assert sr_numbers(second).keys() > sr_numbers(first).keys()


def test_an_earlier_scan_that_comes_late_brings_growth_to_the_later_report(exchange, tmp_path):
    later = atrophic(4, "20240301", "late")
    (first,) = exchange(later)
    assert "GA-GROWTH" not in sr_numbers(first)
    reports = {
        dcmread(path).StudyDate: path for path in exchange(atrophic(2.5, "20230301", "late"))
    }
    assert "GA-GROWTH" not in sr_numbers(reports["20230301"])
    assert sr_numbers(reports["20240301"])["GA-GROWTH"] == pytest.approx(1.5, abs=0.25)
    assert "PredecessorDocumentsSequence" in dcmread(reports["20240301"])
    peers.assert_valid_sr(reports["20240301"], saved(later, tmp_path))
    peers.assert_follows_tid_1500(reports["20240301"])
    days = [dcmread(path).StudyDate for path in exchange(atrophic(1, "20200301", "late"))]
    assert sorted(days) == ["20200301", "20230301"], "the last report has a nearer baseline"


def test_the_other_eye_reissues_a_report_only_if_it_has_atrophy(exchange, scan):
    exchange(renewed(scan, StudyDate="20240301", PatientID="pair"))
    healthy = generated_opt(GeneratedEye(), Eye.LEFT, shape=(25, 384, 256))
    assert len(exchange(renewed(healthy, StudyDate="20240101", PatientID="pair"))) == 1
    reports = exchange(atrophic(2, "20240301", "pair", Eye.LEFT))
    states = [sr_items(path)["FELLOW-ATROPHY"].ConceptCodeSequence[0].CodeValue for path in reports]
    assert sorted(states) == ["FOUND", "NOT-ASSESSED"]


def test_after_an_upgrade_earlier_scans_are_measured_again_and_keep_their_reports(server, exchange):
    exchange(atrophic(2.5, "20230301", "upgraded"))
    with server.ledger().transaction() as db:  # as if an older model had made the last of each
        for table, kind in ((tables.analyses, Analysis), (tables.reports, Report)):
            row = db.execute(table.select().order_by(table.c.id.desc())).first()
            message = kind.FromString(row.message)
            analysis = getattr(message, "analysis", message)
            analysis.fingerprint = analysis.model_versions["biomarkers"] = "older"
            changed = table.update().where(table.c.id == row.id)
            db.execute(changed.values(message=message.SerializeToString()))
    reports = exchange(atrophic(4, "20240301", "upgraded"))
    assert [dcmread(path).StudyDate for path in reports] == ["20240301"] * 2
    assert ["GA-GROWTH" in sr_numbers(path) for path in reports] == [False, True]


def test_each_spoilt_scan_gets_a_recorded_reason_and_the_next_scan_runs(server, exchange, scan):
    spoilt = [
        renewed(scan, AccessionNumber=f"spoilt {n}", PatientID="MARKED") for n in range(len(SPOILT))
    ]
    for instance, (spoil, _) in zip(spoilt, SPOILT.values(), strict=True):
        spoil(instance)

    reports = {dcmread(path).AccessionNumber: path for path in exchange(*spoilt, scan)}

    assert sr_numbers(reports.pop(scan.AccessionNumber))
    macular = [n for n, (_, why) in enumerate(SPOILT.values()) if why != "not_a_macular_volume"]
    assert reports.keys() == {f"spoilt {n}" for n in macular}, "each says that it was not analysed"
    assert not any(map(sr_numbers, reports.values()))
    recorded = {job["accession"]: job["reason"] for job in listed_jobs(server, "--failed")}
    assert [recorded[i.AccessionNumber] for i in spoilt] == [
        reason for _, reason in SPOILT.values()
    ]
    metrics = server.get("/metrics")[1]
    assert 'maculink_scans_total{outcome="failed",reason="unknown_eye"} 2.0' in metrics
    assert "MARKED" not in metrics + server.log_path.read_text()


def test_a_truncated_scan_is_reported_once_it_is_sent_again_whole(exchange, scan):
    whole = scan.PixelData
    SPOILT["truncated"][0](scan)
    (failure,) = exchange(scan)
    scan.PixelData = whole
    (report,) = exchange(scan)
    assert not sr_numbers(failure)
    assert sr_numbers(report)
    assert "PredecessorDocumentsSequence" in dcmread(report)


def test_probes_and_metrics_cover_every_service(server, exchange, scan):
    exchange(scan)
    assert server.get("/healthz")[0] == 200
    assert json.loads(server.get("/readyz")[1]) == dict.fromkeys(
        ["listener", "worker", "results", "web", "triton"], True
    )
    samples = [line for line in server.get("/metrics")[1].splitlines() if not line.startswith("#")]
    assert all(sample.startswith("maculink_") for sample in samples)
    assert any(s.startswith("maculink_triton_inference_count{") for s in samples)
    for stage in ("ingest", "analyse", "report", "deliver"):
        assert any(f'maculink_stage_seconds_count{{stage="{stage}"}}' in s for s in samples)


def test_by_default_it_listens_on_loopback_only_and_keeps_files_private(server, exchange, scan):
    exchange(scan)
    processes = psutil.Process(server.process.pid).children(recursive=True)
    hosts = {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    kept = [server.data_dir, *server.data_dir.rglob("*")]
    assert [path for path in kept if path.exists() and path.stat().st_mode & 0o077] == []


def test_an_instance_that_cannot_be_kept_is_not_acknowledged(server, scan, tmp_path):
    with server.ledger().transaction() as db:
        db.exec_driver_sql("ALTER TABLE instances RENAME TO away")
    try:
        with pytest.raises(DestinationAway, match="A700"):
            server.push(saved(scan, tmp_path))
    finally:
        with server.ledger().transaction() as db:
            db.exec_driver_sql("ALTER TABLE away RENAME TO instances")


def test_only_named_senders_are_admitted(tmp_path):
    senders = [
        {"ae_title": "OCT", "address": "127.0.0.1"},
        {"ae_title": "FAR", "address": "127.0.0.9"},
    ]
    server = Server(tmp_path, senders=json.dumps(senders))
    server.start("listener")
    try:
        server.wait_until(lambda: server.get("/readyz")[0] == 200, "become ready")
        assert json.loads(server.get("/readyz")[1]) == {"listener": True, "web": True}
        echo = [program("echoscu"), "-aec", "MACULINK", "127.0.0.1", server.port, "-aet"]
        assert [run(*echo, title).returncode == 0 for title in ("OCT", "FAR", "OTHER")] == [
            True,
            False,
            False,
        ]
    finally:
        server.stop()


def test_a_port_that_is_taken_ends_serve_with_the_cause(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = maculink(
            "serve", "listener", "--data-dir", tmp_path, "--port", port, "--web-port", free_port()
        )
    assert result.returncode == 1
    assert f"Cannot listen for DICOM on port {port}" in result.stderr


def test_orthanc_routes_each_real_volume_and_stores_one_valid_report(tmp_path):
    need_triton()
    sources = {name: saved(real_opt(name), tmp_path) for name in REAL_VOLUMES}
    port = free_port()
    with (
        Server(tmp_path, pacs=f"PACS@127.0.0.1:{port}") as server,
        peers.orthanc(tmp_path / "orthanc", port, server.port) as orthanc,
    ):
        for path in sources.values():
            orthanc.post("/instances", content=path.read_bytes()).raise_for_status()
        # Each report unsettles its study, which then comes back with the report in it.
        came_back = [
            f'maculink_instances_received_total{{outcome="{o}"}} {count}.0'
            for o, count in (("repeat", 5), ("companion", 10))
        ]
        server.wait_until(
            lambda: all(s in server.get("/metrics")[1] for s in came_back), "see them again"
        )
        server.wait_until_idle()
        assert all(study["IsStable"] for study in orthanc.get("/studies?expand").json())
        found = orthanc.post("/tools/find", json={"Level": "Instance", "Query": {"Modality": "SR"}})
        reports = [tmp_path / identifier for identifier in found.json()]
        for path in reports:
            path.write_bytes(orthanc.get(f"/instances/{path.name}/file").content)
        counts = orthanc.get("/statistics").json()
        assert (counts["CountStudies"], counts["CountInstances"]) == (5, 15)

    assert sorted(dcmread(path).PatientID for path in reports) == REAL_VOLUMES
    for path in reports:
        peers.assert_valid_sr(path, sources[name := dcmread(path).PatientID])
        if name == "amd1":  # the template's validator takes half a minute for each
            peers.assert_follows_tid_1500(path)
