"""Tells apart several scans that a scanner put into one series and acquisition."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from maculink.dicom.attributes import parsing, read_header, text
from maculink.dicom.geometry import line_ends, read_pixel_spacing_um
from maculink.dicom.volume import DAMAGED_HEADER, read_layout
from maculink.retina.layers import Map
from maculink.retina.raster import MAX_SKEW_DEGREES
from maculink.retina.rejections import MissingScale, ScanRejected


@dataclass(frozen=True)
class _Part:
    path: Path
    header: Dataset
    turn: tuple[str, int]
    along: Map
    middles_mm: Map


def separate(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each scan. They stay together unless it is beyond doubt how they divide.

    In the order of acquisition, a new scan begins where the lines stop advancing.
    """
    if len(paths) < 2:
        return [list(paths)]
    try:
        headers = [read_header(path) for path in paths]
        if _is_raster(headers):
            return [list(paths)]
        with parsing(DAMAGED_HEADER):
            parts = sorted(map(_part, paths, headers), key=lambda part: part.turn)
    except ScanRejected:
        return [list(paths)]
    runs = [[parts[0]]]
    for part in parts[1:]:
        if _continues(runs[-1], part):
            runs[-1].append(part)
        else:
            runs.append([part])
    is_ordered = len({part.turn for part in parts}) == len(parts) or len(runs) == len(parts)
    # Shuffled lines with a gap fall into many short runs, of which none is a raster.
    if is_ordered and any(_is_raster([part.header for part in run]) for run in runs):
        return [[part.path for part in run] for run in runs]
    return [list(paths)]


def _part(path: Path, header: Dataset) -> _Part:
    if not (ends := line_ends([header], read_pixel_spacing_um([header])[1])):
        raise MissingScale
    turn = text(header, "AcquisitionDateTime"), int(header.get("InstanceNumber") or 0)
    vector = ends[1][0] - ends[0][0]
    return _Part(path, header, turn, vector / np.linalg.norm(vector), (ends[0] + ends[1]) / 2)


def _continues(run: Sequence[_Part], part: _Part) -> bool:
    first, across = run[0], run[0].along[::-1] * [-1, 1]
    is_alike = all(first.header.get(k) == part.header.get(k) for k in ("Rows", "Columns"))
    if not is_alike or abs(part.along @ across) > np.sin(np.radians(MAX_SKEW_DEGREES)):
        return False
    begun, last, new = (each.middles_mm @ across for each in (first, run[-1], part))
    is_rising = new.min() > last.max() and last.mean() >= begun.mean()
    return bool(is_rising or (new.max() < last.min() and last.mean() <= begun.mean()))


def _is_raster(headers: Sequence[Dataset]) -> bool:
    try:
        read_layout(headers)
    except ScanRejected:
        return False
    return True
