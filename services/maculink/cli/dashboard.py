"""`maculink token` and `maculink grades`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from maculink.cli.options import Config, DataDir, open_ledger, start
from maculink.runtime.errors import MaculinkError


def token(
    name: Annotated[str, typer.Argument(help="The person or system, as the audit will name it.")],
    role: Literal["reader", "operator", "sender"] = "reader",
    revoke: Annotated[bool, typer.Option("--revoke", help="End their access instead.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print a new token for the dashboard and the API. It replaces any of the same name."""
    from maculink.ledger import access

    if not (name := name.strip()):
        raise MaculinkError("A token needs a name.")
    with open_ledger(start(config, data_dir=data_dir)).transaction() as db:
        had_access = access.revoke(db, name)
        secret = revoke or access.grant(db, access.Kind.TOKEN, access.User(name, access.Role(role)))
    if revoke and not had_access:
        raise MaculinkError(f"{name} has no token and no session.")
    print(f"{name} no longer has access." if revoke else secret)


def grades(
    out: Annotated[Path, typer.Option(help="The folder for the set.")] = Path("maculink-grades"),
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Export clinicians' grades with their B-scans, for `train` and `evaluate`."""
    from maculink.research.eye_tables import Pseudonyms
    from maculink.research.graded_set import export_grades

    settings = start(config, data_dir=data_dir)
    ledger = open_ledger(settings)
    count = export_grades(ledger, Pseudonyms.from_file(settings.pseudonym_key_file), out)
    print(f"Wrote {out}. Graded volumes: {count}.")
