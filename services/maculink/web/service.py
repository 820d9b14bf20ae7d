"""Serves the dashboard, or beside a service that runs alone only its probes and metrics."""

import gc
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from maculink import __version__
from maculink.runtime.errors import MaculinkError
from maculink.runtime.supervisor import Assignment
from maculink.runtime.tls import server_context
from maculink.web.probes import probe_router

GRACE_S = 5


def run(assignment: Assignment) -> None:
    settings = assignment.settings
    host, port, tls = settings.web_host, settings.web_port, server_context(settings, "http")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family)
    except OSError as error:
        raise MaculinkError(f"Cannot listen for HTTP on port {port}: {error}") from None
    # Accepted connections inherit this. Without it, each answer after the first waits 40 ms.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    # The generated documentation pages would load scripts from another host.
    app = FastAPI(title="Maculink", version=__version__, docs_url=None, redoc_url=None)
    check = _add_routes(app, assignment)
    gc.freeze()  # or each full collection walks every imported library, in some reader's request
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_graceful_shutdown=GRACE_S
    )
    config.load()
    config.ssl = tls
    assignment.readiness("web").keep_up(check)
    uvicorn.Server(config).run([listening])


def _add_routes(app: FastAPI, assignment: Assignment) -> Callable[[], object]:
    """Returns what must work for them to be ready."""
    if not assignment.has_dashboard:
        app.include_router(probe_router(assignment))
        return lambda: None
    from maculink.web.app import add_everything  # it takes several times the memory

    return add_everything(app, assignment).models.forecaster
