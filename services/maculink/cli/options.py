"""Options that several commands share, and the settings that they make."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.ledger.access import User
    from maculink.ledger.ledger import Ledger
    from maculink.runtime.settings import Settings

Config = Annotated[Path | None, typer.Option(help="The settings file, in TOML.")]
DataDir = Annotated[Path | None, typer.Option(help="Where the ledger, files and models are kept.")]
ModelsDir = Annotated[
    Path | None, typer.Option(help="A model repository to use in place of the shipped one.")
]
DataSet = Annotated[Path, typer.Argument(help="A folder with a labels.csv, or a folder of those.")]
Pacs = Annotated[str | None, typer.Option(metavar="AE@HOST:PORT", help="Where reports go.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DAY_FORMS = ["%Y-%m-%d", "%Y%m%d"]
Folders = Annotated[
    list[Path] | None, typer.Argument(exists=True, help="Folders of anything, or files.")
]
OptOut = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="A table of patient_id, of those to leave out."),
]
Issuer = Annotated[str, typer.Option(help="Of the identifiers for which a file names none.")]


def start(config: Path | None = None, **flags: object) -> "Settings":
    """Set up logging, and load the settings."""
    from maculink.runtime.logs import configure_logs
    from maculink.runtime.settings import load_settings

    configure_logs()
    return load_settings(config, **flags)


def operator() -> "User":
    """Whoever runs the command, for the audit trail."""
    import psutil

    from maculink.ledger.access import Role, User

    return User(f"{psutil.Process().username()} at the command line", Role.OPERATOR)


def open_ledger(settings: "Settings", *, may_create: bool = False) -> "Ledger":
    from maculink.ledger.ledger import Ledger, has_ledger

    if not may_create and not has_ledger(settings):
        raise MaculinkError(f"There is no ledger in {settings.data_dir}. Give --data-dir.")
    os.umask(0o077)
    ledger = Ledger(settings)
    ledger.migrate()
    return ledger
