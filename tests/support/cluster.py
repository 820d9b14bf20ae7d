"""Runs a rendered chart's containers as processes. Only ports, host names and paths are changed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import yaml

from maculink.inference.local_triton import LocalTriton
from maculink.runtime.settings import load_settings
from maculink.runtime.supervisor import free_port
from tests.support.peers import REPOSITORY, program, run, wait_for

CHART = REPOSITORY / "helm/maculink"


def rendered(values):
    result = run(program("helm"), "template", "eye", CHART, "-f", "-", input=yaml.safe_dump(values))
    assert result.returncode == 0, result.stderr
    return {
        (m["kind"], m["metadata"]["name"].removeprefix("eye-maculink-")): m
        for m in yaml.safe_load_all(result.stdout)
        if m
    }


class Cluster:
    def __init__(self, folder, manifests, secrets):
        self._folder, self._manifests, self._secrets, self._processes = (
            folder,
            manifests,
            secrets,
            [],
        )
        self.data_dir, self.triton_metrics_port, self._triton_port = (
            folder / "data",
            free_port(),
            free_port(),
        )
        self.results_ports = [free_port(), free_port()]

    def close(self):
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()

    def container(self, kind, name):
        return self._manifests[kind, name]["spec"]["template"]["spec"]["containers"][0]

    def migrate(self):
        run(
            *self._command(job := self.container("Job", "migration")),
            env=self._environment(job),
            check=True,
        )

    def start_triton(self):
        (self.data_dir / "models").mkdir(parents=True)
        arguments = [self._local(each) for each in self.container("Deployment", "triton")["args"]]
        arguments += [
            f"--grpc-port={self._triton_port}",
            f"--metrics-port={self.triton_metrics_port}",
        ]
        arguments += [
            "--grpc-address=127.0.0.1",
            "--metrics-address=127.0.0.1",
            "--allow-http=false",
        ]
        self._processes.append(
            LocalTriton(load_settings().triton_dir).start(arguments, self._folder)
        )

    def start(self, name, **ports):
        """Returns the process, which has its `ports`."""
        container = self.container("Deployment", name)
        ports = {"web_port": free_port(), "port": free_port(), "mllp_port": free_port()} | ports
        environment = self._environment(container) | {
            f"MACULINK_{k.upper()}": str(v) for k, v in ports.items()
        }
        with (self._folder / "pods.log").open("ab") as log:
            process = subprocess.Popen(
                self._command(container), env=environment, stdout=log, stderr=log
            )
        process.name, process.ports, process.probe = (
            name,
            ports,
            container["readinessProbe"]["httpGet"]["path"],
        )
        self._processes.append(process)
        return process

    def wait_until_ready(self, process):
        def is_ready():
            assert process.poll() is None, (self._folder / "pods.log").read_text()
            try:
                url = f"http://127.0.0.1:{process.ports['web_port']}{process.probe}"
                return httpx2.get(url, trust_env=False, verify=False).status_code == 200
            except httpx2.TransportError:
                return False

        wait_for(lambda: is_ready() or time.sleep(0.3), seconds=180)

    def _command(self, container):
        return [
            str(Path(sys.executable).with_name(container["command"][0])),
            *container["command"][1:],
        ]

    def _environment(self, container):
        given = (
            dict(self._manifests["ConfigMap", "settings"]["data"]) if "envFrom" in container else {}
        )
        for variable in container["env"]:
            given[variable["name"]] = (
                variable.get("value") or self._secrets[variable["valueFrom"]["secretKeyRef"]["key"]]
            )
        return os.environ | {name: self._local(value) for name, value in given.items()}

    def _local(self, text):
        for there, here in {
            "/var/lib/maculink": self.data_dir,
            "/tmp/unused": self._folder / "unused",
            "/etc/tls": self._folder / "tls",
            "eye-maculink-triton:8001": f"127.0.0.1:{self._triton_port}",
            "eye-maculink-results:50051": f"127.0.0.1:{self.results_ports[0]}",
            "0.0.0.0": "127.0.0.1",
        }.items():
            text = text.replace(there, str(here))
        return text
