"""How a model on trial differs from the active one, on the same scans. Neither is the truth."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from maculink.report.catalogue import CATALOGUE, result_of
from maculink.report.entries import Measurement
from maculink.report.messages_pb2 import Report, Result


class Difference(NamedTuple):
    key: str
    unit: str
    both: int  # scans on which both assessed it
    only_active: int
    only_candidate: int
    differing: int
    mean_change: float | None  # the candidate's less the active one's
    largest_change: float | None


def differences(pairs: Sequence[tuple[Report, Report]]) -> Iterator[Difference]:
    """For each entry that either ever assessed."""
    for entry in CATALOGUE:
        results = [[result_of(entry, report) or Result() for report in pair] for pair in pairs]
        both = [(old, new) for old, new in results if old.evidence and new.evidence]
        active, candidate = (sum(bool(pair[side].evidence) for pair in results) for side in (0, 1))
        unit = entry.unit if isinstance(entry, Measurement) else None
        changes = [new.value - old.value for old, new in both if unit]
        if active or candidate:
            yield Difference(
                entry.key,
                unit.ucum if unit else "",
                len(both),
                active - len(both),
                candidate - len(both),
                sum((old.value, old.state) != (new.value, new.state) for old, new in both),
                round(fmean(changes), 3) if changes else None,
                round(sorted(changes, key=abs)[-1], 3) if changes else None,
            )
