"""The `biomarkers` model as a function from B-scans to what they show, wherever it runs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from maculink.inference.card import BiomarkerCard, KnownAnswer
from maculink.inference.repository import ModelVersion
from maculink.inference.served import Run, ServedModel, probe_image
from maculink.retina.examination import Examination
from maculink.retina.grid import grid_shape, onto_grid
from maculink.retina.layers import Layers
from maculink.retina.macula import Macula
from maculink.retina.raster import Raster
from maculink.retina.signs import Sign, Signs
from maculink.runtime.settings import Settings

# int8 arithmetic differs a little between processors.
KNOWN_ANSWER_TOLERANCE_ROWS = 0.5
KNOWN_ANSWER_TOLERANCE_CHANCE = 0.03


class BiomarkerModel(ServedModel):
    def __init__(self, version: ModelVersion, settings: Settings | None = None) -> None:
        """Raises unless it answers rightly."""
        self.card = version.read_card(BiomarkerCard)
        super().__init__(version, settings)
        expected = self.card.known_answer
        found = known_answer(self._run, version, expected.column_step)
        self.require_known_answer(
            np.allclose(found.rows, expected.rows, 0, KNOWN_ANSWER_TOLERANCE_ROWS)
            and np.allclose(found.signs, expected.signs, 0, KNOWN_ANSWER_TOLERANCE_CHANCE)
        )

    def read(
        self, bscans: NDArray[np.unsignedinteger], axial_um: float, lateral_um: float
    ) -> tuple[Layers, Signs]:
        shape = grid_shape(bscans.shape[1:], axial_um, lateral_um)
        answer = self.run(
            len(bscans), lambda at: {"bscans": np.stack([onto_grid(b, shape) for b in bscans[at]])}
        )
        image_depth_um = bscans.shape[1] * axial_um
        coarse = answer["signs"].swapaxes(0, 1)
        signs = Signs(
            lesions=answer["lesions"],
            row_um=image_depth_um / answer["lesions"].shape[1],
            ascan_um=bscans.shape[2] * lateral_um / shape[1],
            chances=np.stack([cv2.resize(chances, (shape[1], len(bscans))) for chances in coarse]),
            looks=answer["looks"].T,
        )
        layers = Layers(
            depth_um=(answer["rows"].swapaxes(0, 1) + 0.5) * image_depth_um / shape[0],
            confidence=answer["confidence"].swapaxes(0, 1),
            absence=answer["absence"].swapaxes(0, 1),
            ungradable=signs.chances[Sign.UNGRADABLE] > 0.5,
            atrophic=signs.chances[Sign.ATROPHY] > 0.5,
            image_depth_um=image_depth_um,
            min_confidence=self.card.min_confidence,
        )
        return layers, signs

    def examine(
        self,
        bscans: NDArray[np.unsignedinteger],
        axial_um: float,
        lateral_um: float,
        raster: Raster,
    ) -> Examination:
        """Raises `ScanRejected` if the images show no macula."""
        layers, signs = self.read(bscans, axial_um, lateral_um)
        return Examination(Macula(layers, raster), signs, self.card.thresholds, self.card.forests)


def known_answer(run: Run, version: ModelVersion, column_step: int) -> KnownAnswer:
    answer = run({"bscans": probe_image(version)[None]})
    return KnownAnswer(
        column_step=column_step,
        rows=answer["rows"][0, :, column_step // 2 :: column_step].astype(float).round(2).tolist(),
        signs=answer["signs"][0].mean(axis=1, dtype=float).round(3).tolist(),
    )
