"""Judges every eye of a ledger by a trial's criteria, and accounts for each file and eye."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from maculink.chart.facts import Patient
from maculink.inference.repository import SERVED
from maculink.ledger import finds
from maculink.ledger.finds import Outcome
from maculink.ledger.ledger import Ledger
from maculink.report.catalogue import DISCLAIMER, evidence_name
from maculink.research.criteria import Criteria, Verdict
from maculink.research.opt_out import OptOuts
from maculink.research.population import scanned_people
from maculink.research.readings import READINGS, Candidate


class Judged(NamedTuple):
    verdict: Verdict
    unmet: int
    lag: float  # the lowest ranks first
    name: str  # the person's lasting one
    eye: str
    patient: Patient
    scan_id: int
    day: date | None
    readings: list[float | None]  # in the criteria's order, as are the verdicts
    verdicts: list[Verdict]
    evidence: str
    models: str


@dataclass(frozen=True)
class Screening:
    criteria: Criteria
    today: date
    eyes: list[Judged]  # ranked
    opted_out_eyes: int
    files: list[tuple[str, Outcome, str]]

    def funnel(self) -> dict[str, Any]:
        outcomes, reasons = Counter(f[1] for f in self.files), Counter(f[1:] for f in self.files)
        columns = zip(*(eye.verdicts for eye in self.eyes), strict=True)
        return {
            "found": len(self.files),
            **{outcome.value: outcomes[outcome] for outcome in Outcome},
            "reasons": {
                outcome.value: {why: n for (of, why), n in sorted(reasons.items()) if of is outcome}
                for outcome in (Outcome.UNREADABLE, Outcome.SKIPPED)
            },
            "eyes": {
                "found": len(self.eyes) + self.opted_out_eyes,
                "opted_out": self.opted_out_eyes,
                **_counts(Counter(eye.verdict for eye in self.eyes)),
            },
            "by_criterion": {
                name: _counts(Counter(verdicts))
                for name, verdicts in zip(self.criteria.criteria, columns, strict=False)
            },
            "as_of": str(self.today),
            "criteria": self.criteria.label,
            "models": sorted({eye.models for eye in self.eyes}),
            "disclaimer": DISCLAIMER,
        }


def screen(ledger: Ledger, criteria: Criteria, today: date, opt_outs: OptOuts) -> Screening:
    readers, rank_of = [READINGS[name] for name in criteria.criteria], READINGS[criteria.rank_by]
    eyes, opted_out = [], 0
    for person in scanned_people(ledger, today, only_newest_briefs=True):
        if opt_outs.excludes(person.identities):
            opted_out += len(person.eyes)
            continue
        for eye, seen in person.eyes.items():
            if (brief := person.briefs.get(seen[-1].scan_id)) is None:  # withdrawn just now
                continue
            candidate = Candidate(person, eye, seen[-1], brief, today)
            readings, score = [read(candidate) for read in readers], rank_of(candidate)
            verdicts = [judge(r) for judge, r in zip(criteria.judges, readings, strict=True)]
            atrophy, versions = brief.findings["atrophy"], brief.model_versions
            eyes.append(
                Judged(
                    criteria.overall(verdicts),
                    sum(verdicts),
                    math.inf if score is None else -score,
                    person.name,
                    eye,
                    person.identities[0] if person.identities else Patient(""),
                    seen[-1].scan_id,
                    seen[-1].day,
                    readings,
                    verdicts,
                    evidence_name(atrophy) if atrophy.evidence else "",
                    ", ".join([f"{name} {versions[name]}" for name in SERVED if name in versions]),
                )
            )
    with ledger.transaction() as db:
        files = list(finds.fates(db))
    eyes.sort(key=lambda eye: (eye.verdict, eye.unmet * bool(eye.verdict), eye.lag))
    return Screening(criteria, today, eyes, opted_out, files)


def _counts(verdicts: Counter[Verdict]) -> dict[str, int]:
    return {verdict.name.lower(): verdicts[verdict] for verdict in Verdict}
