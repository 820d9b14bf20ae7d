"""gRPC channels, to Triton and between our own services."""

import grpc

from maculink.runtime.settings import Settings
from maculink.runtime.tls import pem_files

OPTIONS = [
    ("grpc.max_send_message_length", -1),  # any option replaces all of tritonclient's defaults
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.lb_policy_name", "round_robin"),  # or a channel would stick to one replica
    ("grpc.enable_http_proxy", 0),  # scans go to the configured address and nowhere else
]
LOCAL = "unix:"  # a socket that only this user can open, so it needs no TLS


def channel_credentials(settings: Settings) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(*pem_files(settings))


def results_channel(settings: Settings) -> grpc.Channel:
    if _results_have_tls(settings):
        return grpc.secure_channel(settings.results_address, channel_credentials(settings), OPTIONS)
    return grpc.insecure_channel(settings.results_address, OPTIONS)


def open_results_port(server: grpc.Server, settings: Settings) -> None:
    if not _results_have_tls(settings):
        server.add_insecure_port(settings.results_address)
        return
    authority, key, certificate = pem_files(settings)
    assert key
    assert certificate
    is_mutual = "grpc" in settings.tls_client_certificates
    server.add_secure_port(
        settings.results_address,
        grpc.ssl_server_credentials([(key, certificate)], authority, is_mutual),
    )


def _results_have_tls(settings: Settings) -> bool:
    return settings.has_tls("grpc") and not settings.results_address.startswith(LOCAL)
