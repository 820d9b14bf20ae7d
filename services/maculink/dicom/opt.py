"""Wraps B-scans as an Ophthalmic Tomography instance, as a scanner would."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, OphthalmicTomographyImageStorage
from pydicom.valuerep import DSfloat

from maculink.dicom.attributes import item
from maculink.retina.layers import Map


def tomography(
    bscans: NDArray[np.unsignedinteger], *, eye: str, axial_um: float, starts_mm: Map, ends_mm: Map
) -> Dataset:
    """Without a patient or UIDs. The lines' ends are given as (patient's left, superior)."""
    frames, rows, columns = bscans.shape
    width_mm = float(np.linalg.norm(ends_mm[0] - starts_mm[0]))
    along = (ends_mm[0] - starts_mm[0]) / width_mm
    spacing_mm = float(np.linalg.norm(starts_mm[-1] - starts_mm[0])) / max(frames - 1, 1)
    retina = item(CodeValue="5665001", CodingSchemeDesignator="SCT", CodeMeaning="Retina")
    shared = item(
        PixelMeasuresSequence=[
            item(
                PixelSpacing=_decimals(axial_um / 1000, width_mm / columns),
                SliceThickness=_decimals(spacing_mm),
            )
        ],
        PlaneOrientationSequence=[
            item(ImageOrientationPatient=_decimals(along[0], 0, along[1], 0, 1, 0))
        ],
        FrameAnatomySequence=[item(FrameLaterality=str(eye), AnatomicRegionSequence=[retina])],
    )
    dataset = item(
        SOPClassUID=OphthalmicTomographyImageStorage,
        Modality="OPT",
        SeriesNumber=1,
        InstanceNumber=1,
        ImageLaterality=str(eye),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=_decimals(left, 0, superior))])
            for left, superior in starts_mm
        ],
        NumberOfFrames=frames,
        Rows=rows,
        Columns=columns,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=8 * bscans.itemsize,
        BitsStored=8 * bscans.itemsize,
        HighBit=8 * bscans.itemsize - 1,
        PixelData=bscans.tobytes(),
    )
    dataset["PixelData"].VR = "OB" if bscans.itemsize == 1 else "OW"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _decimals(*numbers: float) -> list[DSfloat]:
    return [DSfloat(float(number), auto_format=True) for number in numbers]
