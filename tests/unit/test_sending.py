import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification

from maculink.dicom import connections
from maculink.dicom.network import DestinationAway, DestinationRefused
from maculink.dicom.sender import c_store, send
from maculink.runtime.peers import Destination, Peer
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from tests.support.scans import renewed, saved


@pytest.fixture
def send_to(scan, tmp_path):
    def attempt(on_store, sop_class=scan.SOPClassUID):
        entity = AE("PACS")
        entity.add_supported_context(sop_class)
        port = free_port()
        entity.start_server(
            ("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, on_store)]
        )
        try:
            c_store(
                [saved(scan, tmp_path)], Peer.model_validate(f"PACS@127.0.0.1:{port}"), Settings()
            )
        finally:
            entity.shutdown()

    return attempt


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (0x0000, None),
        (0xB000, None),
        (0x0111, None),
        (0xA700, DestinationAway),
        (0xA900, DestinationRefused),
        (0xC000, DestinationRefused),
    ],
)
def test_a_status_decides_whether_to_try_again(send_to, status, error):
    stored = []
    with pytest.raises(error) if error else contextlib.nullcontext():
        send_to(lambda event: stored.append(event) or status)
    assert len(stored) == 1


def test_an_abort_leaves_the_outcome_unknown(send_to):
    with pytest.raises(DestinationAway, match="did not answer"):
        send_to(lambda event: event.assoc.abort())


def test_a_class_that_is_not_accepted_is_a_refusal(send_to):
    with pytest.raises(DestinationRefused, match="does not accept"):
        send_to(lambda _: 0, Verification)


def test_one_refused_document_does_not_keep_the_other_back(pacs, scan, tmp_path):
    paths = [saved(each, tmp_path) for each in (renewed(scan, SOPClassUID="1.2.3.4"), scan)]
    with pytest.raises(DestinationRefused, match=r"does not accept 1\.2\.3\.4"):
        c_store(paths, Peer.model_validate(pacs.address), Settings())
    assert len(pacs.received) == 1


def test_an_instance_past_the_limit_is_cut_off_and_the_next_is_taken(
    pacs, scan, tmp_path, monkeypatch
):
    store = [saved(scan, tmp_path)], Peer.model_validate(pacs.address), Settings()
    with monkeypatch.context() as patch:
        patch.setattr(connections, "MAX_INSTANCE_BYTES", 2**21)
        with pytest.raises(DestinationAway):
            c_store(*store)
    c_store(*store)
    assert len(pacs.received) == 1


def failure(reason):
    return {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}}


@pytest.mark.parametrize(
    ("status", "kind", "body", "error"),
    [
        (200, "dicom+json", {}, None),
        (202, "dicom+json", {}, None),
        (200, "xhtml+xml", "Please sign in", DestinationAway),
        (202, "dicom+json", failure(0xC000), DestinationRefused),
        (409, "dicom+json", failure(0xA700), DestinationAway),
        (409, "dicom+xml", "", DestinationRefused),
        (401, "json", {}, DestinationAway),
        (307, "json", {}, DestinationAway),
    ],
)
def test_a_stow_answer_decides_whether_to_try_again(scan, tmp_path, status, kind, body, error):
    class Answer(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", f"application/{kind}")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.handle_request).start()
        destination = Destination(name="web", url=f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(error) if error else contextlib.nullcontext():
            send([saved(scan, tmp_path)], destination, Settings())
