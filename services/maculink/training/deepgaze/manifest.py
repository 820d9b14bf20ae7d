"""A site's cohort: a table of DICOM volumes and their outcomes. docs/deepgaze.md has its form."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from maculink.dicom.volume import read_volume
from maculink.evaluation.datasets import DatasetError
from maculink.inference.card import View
from maculink.inference.deepgaze import as_view, line_positions_mm
from maculink.pipeline.analyse import GENERATED_DEVICE
from maculink.pipeline.folders import find_scans
from maculink.research.outcomes import HORIZON_MONTHS, MIN_FOLLOW_UP_MONTHS
from maculink.runtime.errors import Refusal
from maculink.runtime.table import Row, TableError, read_table
from maculink.training.deepgaze.cases import Case
from maculink.training.deepgaze.recipe import Recipe

ANSWERS = {
    **dict.fromkeys(["yes", "y", "1", "true"], 1.0),
    **dict.fromkeys(["no", "n", "0", "false"], 0.0),
    **dict.fromkeys(["", "?", "censored"], math.nan),
}
SOURCES = {"": True, "people": True, "model": False}
MAX_LISTED_FAULTS = 20


def read_manifest(path: Path) -> list[Row]:
    """Every cell is checked now, since reading the volumes takes long."""
    rows = read_table(path, {"path", "ga_now", "converted"}, may_be_empty={"ga_now", "converted"})
    for row in rows:
        _outcomes(row)
        row.choice("outcome_source", SOURCES)
    return rows


def cases_of(rows: list[Row], folder: Path, recipe: Recipe, cache: Path) -> Iterator[Case]:
    """Raises at the end, with every volume that could not be used."""
    cache.mkdir(parents=True, exist_ok=True)
    features = [[_feature(row, name) for name in recipe.features] for row in rows]
    faults, first_place = [], dict[str, str]()
    for row, values in zip(rows, features, strict=True):
        try:
            stored = _cached(folder / row["path"], recipe.view, cache)
            with np.load(stored) as about:
                pixels, in_dicom = str(about["digest"]), str(about["patient_id"])
            patient_id = row["patient_id"] or in_dicom
            if not patient_id:
                raise DatasetError("Neither the row nor the volume names a patient.")
            if (place := first_place.setdefault(pixels, row.place)) != row.place:
                raise DatasetError(f"The same volume is listed in {place}.")
        except (Refusal, DatasetError) as error:
            faults.append(f"{row.place}: {error}")
            continue
        yield Case(
            name=row["path"],
            patient_id=patient_id,
            cache=stored,
            outcomes=_outcomes(row),
            by_people=row.choice("outcome_source", SOURCES),
            features=values,
        )
    if faults:
        listed = "\n".join(faults[:MAX_LISTED_FAULTS])
        raise DatasetError(f"{len(faults)} of the volumes cannot be used:\n{listed}")


def _outcomes(row: Row) -> tuple[float, float]:
    now, converted = row.choice("ga_now", ANSWERS), row.choice("converted", ANSWERS)
    if now == 1:  # such an eye cannot convert
        return now, math.nan
    if row["follow_up_months"]:
        if (months := row.number("follow_up_months")) < 0:
            raise TableError(f"{row.place}: follow_up_months cannot be negative.")
        # Last seen too early to be called free, or first seen with atrophy too late to be dated.
        if months > HORIZON_MONTHS if converted else months < MIN_FOLLOW_UP_MONTHS:
            converted = math.nan
    return now, converted


def _feature(row: Row, name: str) -> float:
    if name not in row.cells:
        raise TableError(f"{row.place} has no column called {name}.")
    return ANSWERS[row[name].lower()] if row[name].lower() in ANSWERS else row.number(name)


def _cached(path: Path, view: View, cache: Path) -> Path:
    if not path.exists():
        raise DatasetError("There is no such file or folder.")
    states = [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted([path, *path.rglob("*")])]
    stored = cache / f"{hashlib.sha256(repr((states, view)).encode()).hexdigest()[:32]}.npz"
    if stored.exists():
        return stored
    found = find_scans([path], cache)
    if len(found.scans) != 1:
        causes = " ".join(skipped.reason for skipped in found.skipped[:1])
        raise DatasetError(f"It holds {len(found.scans)} OCT volumes, not one. {causes}".strip())
    volume = read_volume(found.scans[0])
    for converted in (f for f, source in found.sources.items() if f != source):
        converted.unlink()
    with stored.with_suffix(".part").open("wb") as file:
        np.savez(
            file,
            views=np.stack([as_view(bscan, volume.axial_um, view) for bscan in volume.bscans]),
            positions_mm=line_positions_mm(volume.raster),
            digest=hashlib.sha256(volume.bscans.data).hexdigest(),
            patient_id=volume.scan.patient_id,
            make=GENERATED_DEVICE
            if volume.scan.device_model == GENERATED_DEVICE
            else volume.scan.manufacturer,
        )
    return stored.with_suffix(".part").replace(stored)
