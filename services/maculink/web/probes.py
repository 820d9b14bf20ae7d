"""Health, readiness and metrics of all the services under one supervisor."""

import contextlib
import http.client
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from maculink.runtime.supervisor import Assignment


def probe_router(assignment: Assignment, *collectors: Collector) -> APIRouter:
    router, registry = APIRouter(tags=["Probes"]), CollectorRegistry()
    MultiProcessCollector(registry, str(assignment.run_dir))  # type: ignore[no-untyped-call]
    for collector in (_Supervised(assignment), *collectors):
        registry.register(collector)

    @router.get("/healthz")
    async def alive() -> dict[str, bool]:
        return {"alive": True}

    @router.get("/readyz")
    async def ready() -> JSONResponse:
        services = assignment.readiness_by_service()
        return JSONResponse(services, status_code=200 if all(services.values()) else 503)

    @router.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


class _Supervised(Collector):
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment

    def collect(self) -> Iterator[Metric]:
        ready = GaugeMetricFamily(
            "maculink_ready", "Whether a service is ready.", labels=["service"]
        )
        for service, is_ready in self._assignment.readiness_by_service().items():
            ready.add_metric([service], is_ready)
        yield ready
        if port := self._assignment.triton_metrics_port:
            yield from _tritons_own(port)


def _tritons_own(port: int) -> Iterator[Metric]:
    """Under the names that deploy/ and helm/ give them too."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
        connection.request("GET", "/metrics")
        for family in text_string_to_metric_families(connection.getresponse().read().decode()):
            name = family.name.replace("nv_", "maculink_triton_", 1)
            relayed = Metric(name, family.documentation, "unknown")
            relayed.samples = [sample._replace(name=name) for sample in family.samples]
            yield relayed
