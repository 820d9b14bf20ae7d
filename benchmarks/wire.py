"""Timings of the running services, as their peers see them."""

import os
import subprocess
import time

import numpy as np
from pydicom import dcmread
from pynetdicom import evt
from pynetdicom.pdu import P_DATA_TF

from benchmarks.tables import timed
from maculink.demo.server import Server
from maculink.dicom.network import associated
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import free_port
from tests.support import peers
from tests.support.peers import program, wait_for
from tests.support.scans import renewed, saved


def copies(scan, folder, count, name="P"):
    """Each of another patient."""
    return [saved(renewed(scan, PatientID=f"{name}{n}"), folder) for n in range(count)]


def storescu(paths, port, called="MACULINK"):
    command = [program("storescu"), "-R", "--max-pdu", "131072", "-aet", "MACULINK", "-aec", called]
    environment = os.environ | {"TCP_NODELAY": "1"}
    subprocess.run([*command, "127.0.0.1", str(port), *paths], env=environment, check=True)


def last_byte_to_stored_s(server, pacs, path):
    """From the moment that the sender has written its last byte."""
    dataset, sent_at = dcmread(path), []
    listener = Peer(ae_title="MACULINK", host="127.0.0.1", port=server.port)
    context = dataset.SOPClassUID, [dataset.file_meta.TransferSyntaxUID]
    pacs.forget()
    with associated(listener, Settings(), [context]) as association:
        association.bind(
            evt.EVT_PDU_SENT,
            lambda e: isinstance(e.pdu, P_DATA_TF) and sent_at.append(time.perf_counter()),
        )
        assert association.send_c_store(dataset).Status == 0
    wait_for(lambda: len(pacs.received) >= 2, seconds=120)
    return time.perf_counter() - sent_at[-1]


def scans_an_hour(server, pacs, paths):
    """The sender runs ahead, so the queue is full. Receiving counts too."""
    pacs.forget()

    def work():
        storescu(paths, server.port)
        wait_for(lambda: len(pacs.received) >= 2 * len(paths) or time.sleep(0.1), seconds=900)

    return 3600 * len(paths) / timed(work)


def receiving_s(scans, folder, runs):
    """For each scan, ours and Orthanc's median, in turns. Both sync to disk before they answer."""
    orthanc_port, server = free_port(), Server(folder / "listener")
    server.start("listener")
    try:
        server.wait_until(lambda: server.get("/readyz")[0] == 200, "become ready")
        with peers.orthanc(folder / "orthanc", orthanc_port, server.port, routes=False):
            for scan in scans:
                seconds = []
                for _ in range(runs):
                    path = saved(renewed(scan), folder, "received.dcm")
                    os.sync()
                    ours = timed(lambda path=path: storescu([path], server.port))
                    seconds.append(
                        (ours, timed(lambda path=path: storescu([path], orthanc_port, "PACS")))
                    )
                yield np.median(seconds, axis=0)
    finally:
        server.stop()
