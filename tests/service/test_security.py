"""One server with TLS on every port, under strace, and careless or hostile peers."""

import contextlib
import json
import re
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import grpc
import httpx2
import psutil
import pytest
from dicomweb_client import DICOMwebClient
from dicomweb_client.session_utils import add_certs_to_session, create_session
from pydicom import dcmread, uid

from maculink.demo import server as demo_server
from maculink.demo.pacs import StandInPacs
from maculink.demo.server import Server
from maculink.dicom.attributes import item
from maculink.dicom.network import UNCOMPRESSED, VERIFICATION, DestinationAway, associated
from maculink.dicom.sender import c_store
from maculink.pipeline.results_pb2 import IssueReportRequest
from maculink.pipeline.results_pb2_grpc import ResultsStub
from maculink.runtime.channels import results_channel
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from maculink.runtime.tls import client_context
from tests.support import certificates, ehr, peers
from tests.support.peers import need_triton, program, run, wait_for
from tests.support.scans import SPOILT, renewed, saved

EVERY_PORT = ["dicom", "mllp", "http", "grpc"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need_triton()
    folder, ports = tmp_path_factory.mktemp("security"), [free_port() for _ in range(3)]
    tls, (mllp_port, grpc_port, redis_port) = certificates.issue(folder), ports
    own = Settings(results_address=f"127.0.0.1:{grpc_port}", **tls)
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        pacs = stack.enter_context(contextlib.closing(StandInPacs(folder / "pacs")))
        stack.enter_context(peers.redis(redis_port))
        monitor = stack.enter_context(socket.create_connection(("127.0.0.1", redis_port)))
        monitor.sendall(b"MONITOR\r\n")
        for name in ("CI", "OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"):  # each silences
            patch.delenv(name, raising=False)
        # -D leaves the server as our own child.
        trace = [
            program("strace"),
            "-D",
            "-f",
            "--seccomp-bpf",
            "-e",
            "trace=connect",
            "-o",
            str(folder / "trace"),
        ]
        patch.setattr(demo_server, "COMMAND", (*trace, *demo_server.COMMAND))
        server = Server(
            folder,
            pacs=pacs.address,
            mllp_port=mllp_port,
            results_address=own.results_address,
            broker_url=f"redis://127.0.0.1:{redis_port}",
            tls_client_certificates=EVERY_PORT,
            **tls,
        )
        server.start()
        patch.undo()
        stack.callback(server.stop)
        url = f"https://127.0.0.1:{server.web_port}"
        web = stack.enter_context(
            httpx2.Client(base_url=url, verify=client_context(own), trust_env=False, timeout=30)
        )

        def is_ready():
            with contextlib.suppress(httpx2.TransportError):
                return web.get("/readyz").status_code == 200

        server.wait_until(is_ready, "become ready")
        listener = Peer(ae_title="MACULINK", host="127.0.0.1", port=server.port, tls=True)
        yield SimpleNamespace(**locals())


def secured(site, port, context=None):
    plain = socket.create_connection(("127.0.0.1", port), timeout=20)
    return (context or client_context(site.own)).wrap_socket(plain, server_hostname="127.0.0.1")


def answer_to_hl7(connection, message):
    connection.sendall(b"\x0b" + message.encode() + b"\x1c\r")
    return connection.recv(4096)


def can_echo(site):
    with associated(site.listener, site.own, [(VERIFICATION, UNCOMPRESSED)]) as association:
        return association.send_c_echo().Status == 0


def stow(site, *contents, path="/dicom-web/studies", ending=b"--b--\r\n", **headers):
    body = b"".join(
        b"--b\r\nContent-Type: application/dicom\r\n\r\n" + c + b"\r\n" for c in contents
    )
    headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=b'} | headers
    return site.web.post(path, content=body + ending, headers=headers)


def store_by_dcmtk(site, path):
    tls = ["+tls", site.tls["tls_key"], site.tls["tls_certificate"], "+cf", site.tls["tls_ca"]]
    address = ["-aec", "MACULINK", "127.0.0.1", site.server.port]
    run(program("storescu"), "-R", *tls, *address, path, check=True)


def test_dcmtk_stores_over_tls_and_the_report_follows(site, scan, tmp_path):
    store_by_dcmtk(site, saved(scan, tmp_path))
    wait_for(lambda: site.pacs.reports)
    assert "unreachable" not in site.server.log_path.read_text(), "the worker's call got through"


def test_no_port_serves_a_client_without_a_certificate_of_our_authority(site, scan, tmp_path):
    foreign = certificates.issue(tmp_path / "other") | {"tls_ca": site.tls["tls_ca"]}
    for settings in (Settings(tls_ca=site.tls["tls_ca"]), Settings(**foreign)):
        with pytest.raises(DestinationAway):
            c_store([saved(scan, tmp_path)], site.listener, settings)
        for port in (site.mllp_port, site.server.web_port, site.grpc_port):
            with contextlib.suppress(ssl.SSLError, ConnectionError):
                assert answer_to_hl7(secured(site, port, client_context(settings)), "MSH|") == b""
    with pytest.raises(DestinationAway):
        site.server.push(saved(scan, tmp_path))  # without TLS
    with secured(site, site.mllp_port) as connection:
        assert b"MSA|AA" in answer_to_hl7(connection, ehr.hl7_history()[0])


def test_the_results_service_wants_our_secret_even_from_a_trusted_certificate(site):
    with results_channel(site.own) as channel, pytest.raises(grpc.RpcError) as refusal:
        ResultsStub(channel).IssueReport(IssueReportRequest(scan_id=1), 10)
    assert refusal.value.code() is grpc.StatusCode.UNAUTHENTICATED


def test_dicomweb_client_stores_by_stow(site, scan):
    session = add_certs_to_session(create_session(), ca_bundle=str(site.tls["tls_ca"]))
    session.cert, session.trust_env = (site.tls["tls_certificate"], site.tls["tls_key"]), False
    scans = [dcmread(saved(renewed(scan), site.folder)) for _ in range(2)]
    site.server.wait_until_idle()
    site.pacs.forget()
    answer = DICOMwebClient(f"{site.url}/dicom-web", session, chunk_size=10**6).store_instances(
        scans
    )
    assert [r.ReferencedSOPInstanceUID for r in answer.ReferencedSOPSequence] == [
        s.SOPInstanceUID for s in scans
    ]
    wait_for(lambda: len(site.pacs.reports) == 2)


def test_stow_says_what_it_did_not_store(site, scan, tmp_path):
    photo = saved(renewed(scan, SOPClassUID=uid.EncapsulatedPDFStorage), tmp_path).read_bytes()
    sender, reader = (
        {"Authorization": f"Bearer {site.server.run('token', role, '--role', role).stdout.strip()}"}
        for role in ("sender", "reader")
    )
    page = {"Origin": "https://elsewhere.example"}
    answers = [
        stow(site, photo, b"no DICOM"),
        stow(site, photo, path="/dicom-web/studies/1.2.3"),
        stow(site, photo, ending=b""),
        stow(site, photo, **{"Content-Type": "application/dicom"}),
        stow(site, photo, **page, **reader),
        stow(site, photo, **page, **sender),
        site.web.get("/api/reports", headers=sender),
    ]
    assert [answer.status_code for answer in answers] == [202, 409, 400, 415, 403, 200, 403]
    assert answers[0].json()["00081198"]["Value"][0]["00081197"]["Value"] == [0xC000]
    assert list((site.server.data_dir / "files/incoming").iterdir()) == []


def die_halfway(site, dataset):
    """As a sender whose machine is switched off in the middle of a PDU."""
    with (
        contextlib.suppress(DestinationAway),
        associated(site.listener, site.own, [(dataset.SOPClassUID, UNCOMPRESSED)]) as association,
    ):
        connection, sent = association.dul.socket.socket, []

        def send(pdu):
            sent.append(pdu)
            connection.sendall(pdu[: len(pdu) // 2 if len(sent) == 3 else None])
            if len(sent) == 3:
                association.dul.socket.close()

        association.dul.socket.send = lambda pdu: len(sent) < 3 and send(pdu)
        assert "Status" not in association.send_c_store(dataset)


def test_a_crowd_probes_silence_and_sudden_deaths_leave_the_listener_answering_in_flat_memory(
    site, scan, tmp_path
):
    (listener,) = (
        p
        for p in psutil.Process(site.server.process.pid).children()
        if p.cmdline()[-1] == "listener"
    )
    photos = [renewed(scan, SOPClassUID=uid.EncapsulatedPDFStorage) for _ in range(20)]
    paths, address, sizes_mb = (
        [saved(photo, tmp_path) for photo in photos],
        ("127.0.0.1", site.server.port),
        [],
    )
    for _ in range(3):
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(20) as crowd:
            for _ in range(70):  # more than there are associations
                socket.create_connection(address).close()
                stack.enter_context(socket.create_connection(address))
            stack.enter_context(socket.create_connection(address)).sendall(b"\x16\x03")
            assert can_echo(site)
            with secured(site, site.server.port) as greedy, contextlib.suppress(OSError):
                greedy.sendall(struct.pack(">BBL", 1, 0, 2**32 - 1))
                assert greedy.recv(1) == b""
            die_halfway(site, photos[0])
            list(crowd.map(partial(store_by_dcmtk, site), paths))
        wait_for(lambda: listener.num_threads() < 12)
        sizes_mb.append(listener.memory_info().rss / 1e6)
    assert sizes_mb[-1] - sizes_mb[0] < 40, sizes_mb
    wait_for(lambda: not list((site.server.data_dir / "files/incoming").iterdir()), seconds=10)


def test_an_instance_that_offers_lossy_first_is_taken_without_loss(site, scan):
    offered = [uid.JPEGBaseline8Bit, uid.JPEG2000Lossless]
    contexts = [
        (scan.SOPClassUID, offered),
        ("1.2.840.10008.5.1.4.1.1.77.1.5.8", UNCOMPRESSED[::-1]),
    ]
    with associated(site.listener, site.own, contexts) as association:
        chosen = [context.transfer_syntax[0] for context in association.accepted_contexts]
    assert chosen == [uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian]


@pytest.mark.filterwarnings("ignore")
def test_planted_names_and_identifiers_reach_no_log_metric_message_or_error(site, scan, tmp_path):
    marks = {
        "PatientID": "MARKED",
        "PatientName": "MARKED^Ann",
        "AccessionNumber": "MARKED",
        "StudyID": "MARKED" * 9,
    }
    scans = [renewed(scan, PatientSex="MARKED", StudyTime="MARKED", **marks) for _ in range(5)]
    for each, fault in zip(scans, ("truncated", "no eye", "noise"), strict=False):
        SPOILT[fault][0](each)
    scans[-1].update(item(PatientID="MARKED twin", SOPInstanceUID="../../MARKED"))
    said = [stow(site, saved(each, tmp_path).read_bytes()).text for each in scans]
    with secured(site, site.mllp_port) as connection:
        for value in ("20/40", "MARKED"):
            message = ehr.hl7("ORU^R01", ehr.obx(value), patient="MARKED", born="MARKED")
            said.append(answer_to_hl7(connection, message).decode())
    said.append(
        site.web.post("/fhir", json=ehr.fhir_patient(identifier="MARKED", birthDate="MARKED")).text
    )
    signed_in = {"Authorization": f"Bearer {site.server.token}"}
    for path in ("/open?patient=MARKED&accession=x", "/scans/MARKED", "/MARKED", "/metrics"):
        said.append(site.web.get(path, headers=signed_in).text)
    site.server.wait_until_idle()

    stopped = json.loads(site.server.run("jobs", "MARKED", "--failed", "--json").stdout)
    site.monitor.sendall(b"QUIT\r\n")
    broker = site.monitor.makefile(errors="replace").read()
    log = site.server.log_path.read_text()
    assert len(stopped) == 4
    assert "analyse_due" in broker
    for text in (
        *said,
        *(job["detail"] for job in stopped),
        broker,
        log,
        site.web.get("/metrics").text,
    ):
        assert "MARKED" not in text
    assert not list(site.folder.parent.rglob("*MARKED*"))


def test_logs_are_json_and_one_number_follows_a_scan(site, scan, tmp_path):
    c_store([saved(renewed(scan, AccessionNumber="FOLLOWED"), tmp_path)], site.listener, site.own)
    site.server.wait_until_idle()
    number = json.loads(site.server.run("jobs", "FOLLOWED", "--json").stdout)[0]["scan"]
    lines = site.server.log_path.read_text().splitlines()
    events = [
        json.loads(line) for line in lines if not re.match(r"[EWI]\d{4} |WARNING: All log", line)
    ]  # C++'s
    assert {(e["service"], e.get("stage")) for e in events if e.get("scan") == number} == {
        ("listener", None),
        ("worker", "analyse"),
        ("results", "report"),
        ("results", "deliver"),
    }


def test_no_process_has_opened_a_connection_that_was_not_configured(site, scan, tmp_path):
    c_store([saved(scan, tmp_path)], site.listener, site.own)
    site.server.wait_until_idle()
    triton_metrics = {
        c.laddr.port
        for p in psutil.Process(site.server.process.pid).children(recursive=True)
        for c in (p.net_connections() if p.name() == "tritonserver" else ())
    }
    calls = re.findall(
        r'sa_family=AF_INET6?, \w+=htons\((\d+)\).*?"(.*?)"', (site.folder / "trace").read_text()
    )
    calls = [call for call in calls if call[0] != "0"]  # by which the C library sorts addresses
    assert {host.removeprefix("::ffff:") for _, host in calls} == {"127.0.0.1"}
    assert {int(port) for port, _ in calls} - triton_metrics == {
        site.pacs.port,
        site.grpc_port,
        site.redis_port,
    }
