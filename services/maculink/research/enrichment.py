"""What a test's operating point yields in recruitment, as in eTable 3 of Dow et al."""

from pathlib import Path
from typing import Any, NamedTuple

from maculink.runtime.errors import MaculinkError

ENROLLED = 1000


class Yield(NamedTuple):
    flagged_per_1000: float
    screened: float  # to enrol 1,000 who are flagged
    progressing: float  # among those 1,000
    enrichment: float  # against enrolling without the test


def screening_yield(sensitivity: float, specificity: float, incidence: float) -> Yield:
    rightly = sensitivity * incidence
    flagged = rightly + (1 - specificity) * (1 - incidence)
    if not (flagged and incidence):
        raise MaculinkError("With those figures nobody is flagged, or nobody progresses.")
    return Yield(
        1000 * flagged,
        ENROLLED / flagged,
        ENROLLED * rightly / flagged,
        rightly / flagged / incidence,
    )


def operating_points(card_path: Path | None, repository: Path | None) -> tuple[str, dict[str, Any]]:
    """The level of evidence for a model's risk of conversion, and each point by its name."""
    from pydantic import ValidationError  # the arithmetic alone needs none of these

    from maculink.inference.card import Card
    from maculink.inference.repository import GA_PROGRESSION, newest
    from maculink.report.entries import OtherOutput

    path = card_path or newest(repository, GA_PROGRESSION).card_path
    try:
        card = Card.model_validate_json(path.read_bytes())
    except ValidationError:
        raise MaculinkError(f"{path} is not a model's card.") from None
    scores: Any = card.test_scores.get(OtherOutput.GA_CONVERSION)
    if not scores or not (evidence := card.evidence.get(OtherOutput.GA_CONVERSION)):
        raise MaculinkError(
            "That model does not predict conversion. Give --sensitivity and --specificity, or "
            "train it on this site's outcomes."
        )
    return evidence.level, scores["operating_points"]
