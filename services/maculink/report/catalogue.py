"""Every measurement and finding, declared once. The SR, the JSON and the docs all read this."""

from collections.abc import Iterator
from typing import Any

from maculink.report.atrophy import ATROPHY, PROGNOSIS
from maculink.report.changes import CHANGES
from maculink.report.entries import Entries, Finding, Measurement
from maculink.report.findings import FINDINGS
from maculink.report.forecast import FORECAST
from maculink.report.measurements import MEASUREMENTS
from maculink.report.messages_pb2 import Analysis, Evidence, Report, Result
from maculink.report.progression import PROGRESSION

DISCLAIMER = "For research use. Not a medical device."

EXAMINED = (*FINDINGS, *MEASUREMENTS, *ATROPHY)
CATALOGUE: Entries[Any] = (*EXAMINED, *CHANGES, *PROGRESSION, *PROGNOSIS, *FORECAST)
AnyEntry = Measurement[Any] | Finding[Any]


def results(report: Report) -> Iterator[tuple[AnyEntry, Result]]:
    """In the catalogue's order. An entry that is newer than the report is left out, not zero."""
    for entry in CATALOGUE:
        if found := result_of(entry, report) or result_of(entry, report.analysis):
            yield entry, found


def result_of(entry: AnyEntry, holder: Analysis | Report) -> Result | None:
    results = holder.measurements if isinstance(entry, Measurement) else holder.findings
    return results.get(entry.key)


def condensed(report: Report) -> Report:
    """Only its values, states and evidence: small enough to be read by the hundred thousand."""
    brief = Report(model_versions=model_versions(report))
    for entry, result in results(report):
        kept = (brief.measurements if isinstance(entry, Measurement) else brief.findings)[entry.key]
        if result.HasField("value"):
            kept.value = result.value
        elif result.state:
            kept.state = result.state
        kept.evidence, kept.at_least = result.evidence, result.at_least
    return brief


def model_versions(report: Report) -> dict[str, str]:
    return dict(sorted({**report.analysis.model_versions, **report.model_versions}.items()))


def evidence_name(result: Result) -> str:
    return Evidence.Name(result.evidence).removeprefix("EVIDENCE_").lower()
