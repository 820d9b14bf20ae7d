"""HL7 v2 over MLLP. A message is acknowledged only once it would survive a loss of power."""

import contextlib
import re
import socket
import socketserver
import threading
from collections.abc import Iterator

import structlog

from maculink.chart.facts import Entry, Origin, Rejection
from maculink.feeds.faults import Malformed, TooLarge, Unusable, storable
from maculink.feeds.hl7 import UnsupportedType, read_message
from maculink.feeds.hl7_message import MAX_MESSAGE_BYTES, NO_MESSAGE, Message, Outcome
from maculink.ledger.ledger import Ledger
from maculink.pipeline.feeds import record_live, site_interpreter
from maculink.runtime.errors import MaculinkError
from maculink.runtime.metrics import EHR_MESSAGES
from maculink.runtime.settings import Settings
from maculink.runtime.tls import accepted, server_context

START, END = b"\x0b", b"\x1c"
MARKS = re.compile(b"([\x0b\x1c])")
MAX_CONNECTIONS = 64
STALL_S = 30.0  # within a message; between them, a connection may rest for ever
HEADER_BYTES = 4096
MAX_CAUSES = 10

log = structlog.get_logger()


class Inbox:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._ledger, self._interpreter = ledger, site_interpreter(settings)
        self._writing = threading.Lock()  # fairer and quicker than SQLite's polling for its own

    def take(self, data: bytes) -> list[bytes]:
        """Returns the acknowledgements."""
        message, origin, outcome = NO_MESSAGE, Origin("HL7", ""), Outcome.ACCEPTED
        is_too_large = len(data) > MAX_MESSAGE_BYTES
        try:
            message = Message(data[:HEADER_BYTES] if is_too_large else data)
            sender, number = (storable(message.header.get(field)[:100]) for field in (3, 10))
            origin = Origin(f"HL7 from {sender}", f"message {number}")
            if is_too_large:
                raise TooLarge(f"The message is over {MAX_MESSAGE_BYTES >> 20} MiB.")
            entries: list[Entry] = list(read_message(message, self._interpreter, origin))
        except Unusable as fault:
            is_refused = isinstance(fault, Malformed | TooLarge | UnsupportedType)
            entries, outcome = [fault.at(origin, "")], Outcome.REJECTED if is_refused else outcome
        causes = [entry.cause for entry in entries if isinstance(entry, Rejection)][:MAX_CAUSES]
        if causes:  # the whole message is kept, since a segment alone names no patient
            whole = (
                Unusable()
                .at(origin, message.text if message is not NO_MESSAGE else data.decode("latin-1"))
                .text
            )
            entries = [e._replace(text=whole) if isinstance(e, Rejection) else e for e in entries]
        try:
            with self._writing, self._ledger.transaction() as db:
                faults = record_live(db, "hl7", entries)
        except Exception:  # whatever went wrong, the sender must keep the message
            log.exception("message refused")
            EHR_MESSAGES.labels("hl7", "refused").inc()
            return message.acknowledgements(Outcome.NOT_STORED, ["The ledger cannot be written."])
        if faults:
            log.warning("faulty message", reasons=sorted({fault.reason for fault in faults}))
        if outcome is Outcome.ACCEPTED:
            outcome, causes = (Outcome.FAULTY, causes) if faults else (outcome, [])
        return message.acknowledgements(outcome, causes)


def frames(connection: socket.socket) -> Iterator[bytes]:
    """Of an oversized one, only enough to tell that it is. What lies between frames is dropped."""
    frame: bytearray | None = None
    while chunk := connection.recv(2**16):
        if frame is None and chunk.startswith(b"POST "):  # a web page, through its reader's browser
            return
        for part in MARKS.split(chunk):
            if part == START:
                frame = bytearray()
            elif frame is not None and part == END:
                yield bytes(frame)
                frame = None
            elif frame is not None and len(frame) <= MAX_MESSAGE_BYTES:
                frame += part
        connection.settimeout(None if frame is None else STALL_S)


def start_mllp(settings: Settings, port: int, ledger: Ledger) -> socketserver.TCPServer:
    inbox, places = Inbox(settings, ledger), threading.BoundedSemaphore(MAX_CONNECTIONS)
    tls = server_context(settings, "mllp")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            host = self.client_address[0]
            if not settings.admits_ehr(host) or not places.acquire(blocking=False):
                log.warning("connection refused: not among ehr_senders, or too many", host=host)
                return
            try:
                with contextlib.suppress(OSError), accepted(self.request, tls) as connection:
                    connection.settimeout(None)
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                    for data in frames(connection):
                        for answer in inbox.take(data):
                            connection.sendall(START + answer + END + b"\r")
            finally:
                places.release()

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True
        request_queue_size = MAX_CONNECTIONS

        def handle_error(self, *_: object) -> None:
            log.exception("connection failed")  # the default would print the error's text

    try:
        server = Server(("0.0.0.0" if settings.ehr_senders else "127.0.0.1", port), Handler)
    except OSError as error:
        raise MaculinkError(f"Cannot listen for MLLP on port {port}: {error}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
