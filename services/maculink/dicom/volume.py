"""Reads one or more Ophthalmic Tomography (OPT) instances as a volume."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from maculink.dicom.attributes import frame_count, parsing, read_header, text
from maculink.dicom.geometry import read_arrangement, read_eye, read_pixel_spacing_um
from maculink.dicom.pixels import ALWAYS_LOSSY, read_frames
from maculink.dicom.suitability import check_kind, check_size
from maculink.report.messages_pb2 import Frame, Scan
from maculink.retina.raster import Arrangement, Eye, Raster
from maculink.retina.rejections import UnreadableScan

DAMAGED_HEADER = "An attribute that the scan needs is missing or malformed."
REQUIRED_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the headers say of a volume's shape."""

    eye: Eye
    axial_um: float
    lateral_um: float
    arrangement: Arrangement


@dataclass(frozen=True, kw_only=True)
class Volume:
    scan: Scan
    headers: Sequence[Dataset]
    raster: Raster
    frames: Sequence[Frame]  # where each line is stored
    bscans: NDArray[np.unsignedinteger]  # (lines, rows, A-scans), in the raster's order
    axial_um: float
    lateral_um: float
    line_digests: Sequence[bytes]  # of the decoded pixels, whatever syntax they came in

    @property
    def pixel_digest(self) -> str:
        return _joint_digest(self.line_digests)

    @property
    def instance_digests(self) -> Mapping[str, str]:
        by_uid: dict[str, list[bytes]] = {}
        for frame, digest in zip(self.frames, self.line_digests, strict=True):
            by_uid.setdefault(frame.instance_uid, []).append(digest)
        return {uid: _joint_digest(digests) for uid, digests in by_uid.items()}

    @property
    def is_lossy(self) -> bool:
        return any(
            text(header, "LossyImageCompression") == "01"
            or header.file_meta.TransferSyntaxUID in ALWAYS_LOSSY
            for header in self.headers
        )


def read_layout(headers: Sequence[Dataset], skip_words: Sequence[str] = ()) -> Layout:
    """Raises `ScanRejected` unless the headers describe a macular raster beyond doubt."""
    with parsing(DAMAGED_HEADER):
        check_size(headers)
        for header in headers:
            check_kind(header, skip_words)
            _require_uids(header)
        eye = read_eye(headers)
        axial_um, lateral_um = read_pixel_spacing_um(headers)
        arrangement = read_arrangement(headers, eye, lateral_um)
    return Layout(eye=eye, axial_um=axial_um, lateral_um=lateral_um, arrangement=arrangement)


def describe_scan(headers: Sequence[Dataset]) -> Scan:
    """Whose it is, and when and on what it was taken. Raises `UnreadableScan`."""
    first = headers[0]
    with parsing(DAMAGED_HEADER):
        _require_uids(first)
        return Scan(
            patient_id=text(first, "PatientID"),
            issuer=text(first, "IssuerOfPatientID"),
            patient_name=text(first, "PatientName"),
            birth_date=text(first, "PatientBirthDate"),
            accession=text(first, "AccessionNumber"),
            study_uid=text(first, "StudyInstanceUID"),
            series_uid=text(first, "SeriesInstanceUID"),
            instance_uids=sorted(text(header, "SOPInstanceUID") for header in headers),
            study_date=study_date(first),
            manufacturer=text(first, "Manufacturer"),
            device_model=text(first, "ManufacturerModelName"),
        )


def study_date(header: Dataset) -> str:
    return text(header, "StudyDate") or text(header, "AcquisitionDateTime")[:8]


def read_frame(paths: Sequence[Path], frame: Frame) -> NDArray[np.unsignedinteger]:
    """One line of a volume that was read before, running the raster's way."""
    for path in paths:
        if text(header := read_header(path), "SOPInstanceUID") == frame.instance_uid:
            (pixels,) = read_frames(path, header, only=frame.number - 1)
            return np.ascontiguousarray(pixels[:, ::-1] if frame.mirrored else pixels)
    raise UnreadableScan("The instance that held this line has changed.")


def instance_digest(path: Path) -> str:
    """As in `Volume.instance_digests`."""
    header = read_header(path)
    with parsing(DAMAGED_HEADER):
        check_size([header])
    return _joint_digest(map(_digest, read_frames(path, header)))


def read_volume(paths: Sequence[Path], skip_words: Sequence[str] = ()) -> Volume:
    headers = [read_header(path) for path in paths]
    layout, scan = read_layout(headers, skip_words), describe_scan(headers)
    raster = layout.arrangement.raster
    scan.eye, scan.lines = layout.eye, raster.lines
    scan.width_mm, scan.height_mm = round(raster.width_mm, 3), round(raster.height_mm, 3)
    stored = [
        (text(h, "SOPInstanceUID"), index + 1) for h in headers for index in range(frame_count(h))
    ]
    lines = zip(layout.arrangement.order, layout.arrangement.mirrored.tolist(), strict=True)
    bscans, line_digests = _decode(paths, headers, layout.arrangement)
    return Volume(
        frames=[
            Frame(instance_uid=stored[n][0], number=stored[n][1], mirrored=back)
            for n, back in lines
        ],
        scan=scan,
        headers=headers,
        raster=raster,
        bscans=bscans,
        line_digests=line_digests,
        axial_um=layout.axial_um,
        lateral_um=layout.lateral_um,
    )


def _require_uids(header: Dataset) -> None:
    if missing := [uid for uid in REQUIRED_UIDS if not text(header, uid)]:
        raise UnreadableScan(f"The instance has no {missing[0]}.")


def _decode(
    paths: Sequence[Path], headers: Sequence[Dataset], arrangement: Arrangement
) -> tuple[NDArray[np.unsignedinteger], list[bytes]]:
    """Frame by frame, so that the volume is in memory only once."""
    first = headers[0]
    shape = (arrangement.raster.lines, first.Rows, first.Columns)
    bscans, digests = np.empty(shape, f"uint{first.BitsAllocated}"), [b""] * shape[0]
    frames = (frame for pair in zip(paths, headers, strict=True) for frame in read_frames(*pair))
    for line, frame in zip(np.argsort(arrangement.order), frames, strict=True):
        bscans[line] = frame[:, ::-1] if arrangement.mirrored[line] else frame
        digests[line] = _digest(frame)
    return bscans, digests


def _digest(frame: NDArray[np.unsignedinteger]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(frame).data).digest()


def _joint_digest(digests: Iterable[bytes]) -> str:
    """The order of the frames does not count."""
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
