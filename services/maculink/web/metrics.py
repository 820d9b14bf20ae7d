"""What the ledger knows of the whole installation. Every dashboard replica gives the same."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from maculink.inference.repository import ModelVersion
from maculink.ledger import jobs, listings
from maculink.ledger.arrivals import Purpose
from maculink.ledger.ledger import Ledger
from maculink.pipeline import sending
from maculink.pipeline.feeds import last_heard
from maculink.pipeline.model_versions import Lineup
from maculink.research.drift import forecast_accuracy, recent_shares
from maculink.runtime.errors import Outage
from maculink.runtime.settings import Settings
from maculink.web.snapshot import Snapshot

ACCURACY_MAX_AGE_S = 120


class LedgerCollector(Collector):
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self._accuracy = Snapshot(functools.partial(forecast_accuracy, ledger), ACCURACY_MAX_AGE_S)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge(
            "disk_free_bytes", "On the data folder's disk.", self._ledger.files.free_bytes()
        )
        yield _gauge(
            "disk_reserve_bytes", "Below it, scans are refused.", self._settings.min_free_gb * 1e9
        )
        with contextlib.suppress(DBAPIError, Outage):  # `maculink_ready` shows it
            with self._ledger.transaction() as db:
                families = [*self._queue(db), *self._installation(db)]
            yield from families
            yield from self._drift()

    def _queue(self, db: Connection) -> Iterator[GaugeMetricFamily]:
        names = [destination.name for destination in self._settings.all_destinations]
        lanes = [
            (s.value, d) for s in jobs.Stage for d in (names if s in jobs.SENDING_STAGES else [""])
        ]
        counts, oldest_s = Counter[tuple[str, ...]](), dict.fromkeys(lanes, 0.0)
        backlog = Counter(
            {(stage.value, p.name.lower()): 0 for stage in jobs.Stage for p in Purpose}
        )
        for row in jobs.tally(db):
            counts[row.stage, row.state, row.reason, row.destination] += row.jobs
            if row.state in jobs.OPEN_STATES:
                backlog[row.stage, Purpose(row.priority).name.lower()] += row.jobs
                if row.priority == Purpose.CLINIC:  # the others are meant to wait
                    lane = row.stage, row.destination
                    oldest_s[lane] = max(oldest_s.get(lane, 0), row.oldest_s)
        yield _gauges("jobs", "Unfinished jobs.", "stage state reason destination", counts)
        yield _gauges("backlog", "Jobs that wait or run.", "stage priority", backlog)
        yield _gauges(
            "oldest_open_job_seconds", "Of the clinic's scans.", "stage destination", oldest_s
        )

    def _installation(self, db: Connection) -> Iterator[GaugeMetricFamily]:
        yield _gauge(
            "last_scan_timestamp_seconds", "From the clinic.", listings.last_received_at(db)
        )
        heard = {(feed,): at for feed, at in last_heard(db).items()}
        yield _gauges(
            "last_ehr_timestamp_seconds", "When a feed last sent anything.", "feed", heard
        )
        yield _gauge("sending_stopped", "Whether the switch is off.", sending.is_stopped(db))
        lineup = Lineup.of(db, self._settings)
        roles = [(v, "active") for v in lineup.active.values()] + [(lineup.shadow, "shadow")]
        models = {(v.name, str(v.number), _label(v), role): 1 for v, role in roles if v}
        yield _gauges("model_info", "Versions in use.", "model version label role", models)

    def _drift(self) -> Iterator[GaugeMetricFamily]:
        shares = recent_shares(self._ledger)
        low = [shares.states.get(("scan_quality", state), 0) for state in ("reduced", "poor")]
        unassessed = {(key,): share for key, share in shares.not_assessed.items()}
        yield _gauge("drift_scans", "Recent scans, of which the shares are.", shares.scans)
        yield _gauge("low_quality_share", "Reduced or poor.", sum(low) if shares.scans else None)
        yield _gauges("not_assessed_share", "Of each catalogue entry.", "entry", unassessed)
        yield _gauges(
            "finding_share", "Of each state of each finding.", "finding state", shares.states
        )
        scored, error_letters, coverage = self._accuracy.get()[0] or (0, None, None)
        yield _gauge("forecasts_scored", "Recent forecasts whose next visit is known.", scored)
        yield _gauge("forecast_error_letters", "Their mean absolute error.", error_letters)
        yield _gauge("forecast_coverage", "The share within their 80% range.", coverage)


@functools.cache
def _label(version: ModelVersion) -> str:
    return version.label  # it reads and checks the weights


def _gauge(name: str, meaning: str, value: float | None) -> GaugeMetricFamily:
    """What is unknown has no sample."""
    return GaugeMetricFamily(f"maculink_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"maculink_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family
