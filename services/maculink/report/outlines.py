"""What is drawn over each B-scan. Too large for the ledger's rows, it is kept as a file."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from maculink.report.messages_pb2 import Outlines
from maculink.retina.examination import Examination
from maculink.retina.layers import Map, Mask, Surface
from maculink.retina.signs import Lesion

DRAWN_LESIONS = (Lesion.IRF, Lesion.SRF)
LEVELS = 2**16 - 1


def as_outlines(examination: Examination) -> Outlines:
    """Only the fluid that was confirmed and counted, so a picture never contradicts its number."""
    layers = examination.macula.layers
    sure = np.stack([layers.is_sure(surface) for surface in Surface])
    depths = (np.clip(layers.depth_um / layers.image_depth_um, 0, 1) * LEVELS * sure).astype(
        np.uint16
    )
    fluid = sum(
        examination.confirmed_outline(each).view(np.uint8) << each for each in DRAWN_LESIONS
    )
    assert isinstance(fluid, np.ndarray)
    return Outlines(
        image_depth_um=layers.image_depth_um,
        surfaces_png=_png(depths.swapaxes(0, 1).reshape(-1, depths.shape[2])),
        fluid_png=[_png(line) if line.any() else b"" for line in fluid.astype(np.uint8)],
    )


@dataclass(frozen=True)
class LineOutlines:
    depths: Map  # (surfaces, A-scans), as shares of the image's height; NaN where unsure
    fluid: dict[Lesion, Mask]

    @classmethod
    def of(cls, outlines: Outlines, line: int) -> Self:
        shape = len(outlines.fluid_png), len(Surface), -1
        depths = _pixels(outlines.surfaces_png).reshape(shape)[line]
        bits = _pixels(png) if (png := outlines.fluid_png[line]) else np.zeros((1, 1), np.uint8)
        fluid = {each: (bits >> each) & 1 > 0 for each in DRAWN_LESIONS}
        return cls(np.where(depths > 0, depths / LEVELS, np.nan), fluid)


def _png(pixels: NDArray[np.unsignedinteger]) -> bytes:
    return cv2.imencode(".png", pixels)[1].tobytes()


def _pixels(png: bytes) -> NDArray[np.uint16]:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED), np.uint16)
