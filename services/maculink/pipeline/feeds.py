"""What a live EHR feed sends becomes durable, in the caller's transaction."""

import functools
import time
from collections.abc import Sequence

from sqlalchemy import Connection

from maculink.chart.facts import Entry, Fact, Link, Rejection
from maculink.feeds.acuity import Scale
from maculink.feeds.interpreter import Interpreter
from maculink.feeds.rules import Rules
from maculink.ledger import charts, installed
from maculink.runtime.metrics import EHR_MESSAGES
from maculink.runtime.settings import Settings

FEEDS = ("hl7", "fhir_post", "fhir_poll", "dicom", "import")
FRESHNESS_STEP_S = 10.0
_noted_at: dict[tuple[object, str], float] = {}


def site_interpreter(settings: Settings) -> Interpreter:
    scale = Scale(settings.acuity_scale) if settings.acuity_scale else None
    return Interpreter(Rules(settings.ehr_rules), scale)


@functools.cache
def shipped_interpreter() -> Interpreter:
    """For a source that leaves nothing to a site's rules."""
    return Interpreter(Rules())


def record_live(db: Connection, feed: str, entries: Sequence[Entry]) -> list[Rejection]:
    """Returns the rejections that are the sender's fault."""
    faults = [entry for entry in entries if isinstance(entry, Rejection) and entry.is_fault]
    charts.add_facts(db, [charts.flattened(e) for e in entries if isinstance(e, Fact)])
    charts.add_links(db, [entry for entry in entries if isinstance(entry, Link)])
    charts.add_rejections(db, faults)
    # Not for every message, which would cost a busy feed a fifth of its speed.
    if time.time() - _noted_at.get((db.engine, feed), 0) > FRESHNESS_STEP_S:
        note_heard(db, feed)
    EHR_MESSAGES.labels(feed, "faulty" if faults else "accepted").inc()
    return faults


def note_heard(db: Connection, feed: str) -> None:
    _noted_at[db.engine, feed] = now = time.time()
    installed.set_value(db, f"ehr.heard.{feed}", str(now))


def last_heard_from_any(db: Connection) -> float:
    """0 if none has ever sent anything."""
    return max(last_heard(db).values(), default=0)


def last_heard(db: Connection) -> dict[str, float]:
    """In seconds since 1970, for each feed that has ever sent anything."""
    times = {feed: installed.value(db, f"ehr.heard.{feed}") for feed in FEEDS}
    return {feed: float(at) for feed, at in times.items() if at}
