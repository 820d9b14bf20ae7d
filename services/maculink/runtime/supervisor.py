"""Runs each service in a process group of its own, restarts it, and leaves nothing behind."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import structlog
from pydantic import BaseModel

from maculink.runtime.errors import MaculinkError
from maculink.runtime.readiness import Readiness
from maculink.runtime.settings import ENV_PREFIX, Settings

POLL_S = 0.1
GRACE_S = 10.0
ORPHAN_GRACE_S = 1.0
MAX_RESTART_DELAY_S = 10.0

log = structlog.get_logger()


class Assignment(BaseModel):
    """What the supervisor tells a service. It travels by pipe, since URLs may hold passwords."""

    settings: Settings
    services: tuple[str, ...]  # all that run under this supervisor
    run_dir: Path
    has_dashboard: bool = True  # or else `web` only serves the others' probes and metrics
    triton_metrics_port: int = 0  # of the local Triton

    def readiness(self, service: str) -> Readiness:
        return Readiness(self.run_dir / f"{service}.ready")

    def readiness_by_service(self) -> dict[str, bool]:
        return {service: self.readiness(service).is_ready for service in self.services}


@dataclass
class _Child:
    service: str
    assignment: Assignment
    process: subprocess.Popen[str] | None = None
    start_at: float = 0.0
    failures: int = 0

    def tend(self) -> int | None:
        """Start the service if that is due. Returns its exit status if it has just ended."""
        if self.process is None:
            if time.monotonic() >= self.start_at:
                self._start()
            return None
        if (status := self.process.poll()) is None:
            if self.assignment.readiness(self.service).is_ready:
                self.failures = 0
            elif self.assignment.readiness(self.service).is_frozen:
                log.error("service is frozen", frozen=self.service)
                self.process.kill()
            return None
        self.stop(by=0)
        self.start_at = time.monotonic() + min(0.5 * self.failures**2, MAX_RESTART_DELAY_S)
        self.failures += 1
        return status

    def stop(self, by: float) -> None:
        """Wait until `by` for it to end, then kill all that is left of its process group."""
        if process := self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(by - time.monotonic(), 0))
            with contextlib.suppress(ProcessLookupError, BrokenPipeError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        self.process = None
        self.assignment.readiness(self.service).withdraw()

    def _start(self) -> None:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(ENV_PREFIX)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "maculink", "run-service", self.service],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,  # logs go to standard error, and this is Celery's chatter
            text=True,
            start_new_session=True,
            env={"GRPC_VERBOSITY": "ERROR"}
            | inherited
            | {"PROMETHEUS_MULTIPROC_DIR": str(self.assignment.run_dir)},
        )
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            print(self.assignment.model_dump_json(), file=self.process.stdin, flush=True)


def supervise(assignment: Assignment) -> None:
    """Keep its services running until told to stop."""
    stopping, was_ready = stop_signal(), False
    children = [_Child(service, assignment) for service in assignment.services]
    try:
        while not stopping.wait(POLL_S):
            for child in children:
                if (status := child.tend()) == os.EX_CONFIG and not was_ready:
                    raise MaculinkError(f"The {child.service} service cannot start: see above.")
                if status is not None:
                    log.error("service ended, restarting", ended=child.service, status=status)
            if not was_ready and all(assignment.readiness_by_service().values()):
                was_ready = True
                log.info(
                    "ready", services=assignment.services, web_port=assignment.settings.web_port
                )
    finally:
        deadline = time.monotonic() + GRACE_S
        for child in children:
            if child.process:
                child.process.terminate()
        for child in children:
            child.stop(by=deadline)


def receive_assignment() -> Assignment:
    """In a service: read the assignment, and die with the supervisor even if that is killed."""
    assignment = Assignment.model_validate_json(sys.stdin.readline())

    def follow_supervisor(pipe: int) -> None:
        os.read(pipe, 1)  # returns when the other end closes
        shutil.rmtree(assignment.run_dir, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_GRACE_S)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=follow_supervisor, args=[os.dup(0)], daemon=True).start()
    return assignment


def stop_signal() -> threading.Event:
    """An event that is set when the process is asked to stop."""
    stopping = threading.Event()

    def stop(*_: object) -> None:
        # From a thread, as the interrupted code may hold the event's lock.
        threading.Thread(target=stopping.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopping


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
