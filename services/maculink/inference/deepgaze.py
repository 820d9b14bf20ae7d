"""The `ga_progression` model. It answers line by line, and the lines are pooled here."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from maculink.inference.card import GazeCard, Pooling, View
from maculink.inference.repository import ModelVersion
from maculink.inference.served import Run, ServedModel, Tensors, probe_image
from maculink.report.entries import OtherOutput
from maculink.retina.grid import onto_grid
from maculink.retina.layers import Map
from maculink.retina.prognosis import Gaze
from maculink.retina.raster import Raster
from maculink.retina.signs import Look
from maculink.runtime.settings import Settings

HEADS = (OtherOutput.GA_CURRENT, OtherOutput.GA_CONVERSION)
PATTERN_ORDER = (Look.CNV, Look.DME, Look.DRUSEN, Look.NORMAL)
WINDOW_UM = 1280.0  # a swollen retina and the choroid beneath it
CENTRE_LINES_MM = 1.35  # lines 35 to 75 of the paper's 100, over 6.7 mm
KNOWN_ANSWER_TOLERANCE = 0.25  # in logits; int8 arithmetic differs a little between processors


def as_view(bscan: NDArray[np.unsignedinteger], axial_um: float, view: View) -> NDArray[np.uint8]:
    """The whole line, and the depth around its brightest tissue, as a square."""
    rows = max(round(len(bscan) * axial_um / WINDOW_UM * view.size), 2)
    whole = onto_grid(bscan, (rows, view.size))
    tissue = np.where(whole < 255, whole, 0).mean(axis=1)  # exports leave white wedges
    middle = int(ndimage.uniform_filter1d(tissue, view.size // 3, mode="constant").argmax())
    padded = np.pad(whole, ((view.size // 2, view.size), (0, 0)))
    window = padded[middle : middle + view.size]
    return np.asarray(
        cv2.createCLAHE(2.0, (4, 4)).apply(window) if view.clahe else window, np.uint8
    )


def line_positions_mm(raster: Raster) -> NDArray[np.float32]:
    """From the scan's centre, towards superior or nasal. Any number of lines has the same scale."""
    return raster.positions_mm(1)[1].astype(np.float32)


def pooling_bias(positions_mm: Map, pooling: Pooling) -> Map:
    """Added to each line's attention. The nearest line to the centre always counts."""
    distances_mm = np.abs(positions_mm)
    left_out = (pooling is Pooling.CENTRE) & (
        distances_mm > max(CENTRE_LINES_MM, distances_mm.min())
    )
    return np.where(left_out, -1e4, 0).astype(np.float32)


class DeepGaze(ServedModel):
    def __init__(self, version: ModelVersion, settings: Settings | None = None) -> None:
        """Raises unless it answers rightly."""
        self.card = version.read_card(GazeCard)
        super().__init__(version, settings)
        found, expected = known_answer(self._run, version), self.card.known_answer
        self.require_known_answer(np.allclose(found, expected, 0.05, KNOWN_ANSWER_TOLERANCE))

    def read(
        self, bscans: NDArray[np.unsignedinteger], axial_um: float, positions_mm: Map
    ) -> Tensors:
        def inputs(lines: slice) -> Tensors:
            views = [as_view(bscan, axial_um, self.card.view) for bscan in bscans[lines]]
            return {"views": np.stack(views), "positions": positions_mm[lines].astype(np.float32)}

        return self.run(len(bscans), inputs)

    def gaze(
        self,
        bscans: NDArray[np.unsignedinteger],
        axial_um: float,
        positions_mm: Map,
        measured: Mapping[str, float],
    ) -> Gaze:
        """`measured` supplies the graded features that the model was trained with, if any."""
        answer, features = self.read(bscans, axial_um, positions_mm), self.card.features
        logits = answer["logits"].astype(float)
        for name in features.keys() & measured.keys():
            logits += features[name].logits(measured[name])
        attention = answer["attention"] + pooling_bias(positions_mm, self.card.pooling)
        log_weights = special.log_softmax(attention, axis=0)
        yes, no = (
            special.logsumexp(log_weights + special.log_expit(s * logits), 0) for s in (1, -1)
        )
        current, conversion = (
            self.card.calibration[head].chance(logit)
            for head, logit in zip(HEADS, yes - no, strict=True)
        )
        evidence = np.maximum(answer["saliency"], 0).sum(axis=1)
        evidence *= special.expit(logits[:, :1]) / (evidence.max(axis=1, keepdims=True) + 1e-9)
        return Gaze(
            current_chance=float(current),
            conversion_chance=float(conversion),
            attention=np.exp(log_weights[:, 0]),
            saliency=evidence,
            missing_features=tuple(sorted(features.keys() - measured.keys())),
        )


def known_answer(run: Run, version: ModelVersion) -> list[float]:
    answer = run({"views": probe_image(version)[None], "positions": np.zeros((1, 1), np.float32)})
    logits = np.concatenate([answer[name][0] for name in ("logits", "attention", "patterns")])
    return [round(float(logit), 3) for logit in logits]
