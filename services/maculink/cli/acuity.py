"""`maculink forecast` and `maculink cohort`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maculink.cli.options import Config, DataDir, ModelsDir, open_ledger, start
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.evaluation.eyes import Eye
    from maculink.runtime.settings import Settings

EyesFolder = Annotated[
    Path | None,
    typer.Argument(help="A folder with a visits.csv, or a data folder. By default, the ledger."),
]


def forecast(
    visits: Annotated[
        Path, typer.Argument(help="A table of patient_id, eye, day, va_letters and injected.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write.")],
    eyes: Annotated[
        Path | None, typer.Option(help="A table of each eye's diagnosis, sex and age.")
    ] = None,
    chances: Annotated[bool, typer.Option("--chances", help="Add each outlook's chance.")] = False,
    config: Config = None,
    models_dir: ModelsDir = None,
) -> None:
    """Forecast each eye's acuity from its last visit."""
    from maculink.evaluation.eyes import read_eyes
    from maculink.inference.acuity import AcuityModel
    from maculink.inference.repository import ACUITY, newest
    from maculink.research.forecasts import CHANCE_COLUMNS, COLUMNS, forecast_rows
    from maculink.runtime.table import write_table

    settings = start(config, models_dir=models_dir)
    if out.exists() and any(out.samefile(source) for source in (visits, eyes) if source):
        raise MaculinkError("--out names one of the tables that are read.")
    model, found = AcuityModel(newest(settings.models_dir, ACUITY)), read_eyes(visits, eyes)
    header, rows = COLUMNS + CHANCE_COLUMNS * chances, list(forecast_rows(found, model))
    write_table(out, header, (row[: len(header)] for row in rows))
    missing = sum(row[2] == "next" and row[3] == "" for row in rows)
    print(
        f"Wrote {out}: {len(found) - missing:,} eyes forecast, {missing:,} not assessed.",
        file=sys.stderr,
    )


def cohort(
    directory: EyesFolder = None,
    out: Annotated[Path, typer.Option(help="The folder for tables and plots.")] = Path(
        "maculink-cohort"
    ),
    key_file: Annotated[
        Path | None,
        typer.Option(
            help="The secret for pseudonyms, made if missing. By default, the data folder's."
        ),
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Winners, stabilizers and losers by disease, and a pseudonymised row for each eye."""
    import secrets

    from maculink.cli.terminal import show_table
    from maculink.research.cohort import Comparison, Shares, cohorts
    from maculink.research.cohort_plot import plot_shares
    from maculink.research.eye_tables import Pseudonyms, write_eye_tables
    from maculink.runtime.table import write_table

    eyes, settings = load_eyes(directory, start(config, data_dir=data_dir), with_scans=False)
    if not (found := cohorts(eyes)):
        raise MaculinkError("No eye has two acuities and neovascular AMD, DME or a vein occlusion.")
    key_file = key_file or (settings.pseudonym_key_file if settings else None)
    if key_file and out.resolve() in key_file.resolve().parents:
        raise MaculinkError(
            "The key must not lie among the tables that it protects. Choose another --out."
        )
    pseudonyms = Pseudonyms.from_file(key_file) if key_file else Pseudonyms(secrets.token_bytes(32))

    out.mkdir(parents=True, exist_ok=True)
    shares = [row for each in found for row in each.shares()]
    tests = [row for each in found for row in each.comparisons()]
    write_table(out / "outcomes.csv", Shares._fields, shares)
    write_table(out / "tests.csv", Comparison._fields, tests)
    plot_shares(shares, out / "outcomes.png")
    write_eye_tables(eyes, pseudonyms, out)
    columns = ["Disease", "Years", "Eyes", "Winners %", "Stabilizers %", "Losers %"]
    show_table(
        "From first to last visit",
        columns,
        ((r.disease, *r[2:4], *r[5:8]) for r in shares if not r.comorbidity),
    )
    columns = ["Disease", "First", "Second", "t", "p", "Cohen's d"]
    show_table(
        "Student's t-tests, positive where the second did worse",
        columns,
        ((*r[:3], *r[5:]) for r in tests),
    )
    print(f"Wrote {out}.")


def evaluate_acuity(
    directory: Path, settings: "Settings", predictions: Path | None, as_json: bool
) -> None:
    from maculink.cli.display import show_forecast_scores
    from maculink.evaluation.acuity import score_served
    from maculink.inference.acuity import AcuityModel
    from maculink.inference.repository import ACUITY, newest

    model = AcuityModel(newest(settings.models_dir, ACUITY))
    scores = score_served(model, load_eyes(directory, settings, with_scans=True)[0], predictions)
    if as_json:
        print(json.dumps({"model": model.label, **scores}, indent=2))
    else:
        show_forecast_scores(scores)


def load_eyes(
    directory: Path | None, settings: "Settings", *, with_scans: bool
) -> tuple[list["Eye"], "Settings | None"]:
    """With the settings of the ledger that they came from, if they did."""
    from maculink.evaluation.eyes import eyes_in_folder, eyes_in_ledger
    from maculink.ledger.ledger import has_ledger

    if directory:
        settings = settings.model_copy(update={"data_dir": directory.resolve(), "database_url": ""})
        if (directory / "visits.csv").exists() or not has_ledger(settings):
            return eyes_in_folder(directory), None
    return list(eyes_in_ledger(open_ledger(settings), with_scans=with_scans)), settings
