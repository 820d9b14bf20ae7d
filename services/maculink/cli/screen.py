"""`maculink screen`."""

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maculink.cli.options import (
    DAY_FORMS,
    Config,
    DataDir,
    Folders,
    Issuer,
    Json,
    ModelsDir,
    OptOut,
    open_ledger,
    start,
)
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.ledger.ledger import Ledger
    from maculink.runtime.settings import Settings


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
    from maculink.research.offline import analyse_folders, forget_imports, own_ledger

    os.umask(0o077)
    ledger = stack.enter_context(own_ledger(settings))
    if ehr:
        forget_imports(ledger)
        with contextlib.redirect_stdout(sys.stderr):
            faults = import_paths(ehr, settings, ledger, TableOptions(issuer=issuer))
        if faults:  # a lost injection or diagnosis would let an eye pass
            forget_imports(ledger)
            raise MaculinkError("The EHR's files have faults. Mend them, and run it again.")
    with phases() as phase:
        analyse_folders(ledger, settings, paths, [out, settings.data_dir], issuer, phase)
    return ledger


def _list_files(files: Sequence[tuple[str, str, str]], path: Path) -> None:
    """Beside the analyses, since a path may name a patient."""
    from maculink.runtime.table import write_table

    rows = ((os.fsencode(file).decode(errors="replace"), *fate) for file, *fate in files)
    write_table(path, ("path", "outcome", "reason"), rows)
