"""TLS for every port that we open and every peer that we call, by DICOM's BCP 195 profile."""

import contextlib
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path

from maculink.runtime.settings import Protocol, Settings, SettingsError

HANDSHAKE_S = 10.0


def server_context(settings: Settings, protocol: Protocol) -> ssl.SSLContext | None:
    """None if that port is plain."""
    if not settings.has_tls(protocol):
        return None
    with _readable():
        context = _hardened(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), settings)
        if protocol in settings.tls_client_certificates:
            context.load_verify_locations(settings.tls_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(settings: Settings) -> ssl.SSLContext:
    """It trusts `tls_ca`, or else this machine's authorities, and offers our own certificate."""
    with _readable():
        return _hardened(ssl.create_default_context(cafile=settings.tls_ca), settings)


def accepted(connection: socket.socket, context: ssl.SSLContext | None) -> socket.socket:
    """Call it on the connection's own thread, or one silent client would hold up all others."""
    if not context:
        return connection
    connection.settimeout(HANDSHAKE_S)
    return context.wrap_socket(connection, server_side=True)


def pem_files(settings: Settings) -> tuple[bytes | None, ...]:
    """The authority, the key and the certificate, as gRPC takes them."""
    paths: list[Path | None] = [settings.tls_ca, settings.tls_key, settings.tls_certificate]
    with _readable():
        return tuple(path.read_bytes() if path else None for path in paths)


def _hardened(context: ssl.SSLContext, settings: Settings) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE+AESGCM")
    if settings.tls_certificate:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    return context


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            "tls_certificate, tls_key and tls_ca must be readable PEM files, and the key must be "
            f"the certificate's, without a password: {error}"
        ) from None
