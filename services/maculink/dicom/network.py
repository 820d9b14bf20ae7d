"""What both ends of our DICOM associations have in common, and how we open one."""

import contextlib
import socket
from collections.abc import Iterable, Iterator, Sequence

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.events import Event

from maculink import __version__
from maculink.runtime.errors import Outage, Refusal
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings
from maculink.runtime.tls import client_context

GREETING_S = 10.0
SILENCE_S = 30.0
PDU_BYTES = 2**20
VERIFICATION = UID("1.2.840.10008.1.1")
UNCOMPRESSED = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)


class DestinationAway(Outage):
    reason = "destination_away"


class DestinationRefused(Refusal):
    reason = "destination_refused"


def application_entity(ae_title: str) -> AE:
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    entity = AE(ae_title)
    entity.implementation_version_name = f"MACULINK_{__version__}"
    entity.maximum_pdu_size = PDU_BYTES
    entity.connection_timeout = entity.acse_timeout = GREETING_S
    entity.dimse_timeout = entity.network_timeout = SILENCE_S
    return entity


def tune(connection: socket.socket) -> None:
    # Nagle's algorithm costs each small message 40 ms.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Without it, a peer that dies in the middle of a PDU holds its association for ever.
    connection.settimeout(SILENCE_S)


@contextlib.contextmanager
def associated(
    peer: Peer, settings: Settings, contexts: Iterable[tuple[UID, Sequence[UID]]]
) -> Iterator[Association]:
    """With at least one of the `contexts`, each a SOP class and its transfer syntaxes."""
    entity, name = application_entity(settings.ae_title), peer.ae_title
    for sop_class, syntaxes in contexts:
        entity.add_requested_context(sop_class, list(syntaxes))

    def on_open(event: Event) -> None:
        tune(event.assoc.dul.socket.socket)  # type: ignore[union-attr, arg-type]

    try:
        association = entity.associate(
            peer.host,
            peer.port,
            ae_title=name,
            tls_args=(client_context(settings), peer.host) if peer.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_open)],
        )
    except (OSError, UnicodeError) as error:
        raise DestinationAway(f"The host of {name} cannot be found.") from error
    if association.rejected_contexts and not association.accepted_contexts:
        raise DestinationRefused(f"{name} does not accept {refused_classes(association)}.")
    if association.is_rejected:
        raise DestinationAway(f"{name} rejected the association. Check both AE titles there.")
    if not association.is_established:
        raise DestinationAway(f"{name} cannot be reached{', or TLS failed' * peer.tls}.")
    try:
        yield association
    except RuntimeError as error:  # pynetdicom's word for an association that has ended
        raise DestinationAway(f"{name} did not answer.") from error
    finally:
        association.release()


def refused_classes(association: Association) -> str:
    return " or ".join(UID(str(c.abstract_syntax)).name for c in association.rejected_contexts)
