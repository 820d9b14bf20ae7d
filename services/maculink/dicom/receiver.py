"""A storage SCP that streams each instance to a file."""

import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import cast

from pydicom import uid
from pynetdicom import (
    ALL_TRANSFER_SYNTAXES,
    AllStoragePresentationContexts,
    _config,
    build_context,
    evt,
)
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext

from maculink.dicom.connections import MAX_ASSOCIATIONS, Handler, Server, partial_file
from maculink.dicom.network import VERIFICATION, application_entity
from maculink.dicom.pixels import LOSSLESS
from maculink.runtime.errors import MaculinkError

SOP_CLASSES = {VERIFICATION, *(each.abstract_syntax for each in AllStoragePresentationContexts)}
# The acceptor's order decides, so a sender is never made to compress with loss.
TRANSFER_SYNTAXES = list(dict.fromkeys([*LOSSLESS, *map(uid.UID, ALL_TRANSFER_SYNTAXES)]))
DRAIN_S = 5.0


class Status(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700  # the sender should try again


@dataclass(frozen=True, kw_only=True)
class Arrival:
    path: Path
    instance_uid: str  # as the sender announced them
    sop_class_uid: str
    ae_title: str
    host: str


class Receiver:
    """Answers C-ECHO and C-STORE. `on_store` must move the arrival's file to keep it."""

    def __init__(
        self,
        ae_title: str,
        address: tuple[str, int],
        on_store: Callable[[Arrival], Status],
        admits: Callable[[str, str], bool] = lambda _ae_title, _host: True,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._on_store, self._admits = on_store, admits
        _config.STORE_RECV_CHUNKED_DATASET = True
        entity = application_entity(ae_title)
        entity.require_called_aet = True
        entity.maximum_associations = MAX_ASSOCIATIONS
        entity.add_supported_context(VERIFICATION)
        handlers: list[EventHandlerType] = [
            (evt.EVT_REQUESTED, self._negotiate),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_CONN_CLOSE, _remove_partial_file),
        ]
        try:
            self._server = entity.make_server(
                address, None, None, tls, handlers, Server, request_handler=Handler
            )
        except OSError as error:
            raise MaculinkError(f"Cannot listen for DICOM on port {address[1]}: {error}") from None
        self.port = int(self._server.server_address[1])
        entity._servers.append(self._server)  # as `start_server` does, for `shutdown` to find
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def close(self) -> None:
        """Take no new caller, and give those under way a moment to finish."""
        self._server.shutdown()
        deadline = time.monotonic() + DRAIN_S
        while self._server.active_associations and time.monotonic() < deadline:
            time.sleep(0.02)
        self._server.ae.shutdown()

    def _negotiate(self, event: Event) -> None:
        caller = event.assoc.requestor
        request = cast(A_ASSOCIATE, caller.primitive)
        if not self._admits(request.calling_ae_title, caller.address):
            event.assoc.acse.send_reject(0x01, 0x01, 0x03)  # calling AE title not recognised
            event.assoc.kill()
            return
        # Only what is asked for: pynetdicom would copy every class and syntax for each caller.
        offers: dict[uid.UID, set[uid.UID]] = {}
        for context in request.presentation_context_definition_list:
            if (sop_class := context.abstract_syntax) and sop_class in SOP_CLASSES:
                offers.setdefault(sop_class, set()).update(context.transfer_syntax)
        event.assoc.acceptor.supported_contexts = [_supported(*offer) for offer in offers.items()]

    def _store(self, event: Event) -> Status:
        request, caller = cast(C_STORE, event.request), event.assoc.requestor
        arrival = Arrival(
            path=event.dataset_path,
            instance_uid=str(request.AffectedSOPInstanceUID),
            sop_class_uid=str(request.AffectedSOPClassUID),
            ae_title=caller.ae_title,
            host=caller.address,
        )
        return self._on_store(arrival)


def _supported(sop_class: uid.UID, offered: set[uid.UID]) -> PresentationContext:
    known = [syntax for syntax in TRANSFER_SYNTAXES if syntax in offered]
    return build_context(sop_class, [*(known or TRANSFER_SYNTAXES[:1])])


def _remove_partial_file(event: Event) -> None:
    if path := partial_file(event.assoc):
        path.unlink(missing_ok=True)
