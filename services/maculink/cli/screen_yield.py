"""`maculink screen-yield`."""

import contextlib
import json
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.options import (
    Config,
    Json,
    ModelsDir,
    start,
)
from maculink.runtime.errors import MaculinkError


def share(written: str) -> float:
    """Such as 0.03, 0,03 or 3%."""
    number = written.strip().replace(",", ".")
    with contextlib.suppress(ValueError):
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        if 0 <= value <= 1:
            return value
    raise typer.BadParameter("write a share from 0 to 1, or a percentage with its sign, such as 3%")


def screen_yield(
    incidence: Annotated[
        float, typer.Option(parser=share, help="The share who progress in a year.")
    ],
    sensitivity: Annotated[float | None, typer.Option(parser=share)] = None,
    specificity: Annotated[float | None, typer.Option(parser=share)] = None,
    card: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A card.json. By default, that of models_dir."
        ),
    ] = None,
    as_json: Json = False,
    config: Config = None,
    models_dir: ModelsDir = None,
) -> None:
    """How many must be screened to enrol 1,000, and how many of those would progress."""
    from maculink.cli.terminal import show_table
    from maculink.research.enrichment import operating_points, screening_yield

    if sensitivity is not None and specificity is not None and not card:
        yields = {"Given": screening_yield(sensitivity, specificity, incidence)}
        answer: dict[str, object] = dict(yields["Given"]._asdict())
    elif sensitivity is None and specificity is None:
        level, points = operating_points(card, start(config, models_dir=models_dir).models_dir)
        yields = {
            f"{name} ({level})": screening_yield(p["sensitivity"], p["specificity"], incidence)
            for name, p in points.items()
        }
        pairs = zip(points.items(), yields.values(), strict=True)
        answer = {
            "evidence": level,
            "operating_points": {n: p | y._asdict() for (n, p), y in pairs},
        }
    else:
        raise MaculinkError("Give both --sensitivity and --specificity, or else a model's card.")
    if as_json:
        print(json.dumps(answer, indent=2))
        return
    show_table(
        f"To enrol 1,000 who are flagged, where {100 * incidence:g}% progress in a year",
        ["Operating point", "Flagged per 1,000", "Screened", "Progressing", "Enrichment"],
        (
            [name, *(f"{n:,.0f}" for n in y[:3]), f"{y.enrichment:.1f}"]
            for name, y in yields.items()
        ),
    )
