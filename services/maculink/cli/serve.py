"""`maculink serve`."""

import importlib
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.options import Config, DataDir, Pacs, start
from maculink.runtime.errors import MaculinkError

RESULTS_ADDRESS_WHEN_ALONE = "127.0.0.1:50051"
MLLP_PORT_WHEN_ALONE = 2575
MAX_SOCKET_FOLDER_LENGTH = 70  # a socket's whole path can have about 100 characters


class Service(StrEnum):
    LISTENER = "listener"
    WORKER = "worker"
    RESULTS = "results"
    EHR = "ehr"
    WEB = "web"


def serve(
    service: Annotated[Service | None, typer.Argument(help="Run only this one.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
    port: Annotated[int | None, typer.Option(help="The DICOM port.")] = None,
    web_port: Annotated[int | None, typer.Option(help="The port of the dashboard.")] = None,
    mllp_port: Annotated[int | None, typer.Option(help="Take HL7 v2 on this port.")] = None,
    pacs: Pacs = None,
) -> None:
    """Receive scans, analyse them, and send reports to the PACS."""
    import tempfile

    from maculink.inference.local_triton import LocalTriton
    from maculink.pipeline.installation import prepare
    from maculink.runtime.logs import configure_logs
    from maculink.runtime.supervisor import Assignment, free_port, supervise

    settings = start(
        config, data_dir=data_dir, port=port, web_port=web_port, mllp_port=mllp_port, pacs=pacs
    )
    configure_logs(service="supervisor")
    os.umask(0o077)
    prepare(settings)
    # A service that runs alone still has probes and metrics of its own.
    services = [str(name) for name in Service if service in {None, name} or name is Service.WEB]
    internal: dict[str, object] = {}
    if not settings.mllp_port and not settings.fhir_url:
        if service is Service.EHR:
            internal["mllp_port"] = MLLP_PORT_WHEN_ALONE
        elif not service:
            services.remove(Service.EHR)
    # Only this user can open the folder, and so the sockets in it.
    parent = None if len(tempfile.gettempdir()) < MAX_SOCKET_FOLDER_LENGTH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="maculink-", dir=parent) as run_dir:
        if not settings.results_address:
            internal["results_address"] = (
                RESULTS_ADDRESS_WHEN_ALONE if service else f"unix:{run_dir}/results"
            )
        is_local = not settings.triton_address and LocalTriton(settings.triton_dir).is_installed
        if Service.WORKER in services and is_local:
            # Triton joins its address and a port, whatever the address is.
            internal |= {"triton_address": f"unix:{run_dir}/triton:1", "triton_tls": False}
            services.append("triton")
        assignment = Assignment(
            settings=settings.model_copy(update=internal),
            services=tuple(services),
            run_dir=Path(run_dir),
            has_dashboard=service in {None, Service.WEB},
            triton_metrics_port=free_port() if "triton" in services else 0,
        )
        supervise(assignment)


def run_service(service: str) -> None:
    """What the supervisor starts."""
    import structlog

    from maculink.runtime.logs import capture_libraries, configure_logs
    from maculink.runtime.supervisor import receive_assignment

    assignment = receive_assignment()
    configure_logs(service=service)
    capture_libraries()
    module = "inference.triton_service" if service == "triton" else f"{service}.service"
    try:
        importlib.import_module(f"maculink.{module}").run(assignment)
    except MaculinkError as error:
        structlog.get_logger().error("cannot start", cause=str(error))
        raise typer.Exit(os.EX_CONFIG) from None
