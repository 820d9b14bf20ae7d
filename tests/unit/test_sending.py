import contextlib

import pytest
from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification

from maculink.dicom.network import DestinationAway, DestinationRefused
from maculink.dicom.sender import c_store
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from tests.support.scans import saved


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
