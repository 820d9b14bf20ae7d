"""`maculink triton` and `evaluate`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from maculink.cli.acuity import evaluate_acuity
from maculink.cli.options import Config, DataSet, Json, ModelsDir, start
from maculink.runtime.errors import MaculinkError

triton = typer.Typer(help="Manage the local Triton.", no_args_is_help=True)


class TaskName(StrEnum):
    LAYERS = "layers"
    BIOMARKERS = "biomarkers"
    GA = "ga"
    ACUITY = "acuity"


@triton.command("install")
def install_triton(config: Config = None) -> None:
    """Install NVIDIA's Triton (about 600 MB, Linux only), which `serve` then uses."""
    from maculink.inference.local_triton import LocalTriton

    settings = start(config)
    changed = LocalTriton(settings.triton_dir).install()
    print(f"Triton is {'now' if changed else 'already'} installed in {settings.triton_dir}.")


def evaluate(
    task: TaskName,
    directory: DataSet,
    predictions: Annotated[
        Path | None, typer.Option(help="Write each compared value to this CSV.")
    ] = None,
    overlays: Annotated[
        Path | None, typer.Option(help="Draw the B-scans into this folder, least sure first.")
    ] = None,
    as_json: Json = False,
    config: Config = None,
    models_dir: ModelsDir = None,
) -> None:
    """Score the served model on the patients whom it has not seen."""
    from maculink.cli.display import show_scores
    from maculink.evaluation.biomarkers import score_biomarkers
    from maculink.evaluation.datasets import read_bscans
    from maculink.evaluation.deepgaze import score_deepgaze
    from maculink.evaluation.layers import score_layers
    from maculink.evaluation.split import unseen_by
    from maculink.inference.biomarkers import BiomarkerModel
    from maculink.inference.deepgaze import DeepGaze
    from maculink.inference.repository import BIOMARKERS, GA_PROGRESSION, newest

    settings = start(config, models_dir=models_dir)
    if overlays and task in {TaskName.GA, TaskName.ACUITY}:
        raise MaculinkError("--overlays draws the outlines of `layers` and `biomarkers`.")
    if task is TaskName.ACUITY:
        evaluate_acuity(directory, settings, predictions, as_json)
        return
    version = newest(settings.models_dir, GA_PROGRESSION if task is TaskName.GA else BIOMARKERS)
    bscans = unseen_by(version, read_bscans(directory))
    if task is TaskName.GA:
        scores = score_deepgaze(DeepGaze(version, settings), bscans)
    else:
        score = score_layers if task is TaskName.LAYERS else score_biomarkers
        scores = score(BiomarkerModel(version, settings), bscans, overlays)
    if predictions:
        scores.write_csv(predictions)
    if as_json:
        print(json.dumps({"model": version.label, **scores.summary()}, indent=2))
    else:
        show_scores(scores.summary())
