"""`maculink jobs`, `sending` and `erase`."""

import json
from typing import Annotated

import typer

from maculink.cli.options import Config, DataDir, Json, open_ledger, operator, start
from maculink.runtime.errors import MaculinkError

sending = typer.Typer(help="Stop all sending, or go live scanner by scanner.", no_args_is_help=True)

Scanner = Annotated[str, typer.Argument(help="As `maculink sending status` names it.")]
LATELY_S = 90 * 86_400


def _scan_option(purpose: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="SCAN", min=1, max=2**31 - 1, help=purpose
    )
    return option


def jobs(
    find: Annotated[
        str, typer.Argument(help="An accession number or a patient's identifier.")
    ] = "",
    accession: Annotated[str, typer.Option(help="The same, as an option.")] = "",
    failed: Annotated[
        bool, typer.Option("--failed", help="Only what failed, is held or was skipped.")
    ] = False,
    held: Annotated[bool, typer.Option("--held", help="Only what is held for review.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many scans to list.")] = 50,
    retry: Annotated[int | None, _scan_option("Queue its failed jobs again.")] = None,
    release: Annotated[
        int | None, _scan_option("End its hold, restore it, or send its unsent report.")
    ] = None,
    withdraw: Annotated[
        int | None, _scan_option("Take it out of trends, and reject its reports.")
    ] = None,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Say where scans are, with each stage's times and the reason for any that stopped."""
    from maculink.cli.terminal import show_table
    from maculink.ledger.jobs import State
    from maculink.pipeline.operations import operate
    from maculink.pipeline.whereabouts import STOPPED_STATES, whereabouts

    asked = {"retry": retry, "release": release, "withdraw": withdraw}
    if len(asked := {name: scan for name, scan in asked.items() if scan}) > 1:
        raise MaculinkError("Give only one of --retry, --release and --withdraw.")
    ledger, find = open_ledger(start(config, data_dir=data_dir)), (find or accession).strip()
    states = (State.HELD,) if held else STOPPED_STATES if failed else ()
    title = "Jobs, newest first"
    with ledger.transaction() as db:
        scan_id = None
        for operation, scan_id in asked.items():
            done = operate(db, ledger.people, operator(), operation, scan_id or 0)
            title = f"Scan {scan_id}: {done}"
        found = whereabouts(db, ledger.people, find, states, limit=limit, scan_id=scan_id)
    found = [job for job in found if not states or job["state"] in states]
    if as_json:
        print(json.dumps(found, indent=2))
    elif found or not find:
        rows = (
            (
                f"{job['scan']} {job['standing']}".removesuffix(" clinic"),
                job["accession"],
                job["received"][:19].replace("T", " "),
                f"{job['stage']} {job['destination']}",
                job["state"],
                " to ".join(
                    f"{job[at]:.1f}" for at in ("started_s", "ended_s") if job[at] is not None
                ),
                job["detail"] or job["reason"],
            )
            for job in found
        )
        show_table(
            title, ["Scan", "Accession", "Received", "Stage", "State", "Seconds after", "Why"], rows
        )
    if find and not found and not states:
        raise MaculinkError("No scan with that accession number or patient has arrived.")


def erase(
    patient: Annotated[str, typer.Argument(help="The patient's identifier.")],
    issuer: Annotated[
        str | None, typer.Option(help="Needed if several know that identifier.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Delete one patient's scans, reports and record for good. The PACS keeps what it has."""
    from maculink.cli.terminal import say
    from maculink.ledger.people import identities
    from maculink.pipeline.retention import erase_patient

    ledger = open_ledger(start(config, data_dir=data_dir))
    with ledger.transaction() as db:
        found = ledger.people.called(db, patient, issuer)
        known = identities(db, set().union(*found)).values()
    named = ", ".join(f"{each.identifier} of issuer {each.issuer!r}" for each in known)
    if len(found) > 1:
        raise MaculinkError(f"Several people have that identifier: {named}. Give --issuer.")
    if not yes:
        say(f"Found: {named or 'no patient, but there may be files'}.")
        typer.confirm("Erase for good?", abort=True)
    scans, files = erase_patient(ledger, operator(), patient, found[0] if found else set())
    if not (found or files):
        raise MaculinkError("No patient has that identifier.")
    print(f"Erased the patient's record, {scans} scans and {files} files.")


@sending.command()
def status(as_json: Json = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Whether reports are sent, and which scanners' are."""
    from maculink.cli.terminal import show_table
    from maculink.ledger import listings
    from maculink.pipeline import sending as switches

    settings = start(config, data_dir=data_dir)
    with open_ledger(settings).transaction() as db:
        is_stopped, released = switches.is_stopped(db), switches.released_scanners(db)
        counts = dict.fromkeys(released, 0) | listings.scanners(db, LATELY_S)
    scanners = [
        {"scanner": s, "scans": n, "released": s in released} for s, n in sorted(counts.items())
    ]
    if as_json:
        print(
            json.dumps(
                {"stopped": is_stopped, "silent": settings.silent, "scanners": scanners}, indent=2
            )
        )
        return
    title = "Sending is stopped" if is_stopped else "Sending is on"
    title += ", in silent mode" * settings.silent
    show_table(
        title, ["Scanner", "Scans in 90 days", "Released"], (list(s.values()) for s in scanners)
    )


@sending.command("stop", help="Send nothing more, at once. Reports wait in the outbox.")
@sending.command("start", help="Send again, beginning with what has waited.")
def switch(context: typer.Context, config: Config = None, data_dir: DataDir = None) -> None:
    from maculink.pipeline.sending import set_stopped

    with open_ledger(start(config, data_dir=data_dir)).transaction() as db:
        set_stopped(db, operator(), stopped=context.info_name == "stop")
    print("Sending is stopped." if context.info_name == "stop" else "Sending is on.")


@sending.command("release", help="In silent mode, send this scanner's reports from now on.")
@sending.command("withhold", help="In silent mode, no longer send this scanner's reports.")
def choose(
    context: typer.Context, scanner: Scanner, config: Config = None, data_dir: DataDir = None
) -> None:
    from maculink.ledger import listings
    from maculink.pipeline.sending import released_scanners, set_released

    settings, is_released = start(config, data_dir=data_dir), context.info_name == "release"
    with open_ledger(settings).transaction() as db:
        if scanner not in listings.scanners(db, LATELY_S).keys() | released_scanners(db):
            raise MaculinkError("No scanner of that name has sent lately. See `sending status`.")
        set_released(db, operator(), scanner, released=is_released)
    print(f"In silent mode, its reports are {'now' if is_released else 'no longer'} sent.")


@sending.command()
def drop(
    destination: Annotated[str, typer.Argument(help="Its name.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Give up what waits for a destination, such as one that no longer exists."""
    from maculink.pipeline.sending import drop_outbox

    with open_ledger(start(config, data_dir=data_dir)).transaction() as db:
        print(f"Cancelled {drop_outbox(db, operator(), destination)} deliveries.")
