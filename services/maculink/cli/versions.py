"""`maculink models`: install a version, try it in shadow, promote it and roll it back."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maculink.cli.options import Config, DataDir, Json, open_ledger, operator, start
from maculink.runtime.errors import MaculinkError

if TYPE_CHECKING:
    from maculink.inference.repository import ModelVersion
    from maculink.ledger.ledger import Ledger
    from maculink.runtime.settings import Settings

models = typer.Typer(help="Change the models while the services run.", no_args_is_help=True)

Name = Literal["biomarkers", "ga_progression", "acuity"]
Number = Annotated[int | None, typer.Argument(help="By default, the newest installed.")]


@models.command("list")
def list_versions(as_json: Json = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Every installed version, and which are active or in shadow."""
    from maculink.cli.terminal import show_table
    from maculink.inference.repository import MODELS, versions
    from maculink.pipeline.model_versions import ActiveModels

    settings = start(config, data_dir=data_dir)
    lineup = ActiveModels(open_ledger(settings), settings).lineup()
    roles = {lineup.shadow: "shadow"} | dict.fromkeys(lineup.active.values(), "active")
    rows = [
        {"model": v.name, "version": v.number, "label": v.label, "role": roles.get(v, "")}
        for name in MODELS
        for v in versions(settings.served_models_dir, name)
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        show_table(
            "Models", ["Model", "Version", "Label", "Role"], (list(r.values()) for r in rows)
        )


@models.command()
def install(
    repository: Annotated[
        Path, typer.Argument(help="Such as the `models` folder of a training run.")
    ],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Add the newest version of each model in a repository. It is not yet active."""
    from maculink.inference.repository import MODELS, versions
    from maculink.pipeline.model_versions import install_checked

    settings = start(config, data_dir=data_dir)
    if not (offered := [found[-1] for name in MODELS if (found := versions(repository, name))]):
        raise MaculinkError(f"{repository} holds no version of any model.")
    ledger = open_ledger(settings)
    for source in offered:
        version = install_checked(ledger, settings, source)
        print(f"Installed {version.name} {version.label} as version {version.number}.")


@models.command()
def shadow(
    name: Annotated[Name | None, typer.Argument(help="Without it, the shadow run ends.")] = None,
    number: Number = None,
    past: Annotated[
        int, typer.Option(min=0, max=100_000, help="Also on so many stored scans.")
    ] = 0,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Have each new scan analysed by this version too. Nothing of that is reported or sent."""
    from maculink.pipeline.model_versions import set_shadow, shadow_past_scans

    if name == "acuity":
        raise MaculinkError("A forecast needs no shadow: score it with `maculink evaluate acuity`.")
    settings = start(config, data_dir=data_dir)
    ledger, version = open_ledger(settings), name and _installed(settings, name, number)
    with ledger.transaction() as db:
        set_shadow(db, version)
        shadow_past_scans(db, past if version else 0)
    print(
        f"Version {version.number} of {name} runs in shadow."
        if version
        else "No model runs in shadow."
    )


@models.command()
def compare(
    name: Name,
    number: Number = None,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """How a version's shadow results differ from the active one's."""
    from maculink.cli.terminal import show_table
    from maculink.ledger import summaries
    from maculink.research.shadow import Difference, differences

    settings = start(config, data_dir=data_dir)
    ledger, version = open_ledger(settings), _installed(settings, name, number)
    with ledger.transaction() as db:
        pairs = summaries.shadow_pairs(db, version.label)
    found = list(differences(pairs))
    if as_json:
        entries = [each._asdict() for each in found]
        print(
            json.dumps(
                {"candidate": version.label, "scans": len(pairs), "entries": entries}, indent=2
            )
        )
        return
    changed = [d for d in found if d.differing or d.only_active or d.only_candidate]
    show_table(
        f"On {len(pairs)} scans, {len(changed)} of {len(found)} entries differ",
        [field.replace("_", " ").capitalize() for field in Difference._fields],
        (["" if cell is None else cell for cell in each] for each in changed),
    )


@models.command()
def promote(
    name: Name, number: Number = None, config: Config = None, data_dir: DataDir = None
) -> None:
    """Make a version the active one, from the next scan on."""
    settings = start(config, data_dir=data_dir)
    _activate(open_ledger(settings), settings, _installed(settings, name, number))


@models.command()
def rollback(name: Name, config: Config = None, data_dir: DataDir = None) -> None:
    """Go back to the version that was active before."""
    from maculink.pipeline.model_versions import previous

    settings = start(config, data_dir=data_dir)
    with (ledger := open_ledger(settings)).transaction() as db:
        version = previous(db, settings, name)
    _activate(ledger, settings, version)


def _activate(ledger: "Ledger", settings: "Settings", version: "ModelVersion") -> None:
    from maculink.ledger import access
    from maculink.pipeline import model_versions

    model_versions.require_right_answer(version, settings)
    with ledger.transaction() as db:
        model_versions.promote(db, version)
        access.note(db, operator(), f"made {version.name} {version.label} active")
    print(f"Version {version.number} of {version.name} is active.")


def _installed(settings: "Settings", name: str, number: int | None) -> "ModelVersion":
    from maculink.inference.repository import versions

    found = [v for v in versions(settings.served_models_dir, name) if number in {None, v.number}]
    if not found:
        raise MaculinkError(f"That version of {name} is not installed. See `maculink models list`.")
    return found[-1]
