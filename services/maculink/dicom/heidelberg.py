"""Heidelberg's E2E, VOL and XML exports, read by eyepy and rewritten as OPT instances."""

import hashlib
import logging
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from maculink.dicom.attributes import item, parsing
from maculink.dicom.opt import tomography
from maculink.dicom.suitability import MAX_FRAMES, MAX_INSTANCE_BYTES
from maculink.retina.raster import Eye, arrange
from maculink.retina.rejections import (
    NotAMacularVolume,
    ScanRejected,
    ScanTooLarge,
    UnknownEye,
    UnreadableScan,
)
from maculink.runtime.digests import derived_uid

CONVERTED = "It was read from a Heidelberg export."
ASSUMED_SCALE = "E2E states angles, so sizes along the retina assume an eye of medium length."
E2E_MM_PER_DEGREE = 0.2896  # as eyepy found it
MAX_EXPORT_BYTES = 4 * MAX_INSTANCE_BYTES
DAMAGED = "eyepy cannot read this Heidelberg export. Export it again, as DICOM if you can."
EYES = {"OD": Eye.RIGHT, "R": Eye.RIGHT, "OS": Eye.LEFT, "L": Eye.LEFT}


@dataclass(frozen=True, kw_only=True)
class _Series:
    bscans: NDArray[np.uint8]
    lines: Sequence[Any]  # eyepy's, whose x runs to the patient's left and y downwards
    axial_mm: float
    eye: str
    patient_id: str | None
    day: str | None  # in ISO form, as are the others
    born: str | None = None
    name: str = ""
    description: str = ""
    mm_per_unit: float = 1.0


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1024)
    suffix = path.suffix.lower()
    return suffix in {".e2e", ".vol"} or (suffix == ".xml" and b"<HEDX" in head)


def convert(path: Path, folder: Path) -> Iterator[Path | ScanRejected]:
    """For each of its series, an instance in `folder` or why there is none."""
    try:
        from eyepy.io import he
    except ImportError:
        raise UnreadableScan("Heidelberg's exports need Maculink's `heidelberg` extra.") from None
    logging.getLogger("eyepy").setLevel(logging.CRITICAL)
    if path.stat().st_size > MAX_EXPORT_BYTES:
        raise ScanTooLarge(f"An export can have {MAX_EXPORT_BYTES >> 30} GiB. Split it by visit.")
    with parsing(DAMAGED):
        if path.suffix.lower() == ".vol":
            yield _written(_vol(he.HeVolReader(path)), folder)
        elif path.suffix.lower() == ".xml":
            (alias := folder / f"{uuid.uuid4()}.xml").symlink_to(path.resolve())  # lower case only
            try:
                yield _written(_xml(he.HeXmlReader(alias), path.parent), folder)
            finally:
                alias.unlink()
        else:
            with he.HeE2eReader(path) as reader:
                if not reader.series:
                    raise UnreadableScan(DAMAGED)
                for series in reader.series:
                    yield _converted_e2e(series, folder)


def _converted_e2e(series: Any, folder: Path) -> Path | ScanRejected:
    try:
        with parsing(DAMAGED):
            return _written(_e2e(series), folder)
    except ScanRejected as rejection:
        return rejection
    finally:
        series.slices.clear()  # eyepy would keep every series' pixels until the file is closed


def _vol(reader: Any) -> _Series:
    from eyepy.core.utils import from_vol_intensity

    about = reader.parsed_file
    return _Series(
        bscans=np.stack([from_vol_intensity(np.nan_to_num(b.data)) for b in about.bscans]),
        lines=reader.bscan_meta,
        axial_mm=about.scale_y,
        eye=about.scan_position,
        patient_id=about.patient_id,
        day=about.visit_date,
        born=about.dob,
    )


def _xml(reader: Any, folder: Path) -> _Series:
    about, body, lines = reader.parsed_values, reader.xml_root[0], reader.bscan_meta
    if len(body.findall("./Patient/Study/Series")) != 1:  # eyepy would mix their lines
        raise UnreadableScan("The XML holds several series. Export one at a time.")
    if len(lines) > MAX_FRAMES:
        raise ScanTooLarge(f"A scan can have {MAX_FRAMES} frames.")
    files = (folder / Path(line["scan_name"]).name for line in lines)
    images: list[Any] = [
        cv2.imdecode(np.fromfile(f, np.uint8), cv2.IMREAD_GRAYSCALE) for f in files
    ]
    return _Series(
        bscans=np.stack(images),
        lines=lines,
        axial_mm=about["scale_y"],
        eye=body.findtext("./Patient/Study/Series/Laterality"),  # eyepy takes all but R for left
        patient_id=about["patient_id"],
        day=about["visit_date"],
        born=about["dob"],
        name=f"{about['lastname'] or ''}^{about['firstnames'] or ''}",
    )


def _e2e(series: Any) -> _Series:
    from eyepy.core.utils import from_e2e_intensity
    from eyepy.io.he.e2e_format import TypesEnum

    slices = [each for each in series.slices.values() if TypesEnum.bscanmeta in each.folders]
    if not slices:
        raise NotAMacularVolume("The series has no B-scans.")
    lines, about = [each.get_meta() for each in slices], series.get_heyex_metadata()
    return _Series(
        bscans=np.stack([from_e2e_intensity(each.get_bscan()) for each in slices]),
        lines=lines,
        axial_mm=lines[0]["scale_y"],
        eye=series.folders[TypesEnum.laterality][0].data.laterality.name,
        patient_id=about["Patient"]["Patient ID"],
        day=about["Container"]["Series Date"] or lines[0]["acquisitionTime"],
        name=f"{about['Patient']['Surname'] or ''}^{about['Patient']['First Name'] or ''}",
        description=about["General Parameters"]["Examined Structure"] or "",
        mm_per_unit=E2E_MM_PER_DEGREE,
    )


def _written(series: _Series, folder: Path) -> Path:
    if not (eye := EYES.get((series.eye or "").strip().upper())):
        raise UnknownEye("The export does not say whether this is the right or the left eye.")
    starts_mm, ends_mm = (
        np.array([line[end] for line in series.lines]) * [1, -1] * series.mm_per_unit
        for end in ("start_pos", "end_pos")
    )
    if len(starts_mm) == 1:
        raise NotAMacularVolume("It is a single line or circle.")
    arrange(starts_mm, ends_mm, eye=eye)  # the instance has room for one direction only
    dataset = tomography(
        series.bscans,
        eye=eye,
        axial_um=series.axial_mm * 1000,
        starts_mm=starts_mm,
        ends_mm=ends_mm,
    )
    patient_id = (series.patient_id or "").strip()
    day, content = _date(series.day), hashlib.sha256(series.bscans.data).hexdigest()
    patient_id = "" if patient_id.lower() == "unknown" else patient_id
    identity = item(
        SpecificCharacterSet="ISO_IR 192",
        StudyInstanceUID=derived_uid("export", patient_id or content, day),
        SeriesInstanceUID=derived_uid("export's series", patient_id, day, eye, content),
        SOPInstanceUID=derived_uid("export's instance", patient_id, day, eye, content),
        PatientID=patient_id,
        PatientName=series.name.strip("^"),
        PatientBirthDate=_date(series.born),
        StudyDate=day,
        SeriesDescription=series.description,
        Manufacturer="Heidelberg Engineering",
        ManufacturerModelName="Spectralis",
        DerivationDescription=CONVERTED + f" {ASSUMED_SCALE}" * (series.mm_per_unit != 1),
    )
    dataset.update(identity)
    dataset.save_as(path := folder / f"{uuid.uuid4()}.dcm", enforce_file_format=True)
    return path


def _date(iso: str | None) -> str:
    """The formats write their epochs, all before 1900, for a date that is missing."""
    return iso[:10].replace("-", "") if iso and iso >= "1900" else ""
