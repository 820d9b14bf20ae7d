"""Keeps the local Triton under the supervisor, and ends when any part of it does."""

import contextlib
import functools
import subprocess
import time
from pathlib import Path

import psutil

from maculink.inference.local_triton import LocalTriton
from maculink.inference.repository import SERVED, ModelUnusable, ModelVersion, newest
from maculink.inference.triton_client import TritonRunner
from maculink.runtime.readiness import FROZEN_S
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import Assignment, stop_signal

WATCH_S = 0.25


def run(assignment: Assignment) -> None:
    settings, stopping = assignment.settings, stop_signal()
    _free_shared_memory(assignment.run_dir)
    host, _, port = settings.triton_address.rpartition(":")
    arguments = [
        f"--model-repository={settings.served_models_dir}",
        f"--grpc-address={host}",
        f"--grpc-port={port}",
        "--model-control-mode=explicit",
        *(f"--load-model={name}" for name in SERVED),
        "--allow-http=false",
        "--metrics-address=127.0.0.1",
        f"--metrics-port={assignment.triton_metrics_port}",
        "--allow-gpu-metrics=false",
        "--exit-timeout-secs=5",
    ]
    server = LocalTriton(settings.triton_dir).start(arguments, assignment.run_dir)
    keeper = _Keeper(settings)
    assignment.readiness("triton").keep_up(keeper.check)
    while not stopping.wait(WATCH_S) and keeper.is_sound(server):
        pass
    # It holds nothing durable, and the ledger repeats what it was doing.
    for process in reversed(psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    _free_shared_memory(assignment.run_dir)


class _Keeper:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._answered_at = settings, time.monotonic()
        self._probe = functools.cache(functools.partial(TritonRunner, settings))
        self._asked_to_load: set[ModelVersion] = set()
        self._is_loading = False

    def check(self) -> None:
        """Also loads each version that has been installed since the start."""
        for name in SERVED:
            version = newest(self._settings.served_models_dir, name)
            try:
                self._probe(version).check()
            except ModelUnusable:
                self._load(version)
            self._answered_at = time.monotonic()

    def is_sound(self, server: subprocess.Popen[bytes]) -> bool:
        """Triton stays up, and fails every request, when the process that runs a model dies."""
        try:
            states = {model.status() for model in psutil.Process(server.pid).children()}
        except psutil.NoSuchProcess:
            states = set()
        is_frozen = time.monotonic() - self._answered_at > FROZEN_S
        is_broken = is_frozen or psutil.STATUS_ZOMBIE in states
        return server.poll() is None and (self._is_loading or not is_broken)

    def _load(self, version: ModelVersion) -> None:
        """Once. If it fails, the versions before it still serve."""
        if version not in self._asked_to_load:
            self._asked_to_load.add(version)
            self._is_loading = True
            try:
                self._probe(version).load()
            finally:
                self._is_loading = False


def _free_shared_memory(run_dir: Path) -> None:
    for region in Path("/dev/shm").glob(f"{run_dir.name}-*"):
        region.unlink(missing_ok=True)
