"""Real programs to test against, each on loopback ports of its own."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

from maculink.inference.local_triton import LocalTriton
from maculink.runtime.settings import load_settings
from maculink.runtime.supervisor import free_port

REPOSITORY = Path(__file__).parents[2]
PIXELMED_OPTIONS = (
    "-Djdk.xml.xpathExprGrpLimit=0 -Djdk.xml.xpathExprOpLimit=0 -Djdk.xml.xpathTotalOpLimit=0"
)


def program(name):
    # The environment's own folder has pynetdicom's look-alikes of DCMTK's programs.
    folders = [f for f in os.get_exec_path() if Path(f) != Path(sys.executable).parent]
    folders += ["/usr/sbin", str(REPOSITORY / ".venv-tools/bin")]
    folders[:0] = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"{name} is not installed"
    )


def need_triton():
    if not LocalTriton(load_settings().triton_dir).is_installed:
        pytest.skip("Triton is not installed: run `maculink triton install`")


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        **options,
    )


def maculink(*arguments, **options):
    return run(sys.executable, "-m", "maculink", *arguments, **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def daemon(command, port, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet, **options) as process:
        try:
            wait_for(lambda: is_listening(port))
            yield process
        finally:
            process.terminate()


def identity_provider(folder, port):
    """Installed on its own, since it needs an older Authlib than Maculink's."""
    packages = "oidc-provider-mock==0.3.4", "authlib==1.6.5"
    run(sys.executable, "-m", "pip", "install", "--no-compile", "-t", folder, *packages, check=True)
    return daemon([sys.executable, "-m", "oidc_provider_mock", "--port", port], port, cwd=folder)


def redis(port):
    return daemon(
        [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port
    )


class PostgreSQL(tempfile.TemporaryDirectory):
    """A cluster, which serves within `running`."""

    def __enter__(self):
        self._port, self._numbers, self._options = (
            free_port(),
            itertools.count(),
            {"cwd": self.name},
        )
        if os.geteuid() == 0:  # which PostgreSQL refuses
            shutil.chown(self.name, "nobody")
            self._options["user"] = "nobody"
        run(
            program("initdb"),
            "-U",
            "test",
            "-E",
            "UTF8",
            "--no-sync",
            "db",
            check=True,
            **self._options,
        )
        self._address = "-h", "127.0.0.1", "-p", self._port
        return self

    @contextlib.contextmanager
    def running(self):
        command = [program("postgres"), "-D", "db", "-k", self.name, *self._address]
        with daemon(command, self._port, **self._options) as process:
            try:
                wait_for(lambda: run(program("pg_isready"), *self._address).returncode == 0)
                yield process
            finally:
                process.send_signal(signal.SIGQUIT)  # or it would wait for its clients

    def create_database(self):
        """Returns its URL."""
        name = f"ledger{next(self._numbers)}"
        run(program("createdb"), *self._address, "-U", "test", name, check=True)
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"


@contextlib.contextmanager
def orthanc(folder, dicom_port, maculink_port, *, routes=True):
    """A PACS that routes each study to Maculink whenever it has settled. Yields its REST client."""
    folder.mkdir()
    http_port = free_port()
    (folder / "route.lua").write_text(
        "function OnStableStudy(study)\n"
        "  local job = DumpJson({Resources = {study}, Synchronous = false}, false)\n"
        "  RestApiPost('/modalities/ai/store', job)\n"
        "end\n"
    )
    configuration = {
        "DicomAet": "PACS",
        "DicomPort": dicom_port,
        "HttpPort": http_port,
        "RemoteAccessAllowed": False,
        # It cannot be bound to loopback, so it accepts nobody but Maculink.
        "DicomAlwaysAllowStore": False,
        "DicomAlwaysAllowEcho": False,
        "DicomCheckModalityHost": True,
        "DicomModalities": {"ai": ["MACULINK", "127.0.0.1", maculink_port]},
        "StableAge": 1,
        "MaximumPduLength": 131072,  # its largest
        "LuaScripts": ["route.lua"] * routes,
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    with (
        daemon(
            [program("Orthanc"), "orthanc.json"],
            http_port,
            cwd=folder,
            env=os.environ | {"TCP_NODELAY": "1"},
        ),
        httpx2.Client(
            base_url=f"http://127.0.0.1:{http_port}", trust_env=False, timeout=30
        ) as client,
    ):
        yield client


def assert_valid_sr(sr_path, source_path):
    """Each of these validators misses faults that another finds."""
    iod = run(program("dciodvfy"), "-new", sr_path)
    assert "ComprehensiveSR" in iod.stderr
    assert [line for line in iod.stderr.splitlines() if line.startswith("Error")] == []
    tree = run(program("dsrdump"), sr_path)
    assert tree.returncode == 0, tree.stderr
    entities = run(program("dcentvfy"), source_path, sr_path)
    assert entities.returncode == 0, entities.stderr


def assert_follows_tid_1500(sr_path):
    environment = os.environ | {"JAVA_TOOL_OPTIONS": PIXELMED_OPTIONS}
    verdict = run(program("DicomSRValidator"), sr_path, env=environment)
    output = verdict.stdout + verdict.stderr
    assert "Found Root Template TID_1500" in output
    assert "IOD validation complete" in output
    assert [line for line in output.splitlines() if "Error" in line or "illegal" in line] == []
