"""`maculink train`: from a folder of B-scans to a carded model version."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import structlog

from maculink.evaluation import grades
from maculink.evaluation.datasets import Bscan
from maculink.evaluation.split import Side, read_split
from maculink.evaluation.tracings import read_lines
from maculink.evaluation.volumes import volumes_among
from maculink.inference import repository
from maculink.inference.biomarkers import BiomarkerModel
from maculink.inference.repository import BIOMARKERS, ModelVersion
from maculink.retina.fusion import central_lines
from maculink.retina.layers import Surface
from maculink.retina.signs import Biomarker
from maculink.training.biomarkers.carding import scored_card
from maculink.training.biomarkers.examples import Example, Rows
from maculink.training.biomarkers.fit import Recipe, fit
from maculink.training.biomarkers.line_labels import with_line_labels
from maculink.training.biomarkers.network import ServedNetwork
from maculink.training.biomarkers.sign_labels import with_sign_labels
from maculink.training.drafts import new_draft, publish, require_encoder
from maculink.training.export import export

CALIBRATION_IMAGES = 64
# Of chances, but for the lesions' logits.
TOLERANCES = {"confidence": 0.05, "signs": 0.05, "looks": 0.05, "lesions": 0.5}

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Task:
    recipe: Recipe
    with_biomarkers: bool  # without them, the model's card lists only its layers
    model_lines_dir: Path | None
    served_repository: Path | None


def train(directory: Path, out: Path, task: Task) -> ModelVersion:
    require_encoder(task.recipe.encoder)
    split = read_split(directory)
    log.info("labelling", **{name.value: len(members) for name, members in split.items()})
    examples = _examples(split[Side.TRAIN], task)
    out.mkdir(parents=True, exist_ok=True)
    patients = [bscan.patient_id for bscan in split[Side.TRAIN]]
    network = fit(examples, patients, task.recipe, out / "checkpoint.pt")

    log.info("quantising and scoring")
    draft = new_draft(out, BIOMARKERS, (b.patient_id for b in split[Side.TRAIN] + split[Side.TUNE]))
    sample = examples[:: max(len(examples) // CALIBRATION_IMAGES, 1)]
    inputs = [{"bscans": example.image[None]} for example in sample]
    precision = export(
        ServedNetwork(network), inputs, TOLERANCES, draft.onnx_path, float_copy=out / "float32.onnx"
    )
    card = scored_card(draft, split, task.recipe, precision, with_biomarkers=task.with_biomarkers)
    return publish(draft, card)


def _examples(bscans: list[Bscan], task: Task) -> list[Example]:
    propose = _line_proposer(task)
    from_volumes = _grades_from_volumes(bscans)
    examples = []
    for bscan in bscans:
        example = with_line_labels(bscan, propose)
        if task.with_biomarkers:
            example = with_sign_labels(example, bscan, from_volumes.get(bscan.row.place, {}))
        examples.append(example)
    return examples


def _line_proposer(task: Task) -> Callable[[Bscan], Rows]:
    """Another model's lines where there is a file of them, or else the served model's."""

    @functools.cache
    def served() -> BiomarkerModel:
        return BiomarkerModel(repository.newest(task.served_repository, BIOMARKERS))

    def propose(bscan: Bscan) -> Rows:
        if task.model_lines_dir and (path := task.model_lines_dir / f"{bscan.name}.npz").exists():
            with path.open("rb") as file:
                return read_lines(file, str(path))
        image = bscan.image()
        layers = served().read(image[None], *bscan.spacing_um(image.shape))[0]
        rows = layers.depth_um[:, 0] / layers.image_depth_um * len(image) - 0.5
        return np.where([layers.is_sure(surface)[0] for surface in Surface], rows, np.nan)

    return propose


def _grades_from_volumes(bscans: list[Bscan]) -> dict[str, dict[Biomarker, grades.Grade]]:
    """By each row's place. All lines of a normal volume count, and the central ones of another."""
    found: dict[str, dict[Biomarker, grades.Grade]] = {}
    for volume in volumes_among(bscans):
        for biomarker, abnormal in grades.volume_grades(volume.bscans).items():
            for bscan, central in zip(
                volume.bscans, central_lines(len(volume.bscans)), strict=True
            ):
                if central or not abnormal:
                    found.setdefault(bscan.row.place, {})[biomarker] = grades.Grade(abnormal)
    return found
