"""How the clinic's recent results are spread, and how its forecasts have turned out."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from maculink.chart.record import Record
from maculink.ledger import charts, summaries
from maculink.ledger.ledger import Ledger
from maculink.report.catalogue import CATALOGUE
from maculink.report.entries import Finding
from maculink.report.messages_pb2 import Report

WINDOW_S, WINDOW_SCANS = 7 * 86_400, 500


class Shares(NamedTuple):
    scans: int
    not_assessed: dict[str, float]  # by catalogue key
    states: dict[tuple[str, str], float]  # by finding and state


class Accuracy(NamedTuple):
    forecasts: int
    error_letters: float
    coverage: float  # of the 80% range


def recent_shares(ledger: Ledger) -> Shares:
    with ledger.transaction() as db:
        briefs: Sequence[Report] = summaries.of_the_clinic(db, WINDOW_S, WINDOW_SCANS)
    if not briefs:
        return Shares(0, {}, {})
    states = Counter((key, result.state) for b in briefs for key, result in b.findings.items())
    assessed = Counter(
        key
        for brief in briefs
        for results in (brief.findings, brief.measurements)
        for key, result in results.items()
        if result.evidence
    )
    findings = (entry for entry in CATALOGUE if isinstance(entry, Finding))
    return Shares(
        len(briefs),
        {entry.key: 1 - assessed[entry.key] / len(briefs) for entry in CATALOGUE},
        {(f.key, s): states[f.key, s] / len(briefs) for f in findings for s in f.states},
    )


def forecast_accuracy(ledger: Ledger) -> Accuracy | None:
    """Of the newest forecasts for a next visit that has since taken place."""
    with ledger.transaction() as db:
        issued = summaries.forecasts_with_a_later_acuity(db, WINDOW_SCANS)
    outcomes = {}  # repeats of a scan make the same forecast
    for forecast in issued:
        with ledger.transaction() as db:
            own = charts.facts_of(db, ledger.people.person(db, forecast.patient_id))
        later = [
            a for a in Record.of(own).acuity_of(forecast.eye) if str(a.day) > forecast.from_day
        ]
        if later:
            true, key = later[0].letters, (forecast.patient_id, forecast.eye, forecast.from_day)
            outcomes[key] = abs(true - forecast.letters), forecast.low <= true <= forecast.high
    if not outcomes:
        return None
    errors, covered = zip(*outcomes.values(), strict=True)
    return Accuracy(len(errors), sum(errors) / len(errors), sum(covered) / len(covered))
