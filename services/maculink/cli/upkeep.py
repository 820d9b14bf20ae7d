"""`maculink check`, `migrate`, `backup` and `restore`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.options import Config, DataDir, Json, Pacs, open_ledger, start
from maculink.runtime.errors import MaculinkError

Backup = Annotated[Path, typer.Argument(help="The backup's folder.")]


def check(
    as_json: Json = False, config: Config = None, data_dir: DataDir = None, pacs: Pacs = None
) -> None:
    """Test the settings, disk, database, broker, models and each PACS. Exits with 1 on a fault."""
    from maculink.cli.terminal import say
    from maculink.pipeline.checks import check_everything

    settings, results = start(config, data_dir=data_dir, pacs=pacs), []
    os.umask(0o077)
    for result in check_everything(settings):
        results.append(result)
        if not as_json:
            say(f"{'ok  ' if result.ok else 'FAIL'}  {result.name}: {result.found}")
            if result.remedy:
                say(f"      {result.remedy}")
    if as_json:
        print(json.dumps([result._asdict() for result in results], indent=2))
    raise typer.Exit(not all(result.ok for result in results))


def migrate(config: Config = None, data_dir: DataDir = None) -> None:
    """Bring the ledger's tables up to this release, as every service also does when it starts."""
    open_ledger(start(config, data_dir=data_dir), may_create=True)
    print("The ledger is up to date.")


def backup(folder: Backup, config: Config = None, data_dir: DataDir = None) -> None:
    """Copy the ledger, its files and the models, while the services run."""
    from maculink.ledger.backup import back_up

    settings = start(config, data_dir=data_dir)
    _conclude(f"{folder} holds the ledger", *back_up(open_ledger(settings), settings, folder))


def restore(folder: Backup, config: Config = None, data_dir: DataDir = None) -> None:
    """Fill an empty installation from a backup, on either kind of database."""
    from maculink.ledger import backup as backups

    settings = start(config, data_dir=data_dir)
    os.umask(0o077)
    _conclude("Restored the ledger", *backups.restore(folder, settings))


def _conclude(what: str, files: int, missing: int) -> None:
    print(f"{what} and {files:,} files.")
    if missing:
        raise MaculinkError(f"{missing:,} files that the ledger names were not there to be copied.")
