"""Bounds on what a caller can cost, which pynetdicom leaves to its users."""

import contextlib
import shutil
import socket
import tempfile
import threading
from pathlib import Path
from typing import Any

import structlog
from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket, RequestHandler, ThreadedAssociationServer

from maculink.dicom.network import GREETING_S, PDU_BYTES, tune
from maculink.dicom.suitability import MAX_INSTANCE_BYTES
from maculink.runtime.metrics import INSTANCES_RECEIVED
from maculink.runtime.tls import accepted

MAX_ASSOCIATIONS = 64
MAX_UNANNOUNCED = 256  # connections that have not yet said anything
LAST_FREE_BYTES = 64 * 2**20  # the ledger's, whatever is streaming in

log = structlog.get_logger()


class BoundedSocket(AssociationSocket):
    """Drops a caller whose PDU or message is too large, before the memory or the disk is spent.

    It also reads each PDU in one piece, where the stock socket takes 4 KiB at a time.
    """

    _unanswered_bytes = 0

    def recv(self, nr_bytes: int) -> bytearray:
        assert self.socket
        self._unanswered_bytes += nr_bytes
        if fault := self._fault(nr_bytes):
            log.warning("connection dropped", cause=fault)
            INSTANCES_RECEIVED.labels("refused").inc()
            raise ConnectionAbortedError
        received, filled = bytearray(nr_bytes), 0
        with memoryview(received) as view:
            while filled < nr_bytes and (count := self.socket.recv_into(view[filled:])):
                filled += count
        del received[filled:]
        return received

    def send(self, bytestream: bytes) -> None:
        self._unanswered_bytes = 0
        super().send(bytestream)

    def _fault(self, pdu_bytes: int) -> str:
        if pdu_bytes > 2 * PDU_BYTES:
            return "a PDU is larger than was agreed"
        if self._unanswered_bytes > 4 * PDU_BYTES and not partial_file(self.assoc):
            return "a message that is no instance is too large"
        if self._unanswered_bytes > MAX_INSTANCE_BYTES:
            return f"an instance is over {MAX_INSTANCE_BYTES >> 20} MiB"
        is_data = self._unanswered_bytes > PDU_BYTES
        if is_data and shutil.disk_usage(tempfile.gettempdir()).free < LAST_FREE_BYTES:
            return "the disk is full"
        return ""


def partial_file(association: Association) -> Path | None:
    """Where the instance that is now arriving is being written."""
    message = association.dimse.message
    path = message._data_set_path if message else None
    return path if isinstance(path, Path) else None


class Handler(RequestHandler):
    def _create_association(self) -> Association:
        association = super()._create_association()
        association.dul.event_queue.get()  # the stock socket's "connected", which ours repeats
        association.dul.socket = BoundedSocket(association, client_socket=self.request)
        return association


class Server(ThreadedAssociationServer):
    """A connection takes up one of the associations only once it has begun to speak."""

    daemon_threads = True
    request_queue_size = MAX_UNANNOUNCED  # the default is five
    _unannounced = threading.BoundedSemaphore(MAX_UNANNOUNCED)

    def get_request(self) -> tuple[socket.socket, Any]:
        assert self.socket
        return self.socket.accept()  # the stock one also waits for the TLS handshake

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        if self._unannounced.acquire(blocking=False):
            try:
                with contextlib.suppress(OSError):
                    request.settimeout(GREETING_S)
                    if request.recv(1, socket.MSG_PEEK):  # a port probe closes without a word
                        request = accepted(request, self.ssl_context)
                        tune(request)
                        self.finish_request(request, client_address)
                        return
            finally:
                self._unannounced.release()
        request.close()

    def service_actions(self) -> None:
        """The stock one collects all garbage after every 60 callers, while the next one waits."""
