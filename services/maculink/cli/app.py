"""The `maculink` command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from maculink import __version__
from maculink.cli import (
    acuity,
    analyze,
    backfill,
    dashboard,
    demo,
    ehr,
    jobs,
    models,
    outcomes,
    screen,
    screen_yield,
    serve,
    train,
    upkeep,
    versions,
)
from maculink.runtime.errors import MaculinkError

app = typer.Typer(
    help="Retinal OCT analysis beside the PACS. For research use, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print patient data from local variables
    rich_markup_mode=None,
)
COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo.demo, demo.demo_archive, serve.serve, analyze.analyze),
    *(upkeep.check, jobs.jobs, jobs.erase, upkeep.backup, upkeep.restore, upkeep.migrate),
    *(dashboard.token, dashboard.grades, acuity.forecast, acuity.cohort),
    *(backfill.backfill, screen.screen, screen_yield.screen_yield, outcomes.outcomes),
    models.evaluate,
)
for command in COMMANDS:
    app.command()(command)
app.command(hidden=True)(serve.run_service)
app.add_typer(ehr.ehr, name="ehr")
app.add_typer(jobs.sending, name="sending")
app.add_typer(versions.models, name="models")
app.add_typer(models.triton, name="triton")
app.add_typer(train.train, name="train")


@app.callback(invoke_without_command=True)
def options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="maculink")
    except (MaculinkError, OSError) as error:
        sys.exit(f"maculink: {error}")
