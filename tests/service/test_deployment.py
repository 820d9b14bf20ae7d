"""deploy/ and helm/. No container engine is needed, and none is used."""

import contextlib
import json
import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import kubernetes_validate
import pytest
import yaml

from maculink.demo.pacs import StandInPacs
from maculink.dicom.network import DestinationAway
from maculink.dicom.sender import c_store
from maculink.runtime.peers import Peer
from maculink.runtime.settings import Settings, load_settings
from maculink.runtime.supervisor import free_port
from tests.support import certificates, ehr, peers
from tests.support.cluster import CHART, Cluster, rendered
from tests.support.faults import faulty_studies
from tests.support.peers import REPOSITORY, need_triton, program, run, wait_for
from tests.support.scans import renewed, saved

DEPLOY = REPOSITORY / "deploy"
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
RULES = ALERTS["groups"][0]["rules"]
PANELS = json.loads((DEPLOY / "grafana/maculink.json").read_text())["panels"]
QUERIES = [rule["expr"] for rule in RULES] + [
    t["expr"] for p in PANELS for t in p.get("targets", [])
]
EVERYTHING_ON = {
    "tls": {"secretName": "tls"},
    "triton": {"gpus": 1},
    "listener": {"service": {"type": "LoadBalancer"}},
    "worker": {"autoscaling": {"backlogPerWorker": 5}},
    "ingress": {"enabled": True, "host": "maculink.example.org", "tlsSecretName": "web"},
    "networkPolicy": {"webFrom": [], "egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]},
}


def test_every_alert_fires_clears_and_has_a_runbook_entry():
    cases = sorted((REPOSITORY / "tests/alerts").glob("*.yml"))
    result = run(program("promtool"), "test", "rules", *cases)
    assert result.returncode == 0, result.stderr
    tested, runbook = (
        "".join(path.read_text() for path in cases),
        (REPOSITORY / "docs/runbook.md").read_text(),
    )
    for name in (rule["alert"] for rule in RULES):
        assert f'alertname="{name}"' in tested
        assert f"## {name}\n" in runbook


@pytest.mark.parametrize("values", [{}, EVERYTHING_ON])
def test_the_manifests_fit_kubernetes_schemas_and_no_pod_is_privileged(values):
    manifests = rendered(values)
    for (kind, _), manifest in manifests.items():
        if kind not in {"ServiceMonitor", "PrometheusRule"}:  # the operator's, not Kubernetes'
            kubernetes_validate.validate(manifest, "1.31", strict=True)
        if kind in {"Deployment", "Job"}:
            pod = manifest["spec"]["template"]["spec"]
            assert pod["securityContext"]["runAsNonRoot"]
            assert all(
                c["securityContext"]["readOnlyRootFilesystem"] and c["resources"]
                for c in pod["containers"]
            )
    assert manifests["PrometheusRule", "eye-maculink"]["spec"] == ALERTS
    assert ("nvidia.com/gpu" in json.dumps(manifests["Deployment", "triton"])) == bool(values)


def test_helm_lints_the_chart_and_refuses_a_secret_or_a_typo_among_its_values():
    run(program("helm"), "lint", "--strict", CHART, check=True)
    for bad in ("settings.database_url=postgresql://me:secret@db", "worker.replica=3"):
        assert "schema" in run(program("helm"), "template", CHART, "--set", bad).stderr


def test_compose_is_valid_and_so_are_the_settings_that_it_gives(monkeypatch):
    passwords = dict.fromkeys(["POSTGRES_PASSWORD", "GRAFANA_PASSWORD"], "test")
    command = (
        program("docker-compose"),
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    )
    services = json.loads(run(*command, env=os.environ | passwords, check=True).stdout)["services"]
    for name, value in services["results"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = load_settings(DEPLOY / "maculink.toml")
    assert settings.sender_at(services["orthanc"]["networks"]["default"]["ipv4_address"], "ORTHANC")
    mounted = (
        v["source"] for s in services.values() for v in s.get("volumes", []) if v["type"] == "bind"
    )
    assert all(map(os.path.exists, mounted))


@contextlib.contextmanager
def prometheus(folder, targets):
    """As deploy/ configures it, but for addresses and pace. Yields a function that queries it."""
    configuration = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    configuration["global"] = {"scrape_interval": "3s", "evaluation_interval": "1s"}
    for job in configuration["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        job["static_configs"] = [
            {"targets": [f"127.0.0.1:{port}" for port in targets[job["job_name"]]]}
        ]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
    (folder / "alerts.yml").write_text(
        yaml.safe_dump({"groups": [{"name": "a", "rules": [r | {"for": "1s"} for r in RULES]}]})
    )
    port = free_port()
    command = [
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with (
        peers.daemon(command, port, cwd=folder),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def query(expression):
            time.sleep(0.02)
            answer = client.get("/api/v1/query", params={"query": expression})
            return [each["metric"] for each in answer.raise_for_status().json()["data"]["result"]]

        wait_for(lambda: client.get("/-/ready").is_success)
        yield query


def test_the_chart_reports_every_scan_once_through_a_rolling_restart_and_prometheus_sees_it(
    scan, tmp_path, postgresql_url
):
    need_triton()
    redis_port, own = free_port(), Settings(ae_title="OCT", **certificates.issue(tmp_path / "tls"))
    with contextlib.ExitStack() as stack:
        stack.enter_context(peers.redis(redis_port))
        pacs = StandInPacs(tmp_path / "pacs")
        settings = {
            "silent": False,
            "pacs": pacs.address,
            "senders": [{"ae_title": "OCT", "address": "127.0.0.1"}],
        }
        manifests = rendered({"settings": settings, "tls": {"secretName": "tls"}})
        secrets = {"database_url": postgresql_url, "broker_url": f"redis://127.0.0.1:{redis_port}"}
        cluster = stack.enter_context(contextlib.closing(Cluster(tmp_path, manifests, secrets)))
        cluster.migrate()
        cluster.start_triton()
        pods = [cluster.start(name) for name in ("web", "listener", "listener", "worker", "worker")]
        pods += [
            cluster.start("results", results_address=f"127.0.0.1:{p}")
            for p in cluster.results_ports
        ]
        assert [
            manifests["Deployment", name]["spec"]["replicas"] for name in ("listener", "results")
        ] == [2, 2]
        for pod in pods:
            cluster.wait_until_ready(pod)
        listeners = [
            Peer(ae_title="MACULINK", host="127.0.0.1", port=p.ports["port"], tls=True)
            for p in pods[1:3]
        ]

        def push(instance):
            path = saved(instance, tmp_path)

            def is_stored():
                listeners.reverse()
                with contextlib.suppress(DestinationAway):
                    return c_store([path], listeners[0], own) or True

            wait_for(is_stored)
            return instance.StudyInstanceUID

        restarted, studies = threading.Event(), set()

        def keep_pushing():
            while not restarted.wait(1.5):
                studies.add(push(renewed(scan, PatientID=f"P{len(studies)}")))

        with ThreadPoolExecutor() as pool:
            pushing = pool.submit(keep_pushing)
            try:
                for replica in (0, 1):  # the Deployments roll side by side, each a pod at a time
                    for number in range(1 + replica, len(pods), 2):
                        (old := pods[number]).terminate()
                        assert old.wait(30) == 0
                        pods[number] = cluster.start(old.name, **old.ports)
                    for pod in pods:
                        cluster.wait_until_ready(pod)
            finally:
                restarted.set()
            pushing.result()

        web = httpx2.Client(
            base_url=f"http://127.0.0.1:{pods[0].ports['web_port']}", trust_env=False
        )

        def chart(*resources):
            web.post("/fhir", json=ehr.bundle(resources)).raise_for_status()

        visits = [ehr.observation(f"v{n}", 60 + n, f"2024-0{n}-01") for n in range(3, 9)]
        chart(*ehr.fhir_history(), *visits[:-1])
        studies.add(
            push(renewed(scan, PatientID="007", IssuerOfPatientID="EYE", StudyDate="20240701"))
        )
        wait_for(lambda: len(set(pacs.received)) >= 2 * len(studies))
        chart(visits[-1])
        assert len(studies) > 4
        assert faulty_studies(tmp_path / "pacs", studies) == {}

        targets = {
            "maculink": [pod.ports["web_port"] for pod in pods],
            "maculink-triton": [cluster.triton_metrics_port],
        }
        query = stack.enter_context(prometheus(tmp_path, targets))

        def firing():
            return {alert["alertname"] for alert in query('ALERTS{alertstate="firing"}')}

        wait_for(lambda: len(query("up == 1")) == len(pods) + 1)
        wait_for(lambda: not firing())
        pacs.close()
        push(renewed(scan))
        wait_for(lambda: firing() == {"MaculinkDestinationAway"})
        names = set(re.findall(r"maculink_\w+", " ".join(QUERIES)))
        wait_for(lambda: query("maculink_forecasts_scored == 1"))
        assert [name for name in names if not query(name)] == []
        for expression in QUERIES:
            query(expression)
        stack.enter_context(contextlib.closing(StandInPacs(tmp_path / "pacs", pacs.port)))
        wait_for(lambda: not firing())
