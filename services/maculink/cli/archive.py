"""`maculink backfill`, `screen`, `screen-yield` and `outcomes`."""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maculink.cli.options import Config, DataDir, Json, ModelsDir, open_ledger, start
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.ledger.ledger import Ledger
    from maculink.runtime.settings import Settings

DAY_FORMS = ["%Y-%m-%d", "%Y%m%d"]
Folders = Annotated[
    list[Path] | None, typer.Argument(exists=True, help="Folders of anything, or files.")
]
OptOut = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A table of patient_id, of those to leave out."),
]
Issuer = Annotated[str, typer.Option(help="Of the identifiers for which a file names none.")]


def backfill(
    paths: Folders = None,
    first: Annotated[
        datetime | None, typer.Option("--from", formats=DAY_FORMS, help="From the PACS.")
    ] = None,
    last: Annotated[
        datetime | None, typer.Option("--to", formats=DAY_FORMS, help="By default, yesterday.")
    ] = None,
    per_hour: Annotated[float | None, typer.Option(min=1, help="At most so many scans.")] = None,
    ahead: Annotated[int, typer.Option(min=1, help="How many scans may wait for the workers.")] = 8,
    link: Annotated[bool, typer.Option("--link", help="Leave the files where they are.")] = False,
    issuer: Issuer = "",
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Have the running workers analyse an archive, behind the clinic. Run it again to resume."""
    from maculink.cli.terminal import phases
    from maculink.pipeline import backfill as feeds
    from maculink.pipeline.files import walk
    from maculink.pipeline.ingest import Intake

    if bool(paths) == bool(first) or (last and not first):
        raise MaculinkError("Give either folders, or --from and perhaps --to.")
    settings = start(config, data_dir=data_dir)
    ledger, faults = open_ledger(settings), 0
    intake, throttle = Intake(ledger, settings), feeds.Throttle(ledger, ahead, per_hour)
    with phases() as phase:
        if paths:
            feed = feeds.FolderFeed(intake, link=link, issuer=issuer, before_scan=throttle.wait)
            advance = phase("Files", sum(1 for _ in walk(paths, [settings.data_dir])))
            for path in walk(paths, [settings.data_dir]):
                feed.take(path)
                advance()
        elif first:
            # Today's scans may still be on their way from the clinic, and must get their reports.
            until = min(last.date() if last else date.max, date.today() - timedelta(1))
            if first.date() > until:
                raise MaculinkError("--from must be no later than --to, and before today.")
            studies = list(feeds.studies_between(settings, first.date(), until))
            faults = feeds.take_studies(
                intake, settings, studies, throttle, phase("Studies", len(studies))
            )
        throttle.wait_for_the_rest()
    if faults:
        raise MaculinkError(f"{faults} studies could not be retrieved. Run it again to retry them.")
    print("The archive is analysed. `maculink jobs --failed` lists the scans that got no numbers.")


def screen(
    paths: Folders = None,
    out: Annotated[Path, typer.Option(help="For the table, the page and the funnel.")] = Path(
        "maculink-screening"
    ),
    criteria: Annotated[
        str, typer.Option(help="A TOML file, or one of established-ga and likely-to-convert.")
    ] = "established-ga",
    as_of: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMS, help="By default, today.")
    ] = None,
    opt_out: OptOut = None,
    pseudonymise: Annotated[
        bool, typer.Option("--pseudonymise", help="Hide identifiers and dates.")
    ] = False,
    ehr: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="With folders: an EHR file. Repeatable."),
    ] = None,
    work: Annotated[
        Path | None,
        typer.Option(help="With folders: where analyses are kept. By default, OUT-work."),
    ] = None,
    issuer: Issuer = "",
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
    models_dir: ModelsDir = None,
) -> None:
    """Rank eyes by a trial's criteria: the ledger's, or those of folders with no server."""
    import gc

    from maculink.research.criteria import load_criteria
    from maculink.research.eye_tables import Pseudonyms
    from maculink.research.opt_out import OptOuts
    from maculink.research.screening import screen as judge
    from maculink.research.shortlist import write_shortlist

    settings, out = start(config, data_dir=data_dir, models_dir=models_dir), out.resolve()
    wanted, opt_outs = load_criteria(criteria), OptOuts(opt_out)
    if not paths and (ehr or work):
        raise MaculinkError("--ehr and --work go with folders. The ledger has its own record.")
    if paths:
        own = {"database_url": "", "triton_address": "", "archive": None, "min_free_gb": 0}
        settings = settings.model_copy(
            update=own | {"data_dir": (work or Path(f"{out}-work")).resolve()}
        )
    if pseudonymise and settings.data_dir.is_relative_to(out):
        raise MaculinkError("The ledger and its key must not lie in a pseudonymised export.")
    with contextlib.ExitStack() as stack:
        ledger = (
            _analysed(stack, settings, paths, out, ehr or [], issuer)
            if paths
            else open_ledger(settings)
        )
        gc.disable()  # it would walk the growing list of eyes again and again
        screening = judge(ledger, wanted, as_of.date() if as_of else date.today(), opt_outs)
        pseudonyms = Pseudonyms.from_file(settings.pseudonym_key_file) if pseudonymise else None
        funnel = write_shortlist(screening, ledger, pseudonyms, out)
    if paths:
        _list_files(screening.files, settings.data_dir / "files.csv")
    if opt_outs.unmatched:
        print(f"{opt_outs.unmatched} on the opt-out list have no scan here.", file=sys.stderr)
    if as_json:
        print(json.dumps(funnel, indent=2))
        return
    files = "Files: {found:,}, of which {analysed:,} analysed, {skipped:,} skipped"
    eyes = "Eyes: {found:,}, of which {pass:,} pass, {unknown:,} unknown, {fail:,} fail"
    print(files.format_map(funnel), f"and {funnel['unreadable']:,} unreadable.")
    print(eyes.format_map(funnel["eyes"]), f"and {funnel['eyes']['opted_out']:,} opted out.")
    print(f"See {out / 'eyes.html'}.")


def _analysed(
    stack: contextlib.ExitStack,
    settings: "Settings",
    paths: list[Path],
    out: Path,
    ehr: list[Path],
    issuer: str,
) -> "Ledger":
    from maculink.cli.ehr import import_paths
    from maculink.cli.terminal import phases
    from maculink.feeds.visits import TableOptions
    from maculink.research.offline import analyse_folders, own_ledger

    os.umask(0o077)
    ledger = stack.enter_context(own_ledger(settings))
    with contextlib.redirect_stdout(sys.stderr):
        if ehr and import_paths(ehr, settings, ledger, TableOptions(issuer=issuer)):
            # A lost injection or diagnosis would let an eye pass.
            raise MaculinkError("The EHR's files have faults. Mend them, and run it again.")
    with phases() as phase:
        analyse_folders(ledger, settings, paths, [out, settings.data_dir], issuer, phase)
    return ledger


def _list_files(files: Sequence[tuple[str, str, str]], path: Path) -> None:
    """Beside the analyses, since a path may name a patient."""
    from maculink.runtime.table import write_table

    rows = ((os.fsencode(file).decode(errors="replace"), *fate) for file, *fate in files)
    write_table(path, ("path", "outcome", "reason"), rows)


def share(written: str) -> float:
    """Such as 0.03, 0,03 or 3%."""
    number = written.strip().replace(",", ".")
    with contextlib.suppress(ValueError):
        if (
            0
            <= (value := float(number.removesuffix("%")) / (100 if number.endswith("%") else 1))
            <= 1
        ):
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


def outcomes(
    out: Annotated[Path, typer.Option(help="The folder for the manifest.")] = Path(
        "maculink-outcomes"
    ),
    opt_out: OptOut = None,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Build the manifest for `train ga` from the ledger's serial scans, diagnoses and grades."""
    from maculink.cli.terminal import show_table
    from maculink.research.eye_tables import Pseudonyms
    from maculink.research.opt_out import OptOuts
    from maculink.research.outcomes import write_manifest

    settings = start(config, data_dir=data_dir)
    ledger = open_ledger(settings)
    tally = write_manifest(
        ledger, Pseudonyms.from_file(settings.pseudonym_key_file), OptOuts(opt_out), out
    )
    if as_json:
        print(json.dumps(tally, indent=2, sort_keys=True))
    else:
        show_table(
            f"Wrote {out / 'manifest.csv'}", ["Visits that are", "Number"], sorted(tally.items())
        )
