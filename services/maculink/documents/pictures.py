"""A scan's maps and B-scans as RGB pictures. Every overlay differs in pattern as well as colour."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maculink.report.messages_pb2 import Analysis, Outlines, Report
from maculink.report.outlines import LineOutlines
from maculink.report.pictures import raster_of, values_of
from maculink.retina import enface
from maculink.retina.etdrs import Sector
from maculink.retina.grid import onto_grid
from maculink.retina.layers import Map, Mask, Surface
from maculink.retina.signs import Lesion

Rgb = NDArray[np.uint8]
MAP_PIXELS, MAP_MM = 420, 6.6
BSCAN_PIXELS = (400, 900)
BSCAN_DEPTH_UM = 1100.0  # at the least
THICKNESS_RANGE_UM = (150, 550)
NO_PIXELS = "Outlines only: the image is in the PACS"
UNSURE, OUTSIDE = (205, 205, 205), (255, 255, 255)


class Style(NamedTuple):
    label: str
    colour: tuple[int, int, int]
    pattern: str


STYLES = {
    "irf": Style("Intraretinal fluid", (230, 120, 0), "solid"),
    "srf": Style("Subretinal fluid", (40, 140, 220), "stripes"),
    "atrophy": Style("Atrophy", (60, 60, 60), "dots"),
    "new_atrophy": Style("New atrophy", (0, 0, 0), "solid"),
}
LINE_COLOURS = {
    Surface.ILM: (255, 240, 90),
    Surface.RPE: (120, 235, 190),
    Surface.BM: (255, 170, 220),
}


class Compass(NamedTuple):
    """The letter for each side of a picture. Empty if the scan does not say."""

    left: str = ""
    right: str = ""
    top: str = ""
    bottom: str = ""


class FundusView:
    """As the examiner sees the eye, centred on the fovea: nasal is to the right in a right eye."""

    def __init__(self, analysis: Analysis, pixels: int = MAP_PIXELS) -> None:
        self._analysis, self._raster = analysis, raster_of(analysis)
        axes, self._nasal_sign = self._raster.axes, 1 if analysis.scan.eye == "R" else -1
        left, right = ("T", "N")[:: self._nasal_sign]
        self.compass = Compass(left, right, "S", "I") if axes is not None else Compass()
        self._to_raster = np.eye(2) if axes is None else np.diag([self._nasal_sign, 1]) @ axes.T
        self._centre_mm = np.array(analysis.en_face.fovea_mm or (0.0, 0.0))
        steps_mm = ((np.arange(pixels) + 0.5) / pixels - 0.5) * MAP_MM
        places_mm = (
            np.stack(np.meshgrid(steps_mm, -steps_mm), axis=-1) @ self._to_raster + self._centre_mm
        )
        self._along_mm, self._across_mm = np.moveaxis(places_mm.astype(np.float32), -1, 0)
        self._scanned = enface.is_scanned(self._raster, self._along_mm, self._across_mm)

    def thickness(self) -> Rgb:
        thickness_um = values_of(self._analysis.en_face.maps["thickness"])
        is_sure = thickness_um > 0
        filled = enface.filled(np.where(is_sure, thickness_um, np.nan), self._raster)
        image = thickness_colours(np.nan_to_num(self._resampled(filled)))
        image[self._resampled(is_sure) < 0.5] = UNSURE
        return self._framed(image, (255, 255, 255))

    def lesions(self, report: Report) -> Rgb:
        maps = {**self._analysis.en_face.maps, **report.maps}
        grey = np.clip(140 + 110 * self._resampled(values_of(maps["shadows"])), 190, 250)
        image = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)
        for name in ("atrophy", "new_atrophy", "srf", "irf"):
            if name in maps and (region := values_of(maps[name]) > 0).any():
                paint(image, self._resampled(region) > 0.5, STYLES[name], opacity=1)
        image[(self._resampled(values_of(maps["seen"])) < 0.5) & _pattern("checks", grey.shape)] = (
            120
        )
        return self._framed(image, (110, 110, 110))

    def saliency(self) -> Rgb:
        shares = self._resampled(values_of(self._analysis.en_face.maps["saliency"]))
        heat = (255 * np.clip(shares, 0, 1)).astype(np.uint8)
        return self._framed(
            np.ascontiguousarray(cv2.applyColorMap(heat, cv2.COLORMAP_MAGMA)[..., ::-1], np.uint8),
            (170, 170, 170),
        )

    def sector_place(self, sector: Sector) -> tuple[float, float] | None:
        """As shares of the picture from its left and its top. None if the scan cannot tell."""
        if not self.compass.top and sector is not Sector.CENTRE:
            return None
        reach, (nasal, superior) = (sector.inner_mm + sector.outer_mm) / 2, sector.direction
        return 0.5 + self._nasal_sign * nasal * reach / MAP_MM, 0.5 - superior * reach / MAP_MM

    def line_ends(self, line: int) -> Map:
        """Where a B-scan starts and ends, as shares of the picture from its left and its top."""
        across_mm, half_mm = self._raster.positions_mm(1)[1][line, 0], self._raster.width_mm / 2
        ends_mm = (
            np.array([[-half_mm, across_mm], [half_mm, across_mm]]) - self._centre_mm
        ) @ self._to_raster.T
        return np.asarray(np.clip(0.5 + ends_mm * [1, -1] / MAP_MM, 0, 1))

    def _resampled(self, values: Map | Mask) -> Map:
        lines = (self._across_mm + self._raster.height_mm / 2) / self._raster.spacing_mm
        columns = (self._along_mm / self._raster.width_mm + 0.5) * values.shape[1] - 0.5
        moved = cv2.remap(
            values.astype(np.float32), columns, lines, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return np.asarray(moved, np.float32)

    def _framed(self, image: Rgb, grid_colour: tuple[int, int, int]) -> Rgb:
        image[~self._scanned] = OUTSIDE
        middle, per_mm = np.full(2, len(image) // 2), len(image) / MAP_MM
        for radius_mm in (0.5, 1.5, 3):
            cv2.circle(
                image, middle.tolist(), round(radius_mm * per_mm), grid_colour, 1, cv2.LINE_AA
            )
        for direction in np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * per_mm / 2**0.5:
            start, end = (
                (middle + radius_mm * direction).round().astype(int).tolist()
                for radius_mm in (0.5, 3)
            )
            cv2.line(image, start, end, grid_colour, 1, cv2.LINE_AA)
        return image


def thickness_colours(thickness_um: Map) -> Rgb:
    """Lighter is thicker, in colour and in grey."""
    levels = np.interp(thickness_um, THICKNESS_RANGE_UM, (0, 255)).astype(np.uint8)
    return np.ascontiguousarray(
        cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1], np.uint8
    )


def bscan_compass(analysis: Analysis) -> Compass:
    if not (axes := analysis.en_face.axes):
        return Compass()
    return Compass(
        *("IS" if abs(axes[1]) > abs(axes[0]) else "TN" if analysis.scan.eye == "R" else "NT")
    )


def bscan_picture(
    pixels: NDArray[np.unsignedinteger] | None,
    analysis: Analysis,
    outlines: Outlines,
    line: int,
    *,
    with_overlays: bool = True,
) -> Rgb:
    """`pixels`, if they are kept, run the raster's way. It is cut to the retina's depth."""
    drawn, (height, width) = LineOutlines.of(outlines, line), BSCAN_PIXELS
    known = drawn.depths[np.isfinite(drawn.depths)]
    # A line that is partly unsure is shown whole, or the very fault could be cut off.
    top, bottom = (known.min(), known.max()) if known.size > 0.6 * drawn.depths.size else (0, 1)
    span = min(
        max(bottom - top + 500 / outlines.image_depth_um, BSCAN_DEPTH_UM / outlines.image_depth_um),
        1,
    )
    rows = round(height / span)
    first = int(np.clip((top + bottom) / 2 + 0.06 * span - span / 2, 0, 1 - span) * rows)
    if pixels is None:
        image = np.full((height, width, 3), 50, np.uint8)
        cv2.putText(
            image, NO_PIXELS, (60, 36), cv2.FONT_HERSHEY_SIMPLEX, 0.9, OUTSIDE, 2, cv2.LINE_AA
        )
    else:
        grey = cv2.resize(
            onto_grid(pixels, (min(rows, len(pixels)), pixels.shape[1])), (width, rows)
        )
        image = np.repeat(grey[first : first + height, :, None].astype(np.uint8), 3, axis=2)
    if with_overlays:
        for lesion, mask in drawn.fluid.items():
            if mask.any():
                region = (
                    cv2.resize(mask.astype(np.float32), (width, rows))[first : first + height] > 0.5
                )
                paint(image, region, STYLES[Lesion(lesion).name.lower()], opacity=0.75)
        columns = (np.arange(drawn.depths.shape[1]) + 0.5) / drawn.depths.shape[1] * width
        for surface, colour in LINE_COLOURS.items():
            points = np.stack([columns, drawn.depths[surface] * rows - first], axis=1)
            runs = (
                run[np.isfinite(run[:, 1])]
                for run in np.split(points, np.flatnonzero(np.isnan(points[:, 1])))
            )
            cv2.polylines(
                image,
                [(16 * r).astype(np.int32) for r in runs if len(r) > 1],
                False,
                colour,
                1,
                cv2.LINE_AA,
                4,
            )
        atrophic = (
            enface.resized(values_of(analysis.en_face.maps["atrophy"])[[line]], (width, 1))[0] > 0.5
        )
        image[-14:, atrophic] = 255
        paint(image[-14:], np.tile(atrophic, (14, 1)), STYLES["atrophy"], opacity=1)
    return np.ascontiguousarray(image[:, ::-1]) if bscan_compass(analysis).left == "N" else image


def swatch(style: Style) -> Rgb:
    image = np.full((20, 32, 3), 245, np.uint8)
    paint(image, np.ones(image.shape[:2], bool), style, opacity=1)
    return image


def paint(image: Rgb, region: Mask, style: Style, opacity: float) -> None:
    inner = cv2.erode(region.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=0) > 0
    inked = (region & ~inner) | (region & _pattern(style.pattern, region.shape))
    image[inked] = (1 - opacity) * image[inked] + opacity * np.array(style.colour)


def encoded(image: Rgb, suffix: str) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, 88] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image[..., ::-1], options)[1].tobytes()


def _pattern(name: str, shape: tuple[int, ...]) -> Mask:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    match name:
        case "stripes":
            return np.asarray((rows + columns) % 8 < 3)
        case "dots":
            return np.asarray((rows % 7 < 3) & (columns % 7 < 3))
        case "checks":
            return np.asarray((rows % 10 == 0) | (columns % 10 == 0))
    return np.ones(shape, bool)
