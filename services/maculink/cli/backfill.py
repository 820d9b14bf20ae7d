"""`maculink backfill`."""

from datetime import date, datetime, timedelta
from functools import partial
from typing import Annotated

import typer

from maculink.cli.options import (
    DAY_FORMS,
    Config,
    DataDir,
    Folders,
    Issuer,
    open_ledger,
    start,
)
from maculink.runtime.errors import MaculinkError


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
    from maculink.pipeline.ingest import Intake

    if bool(paths) == bool(first) or (last and not first):
        raise MaculinkError("Give either folders, or --from and perhaps --to.")
    settings = start(config, data_dir=data_dir)
    ledger, faults = open_ledger(settings), 0
    intake, throttle = Intake(ledger, settings), feeds.Throttle(ledger, ahead, per_hour)
    with phases() as phase:
        if paths:
            feed = feeds.FolderFeed(intake, link=link, issuer=issuer, before_scan=throttle.wait)
            feed.take_all(paths, [settings.data_dir], partial(phase, "Files"))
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
