"""Which version of each model is active, and which is on trial. The ledger says, for everyone."""

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from sqlalchemy import Connection

from maculink.inference.repository import (
    ACUITY,
    BIOMARKERS,
    MODELS,
    SERVED,
    ModelUnusable,
    ModelVersion,
    install,
    newest,
)
from maculink.ledger import installed, jobs, summaries
from maculink.ledger.arrivals import Purpose
from maculink.ledger.ledger import Ledger
from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings

if TYPE_CHECKING:
    from maculink.inference.acuity import AcuityModel
    from maculink.inference.models import Models

ACTIVE = "active_model."
PREVIOUS = "previous_model."
OFFERED = "offered_model."
SHADOW = "shadow_model."


@dataclass(frozen=True)
class Lineup:
    active: dict[str, ModelVersion]
    shadow: ModelVersion | None

    @classmethod
    def of(cls, db: Connection, settings: Settings) -> Self:
        def versions(prefix: str) -> dict[str, ModelVersion]:
            found = installed.values_under(db, prefix).items()
            return {n: ModelVersion(settings.served_models_dir, n, int(v)) for n, v in found}

        if not (active := versions(ACTIVE)).keys() >= set(MODELS):
            raise ModelUnusable("The ledger names no active models yet. Start `maculink serve`.")
        return cls(active, next(iter(versions(SHADOW).values()), None))


def seed(db: Connection, settings: Settings) -> None:
    """Install what `models_dir` or this release offers.

    It becomes active only when it is first offered, so a restart undoes no promotion or roll-back.
    A release's own never replaces a version that the site chose.
    """
    installed.take_turn(db, "models")
    for name in MODELS:
        source = newest(settings.models_dir, name)
        version = install(source, settings.served_models_dir)
        active, offered = (installed.value(db, prefix + name) for prefix in (ACTIVE, OFFERED))
        if offered != str(version.number):
            installed.set_value(db, OFFERED + name, str(version.number))
            if offered in {None, active} or source.repository == settings.models_dir:
                promote(db, version)


def install_checked(ledger: Ledger, settings: Settings, source: ModelVersion) -> ModelVersion:
    """Tried here first, since Triton loads whatever is put into its repository."""
    require_right_answer(source, None)
    with ledger.transaction() as db:
        installed.take_turn(db, "models")
        return install(source, settings.served_models_dir)


def require_right_answer(version: ModelVersion, settings: Settings | None) -> None:
    from maculink.inference.acuity import AcuityModel
    from maculink.inference.biomarkers import BiomarkerModel
    from maculink.inference.deepgaze import DeepGaze

    if version.name == ACUITY:
        AcuityModel(version)
    else:
        (BiomarkerModel if version.name == BIOMARKERS else DeepGaze)(version, settings)


def promote(db: Connection, version: ModelVersion) -> None:
    name, number = version.name, str(version.number)
    if (active := installed.value(db, ACTIVE + name)) != number:
        installed.set_value(db, PREVIOUS + name, active)
        installed.set_value(db, ACTIVE + name, number)
    if installed.value(db, SHADOW + name) == number:
        set_shadow(db, None)


def previous(db: Connection, settings: Settings, name: str) -> ModelVersion:
    if not (number := installed.value(db, PREVIOUS + name)):
        raise MaculinkError(f"No other version of {name} has been active.")
    return ModelVersion(settings.served_models_dir, name, int(number))


def set_shadow(db: Connection, version: ModelVersion | None) -> None:
    """One at a time, so that each difference has one cause."""
    for name in SERVED:
        is_it = version and version.name == name
        installed.set_value(db, SHADOW + name, str(version.number) if version and is_it else None)


def shadow_past_scans(db: Connection, count: int) -> None:
    for scan_id in summaries.newest(db, count):
        jobs.enqueue(db, jobs.Stage.SHADOW, scan_id, priority=Purpose.BACKFILL)


class ActiveModels:
    """Follows the ledger, so a promotion needs no restart. Each is loaded when first asked for."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self._loading = threading.Lock()
        self._imaging: dict[str, Models] = {}
        self._forecaster: AcuityModel | None = None

    def lineup(self) -> Lineup:
        with self._ledger.transaction() as db:
            return Lineup.of(db, self._settings)

    def imaging(self, candidate: ModelVersion | None = None) -> "Models":
        """With `candidate` in the place of its active version."""
        from maculink.inference.models import Models

        wanted = self.lineup().active | ({candidate.name: candidate} if candidate else {})
        role = SHADOW if candidate else ACTIVE
        with self._loading:
            loaded = self._imaging.get(role)
            if not loaded or any(wanted[each.name] != each for each in loaded.versions):
                loaded = self._imaging[role] = Models(wanted.__getitem__, self._settings)
        return loaded

    def forecaster(self) -> "AcuityModel":
        from maculink.inference.acuity import AcuityModel

        wanted = self.lineup().active[ACUITY]
        with self._loading:
            if not self._forecaster or self._forecaster.version != wanted:
                self._forecaster = AcuityModel(wanted)
            return self._forecaster
