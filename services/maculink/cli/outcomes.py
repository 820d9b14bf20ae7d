"""`maculink outcomes`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.options import (
    Config,
    DataDir,
    Json,
    OptOut,
    open_ledger,
    start,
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
