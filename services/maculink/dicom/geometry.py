"""The eye, the scale and the position of each frame, from OPT headers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

from maculink.dicom.attributes import frame_count, per_frame, text
from maculink.retina.layers import Map
from maculink.retina.raster import Arrangement, Eye, arrange
from maculink.retina.rejections import (
    ConflictingEye,
    ImplausibleScale,
    MissingScale,
    NotAMacularVolume,
    UnknownEye,
)

AXIAL_RANGE_UM = (1.0, 10.0)
DEPTH_RANGE_MM = (0.7, 6.5)
SCALE_TOLERANCE = 0.1
LineEnds = tuple[Map, Map]  # (frames, 2) each, in mm


def read_eye(headers: Sequence[Dataset]) -> Eye:
    """All three laterality attributes must agree. A description is never taken as a hint."""
    stated = {text(h, keyword) for h in headers for keyword in ("ImageLaterality", "Laterality")}
    stated.update(value or "" for value in _all(headers, "FrameAnatomySequence", "FrameLaterality"))
    sides = {side.strip().upper() for side in stated} - {""}
    if len(sides) > 1:
        raise ConflictingEye("The laterality attributes contradict each other about the eye.")
    if not sides & set(Eye):
        raise UnknownEye("No laterality attribute says whether this is the right or the left eye.")
    return Eye(sides.pop())


def read_pixel_spacing_um(headers: Sequence[Dataset]) -> tuple[float, float]:
    """Axial, then lateral."""
    spacings = _numbers(_all(headers, "PixelMeasuresSequence", "PixelSpacing"), 2)
    if spacings is None:
        raise MissingScale("The scan has no Pixel Spacing in its Pixel Measures, so no scale.")
    axial_um, lateral_um = np.median(spacings, axis=0) * 1000
    depth_mm = axial_um * headers[0].Rows / 1000
    if not (
        AXIAL_RANGE_UM[0] <= axial_um <= AXIAL_RANGE_UM[1]
        and DEPTH_RANGE_MM[0] <= depth_mm <= DEPTH_RANGE_MM[1]
        and lateral_um > 0
    ):
        raise ImplausibleScale(
            f"Pixel Spacing gives pixels of {axial_um:.3g} by {lateral_um:.3g} micrometres and a "
            f"depth of {depth_mm:.3g} mm, which no OCT has. It must be axial, then lateral, in mm."
        )
    if (np.ptp(spacings, axis=0) > 0.02 * spacings.min(axis=0)).any():
        raise NotAMacularVolume("The frames differ in scale, so they are not one raster.")
    return float(axial_um), float(lateral_um)


def read_arrangement(headers: Sequence[Dataset], eye: Eye, lateral_um: float) -> Arrangement:
    """Positions come from the localizer, else the patient's axes, else the frame order."""
    width_mm = headers[0].Columns * lateral_um / 1000
    stated_mm = _stated_line_spacing_mm(headers)
    if ends := line_ends(headers, lateral_um):
        arrangement = arrange(*ends, eye=eye)
    else:
        across_mm = _unoriented_positions_mm(headers, stated_mm)
        starts_mm = np.stack([np.zeros_like(across_mm), across_mm], axis=1)
        arrangement = arrange(starts_mm, starts_mm + np.array([width_mm, 0]), eye=None)
    spacing_mm = arrangement.raster.spacing_mm
    if stated_mm and abs(stated_mm / spacing_mm - 1) > SCALE_TOLERANCE:
        raise ImplausibleScale(
            f"The frame positions are {spacing_mm:.3g} mm apart, but Pixel Measures says "
            f"{stated_mm:.3g} mm. One of them is wrong, or frames are missing."
        )
    return arrangement


def line_ends(headers: Sequence[Dataset], lateral_um: float) -> LineEnds | None:
    width_mm = headers[0].Columns * lateral_um / 1000
    return _ends_on_localizer(headers, width_mm) or _ends_in_patient(headers, width_mm)


def _ends_on_localizer(headers: Sequence[Dataset], width_mm: float) -> LineEnds | None:
    """As (patient's left, superior). A line's known length gives the localizer's scale."""
    sequence = "OphthalmicFrameLocationSequence"
    if {"NONLINEAR", "TRANSVERSE"} & set(_all(headers, sequence, "OphthalmicImageOrientation")):
        raise NotAMacularVolume("The scan has circular or transverse frames.")
    points = _numbers(_all(headers, sequence, "ReferenceCoordinates"), 4)
    if points is None:
        return None
    starts, ends = points[:, [1, 0]] * [1, -1], points[:, [3, 2]] * [1, -1]
    if not (length_pixels := np.median(np.linalg.norm(ends - starts, axis=1))):
        return None
    return starts * width_mm / length_pixels, ends * width_mm / length_pixels


def _ends_in_patient(headers: Sequence[Dataset], width_mm: float) -> LineEnds | None:
    """As (patient's left, superior), provided that the A-scans run from front to back."""
    positions = _plane_positions_mm(headers)
    cosines = _numbers(_all(headers, "PlaneOrientationSequence", "ImageOrientationPatient"), 6)
    if positions is None or cosines is None or (np.abs(cosines[:, 4]) < 0.9).any():
        return None
    along = cosines[:, [0, 2]] / np.linalg.norm(cosines[:, [0, 2]], axis=1, keepdims=True)
    if not np.isfinite(along).all():
        return None
    return positions[:, [0, 2]], positions[:, [0, 2]] + along * width_mm


def _unoriented_positions_mm(headers: Sequence[Dataset], stated_mm: float | None) -> Map:
    frames = sum(map(frame_count, headers))
    if (positions := _plane_positions_mm(headers)) is not None:
        one_end = positions[np.linalg.norm(positions - positions[0], axis=1).argmax()]
        return np.asarray(np.linalg.norm(positions - one_end, axis=1))
    if frames > 1 and (stated_mm is None or len(headers) > 1):
        raise MissingScale("The scan does not say where its frames lie, or how far apart.")
    return np.arange(frames) * (stated_mm or 0.0)


def _plane_positions_mm(headers: Sequence[Dataset]) -> Map | None:
    positions = _numbers(_all(headers, "PlanePositionSequence", "ImagePositionPatient"), 3)
    # Some converters write one placeholder for every frame.
    if positions is None or (len(positions) > 1 and not np.ptp(positions, axis=0).any()):
        return None
    return positions


def _stated_line_spacing_mm(headers: Sequence[Dataset]) -> float | None:
    for keyword in ("SpacingBetweenSlices", "SliceThickness"):
        values = _numbers(_all(headers, "PixelMeasuresSequence", keyword), 1)
        if values is not None and values.all():
            return float(np.median(np.abs(values)))
    return None


def _all(headers: Sequence[Dataset], sequence: str, keyword: str) -> list[Any]:
    return [value for header in headers for value in per_frame(header, sequence, keyword)]


def _numbers(values: list[Any], count: int) -> Map | None:
    """One row for each frame, if every frame has `count` finite numbers."""
    if any(value is None or np.size(value) != count for value in values):
        return None
    numbers = np.array(values, float).reshape(len(values), count)
    return numbers if np.isfinite(numbers).all() else None
