"""Generated eyes as DICOM."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import generate_uid

from maculink.demo.eyes import GeneratedEye
from maculink.dicom.attributes import item
from maculink.dicom.opt import tomography
from maculink.pipeline.analyse import GENERATED_DEVICE
from maculink.retina.layers import Map
from maculink.retina.raster import Eye


def as_opt(
    bscans: NDArray[np.unsignedinteger], *, eye: Eye, axial_um: float, starts_mm: Map, ends_mm: Map
) -> Dataset:
    """For a generated patient, scanned now."""
    now = datetime.now()
    dataset = item(
        SOPInstanceUID=generate_uid(None),
        StudyInstanceUID=generate_uid(None),
        SeriesInstanceUID=generate_uid(None),
        FrameOfReferenceUID=generate_uid(None),
        PatientName="Generated^Eye",
        PatientID="GENERATED",
        IssuerOfPatientID="MACULINK",
        PatientBirthDate="",
        PatientSex="",
        StudyDate=now.strftime("%Y%m%d"),
        StudyTime=now.strftime("%H%M%S"),
        StudyID="1",
        AccessionNumber="",
        ReferringPhysicianName="",
        Manufacturer="Maculink",
        ManufacturerModelName=GENERATED_DEVICE,
    )
    scan = tomography(bscans, eye=eye, axial_um=axial_um, starts_mm=starts_mm, ends_mm=ends_mm)
    scan.update(dataset)
    return scan


def generated_opt(
    generated: GeneratedEye,
    eye: Eye = Eye.RIGHT,
    *,
    shape: tuple[int, int, int] = (49, 496, 512),
    field_mm: tuple[float, float] = (6.0, 6.0),
    fovea_mm: tuple[float, float] = (0.0, 0.0),
) -> Dataset:
    """A horizontal raster, 1.92 mm deep, with the fovea `fovea_mm` (nasal, superior) off centre."""
    lines, rows, columns = shape
    width_mm, height_mm = field_mm
    superior_mm = np.linspace(-height_mm / 2, height_mm / 2, lines)
    left, superior = np.meshgrid(
        ((np.arange(columns) + 0.5) / columns - 0.5) * width_mm, superior_mm
    )
    nasal = left if eye is Eye.RIGHT else -left
    axial_um = 1920 / rows
    bscans = generated.bscans(
        nasal - fovea_mm[0], superior - fovea_mm[1], rows=rows, axial_um=axial_um
    )
    starts_mm = np.stack([np.full(lines, -width_mm / 2), superior_mm], axis=1)
    return as_opt(
        bscans, eye=eye, axial_um=axial_um, starts_mm=starts_mm, ends_mm=starts_mm * [-1, 1]
    )
