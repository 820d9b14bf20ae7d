"""`maculink ehr`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from maculink.cli.options import Config, DataDir, Issuer, Json, open_ledger, start
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.chart.facts import Rejection
    from maculink.feeds.visits import TableOptions
    from maculink.ledger.ledger import Ledger
    from maculink.runtime.settings import Settings

ehr = typer.Typer(help="Acuity, injections and diagnoses from the EHR.", no_args_is_help=True)


@ehr.command("import")
def import_files(
    paths: Annotated[
        list[Path],
        typer.Argument(
            exists=True, help="HL7, FHIR, BDT, GDT, DICOM, CSV or Excel files, or folders."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read and report, but store nothing.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Remove what this same import added.")
    ] = False,
    issuer: Issuer = "",
    scale: Annotated[
        Literal["letters", "logmar", "decimal"] | None,
        typer.Option(help="Of the acuities that have no unit."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADING=COLUMN", help="What a table's heading stands for. Repeatable."
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="For a table's dates such as 03/04/2024.")
    ] = None,
    id_digits: Annotated[
        int, typer.Option(min=0, max=64, help="Put back the zeros that a table's identifiers lost.")
    ] = 0,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Import files. Exits with 1 if anything was rejected, after storing all the rest."""
    from maculink.feeds.dates import Order
    from maculink.feeds.visits import TableOptions
    from maculink.ledger.ledger import has_ledger

    settings = start(config, data_dir=data_dir, acuity_scale=scale)
    if any("=" not in pair for pair in column or ()):
        raise MaculinkError("Write --column as HEADING=COLUMN, such as 'Visus RA=va_decimal_r'.")
    ledger = (
        open_ledger(settings, may_create=not undo) if has_ledger(settings) or not dry_run else None
    )
    options = TableOptions(
        columns={
            pair.rpartition("=")[0]: pair.rpartition("=")[2].strip().lower()
            for pair in column or ()
        },
        date_order=Order(date_order) if date_order else None,
        id_digits=id_digits,
        issuer=issuer,
    )
    if import_paths(paths, settings, ledger, options, dry_run=dry_run, undo=undo, as_json=as_json):
        raise typer.Exit(1)


def import_paths(
    paths: list[Path],
    settings: "Settings",
    ledger: "Ledger | None",
    options: "TableOptions",
    *,
    dry_run: bool = False,
    undo: bool = False,
    as_json: bool = False,
) -> int:
    """Returns how many entries were rejected."""
    from dataclasses import replace
    from functools import partial

    from rich.console import Console
    from rich.progress import Progress

    from maculink.cli.terminal import say
    from maculink.feeds.files import Files
    from maculink.ledger.people import numbers_without_their_zeros
    from maculink.pipeline.feeds import site_interpreter
    from maculink.pipeline.imports import Tally, import_entries

    if ledger:
        with ledger.transaction() as db:
            options = replace(options, stripped_identifiers=numbers_without_their_zeros(db))
    found = [
        f
        for path in paths
        for f in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if f.is_file()
    ]
    files, tally, listed = Files(found, site_interpreter(settings), options), Tally(), []

    def report(rejection: "Rejection") -> None:
        if as_json:
            listed.append(
                rejection._asdict() | {"origin": ", ".join(filter(None, rejection.origin))}
            )
        else:
            verdict = "Rejected" if rejection.is_fault else "Skipped"
            quoted = f" [{rejection.text[:80]}]" * bool(rejection.text)
            say(f"{verdict} {', '.join(filter(None, rejection.origin))}: {rejection.cause}{quoted}")

    console = Console(stderr=True)
    with Progress(
        console=console,
        disable=not console.is_terminal,
        transient=True,
        redirect_stdout=Console().is_terminal,
    ) as progress:
        bar = progress.add_task("Importing", total=2 * len(found))

        def advance(halves_done: int, share: float) -> None:
            progress.update(bar, completed=halves_done + share)

        for number, path in enumerate(found):
            entries = files.read(path, partial(advance, 2 * number))
            import_entries(
                path.name,
                entries,
                None if dry_run else ledger,
                tally,
                report,
                partial(advance, 2 * number + 1),
                undo=undo,
            )

    counts = {str(kind): count for kind, count in sorted(tally.facts.items())} | (
        {"merge": tally.links} if tally.links else {}
    )
    if as_json:
        print(
            json.dumps(
                {
                    "facts": counts,
                    "rejections": listed,
                    "ignored_columns": sorted(files.ignored_columns),
                },
                indent=2,
            )
        )
    else:
        if files.ignored_columns:
            say(f"Columns that were not used: {', '.join(sorted(files.ignored_columns))}.")
        verb = "Would store" if dry_run else "Removed" if undo else "Stored"
        summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) or "nothing"
        say(f"{verb}: {summary}. Rejected: {tally.rejected:,}. Skipped: {tally.skipped:,}.")
    return tally.rejected


@ehr.command()
def show(
    patient: Annotated[str, typer.Argument(help="The patient's identifier.")],
    issuer: Annotated[
        str | None, typer.Option(help="Needed if several know that identifier.")
    ] = None,
    sources: Annotated[
        bool, typer.Option("--sources", help="Add each fact's origin and text.")
    ] = False,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """One patient's record."""
    from maculink.chart.as_json import facts_as_json
    from maculink.pipeline.charts import find_chart

    chart = find_chart(open_ledger(start(config, data_dir=data_dir)), patient, issuer)
    _print(chart.as_json() | ({"sources": facts_as_json(chart.facts)} if sources else {}), as_json)


@ehr.command()
def status(
    limit: Annotated[int, typer.Option(min=1, help="How many rejections to list.")] = 50,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """When each feed last sent, what it sent in vain, and birth dates that contradict a scan's."""
    from maculink.ledger.charts import recent_rejections
    from maculink.pipeline.charts import birth_date_conflicts
    from maculink.pipeline.feeds import last_heard
    from maculink.pipeline.whereabouts import local_time

    ledger = open_ledger(start(config, data_dir=data_dir))
    shown = ["source", "place", "reason", "cause", *["text"] * as_json]
    with ledger.transaction() as db:
        found = {
            "feeds": [
                {"feed": feed, "last_heard": local_time(at)} for feed, at in last_heard(db).items()
            ],
            "rejections": [
                {"received": local_time(row.received_at)}
                | {name: getattr(row, name) for name in shown}
                for row in recent_rejections(db, limit)
            ],
            "conflicts": list(birth_date_conflicts(db, ledger)),
        }
    _print(found, as_json)


def _print(parts: dict[str, Any], as_json: bool) -> None:
    from maculink.cli.terminal import say, show_table

    if as_json:
        print(json.dumps(parts, indent=2))
        return
    for name, part in parts.items():
        title = name.replace("_", " ").capitalize()
        if part and isinstance(part, list):
            columns = list(dict.fromkeys(key for row in part for key in row))
            cells = (
                [row.get(c) if row.get(c) is not None else "" for c in columns] for row in part
            )
            show_table(title, columns, cells)
        else:
            say(f"{title}: {part or 'none recorded'}")
