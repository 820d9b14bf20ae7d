"""Scans to test with, and ways to package or spoil them."""

import copy
import functools
import hashlib
import math

import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.uid import generate_uid

from maculink.demo.eyes import Dome, GeneratedEye
from maculink.demo.opt import as_opt, generated_opt
from maculink.dicom.attributes import item
from maculink.evaluation.datasets import read_bscans
from maculink.evaluation.volumes import volumes_among
from maculink.retina.raster import Eye
from tests.support.peers import REPOSITORY

REAL_VOLUMES = ["amd1", "amd2", "healthy1", "healthy2", "healthy3"]


def real_data(name=""):
    folder = REPOSITORY.parent / "shared/data/oct" / name
    return (
        folder
        if folder.exists()
        else pytest.skip("the public data sets are not beside the checkout")
    )


@functools.cache
def real_volume(name, collection="spectralis_volumes"):
    return next(v for v in volumes_among(read_bscans(real_data(collection))) if v.name == name)


def raster_opt(pixels, eye=Eye.RIGHT, height_mm=6.0, axial_um=3.872):
    """Lines of 6 mm, from inferior to superior."""
    superior_mm = np.linspace(-height_mm / 2, height_mm / 2, len(pixels))
    starts_mm = np.stack([np.full(len(pixels), -3.0), superior_mm], axis=1)
    return as_opt(
        pixels, eye=eye, axial_um=axial_um, starts_mm=starts_mm, ends_mm=starts_mm * [-1, 1]
    )


def real_opt(name):
    volume = real_volume(name)
    scan = as_opt(
        volume.pixels(),
        eye=volume.eye or Eye.RIGHT,
        axial_um=3.872,
        starts_mm=volume.fundus_points_mm("start"),
        ends_mm=volume.fundus_points_mm("end"),
    )
    scan.update(item(Manufacturer="Heidelberg Engineering", ManufacturerModelName="Spectralis"))
    scan.update(item(PatientID=name, PatientName="Test^Volume", IssuerOfPatientID="HEYEX"))
    return scan


def renewed(scan, **attributes):
    """A copy in a new study. Another patient's differs in a corner, or it would be held."""
    scan = copy.deepcopy(scan)
    if "PatientID" in attributes:
        mark = hashlib.sha256(attributes["PatientID"].encode()).digest()[:8]
        scan.PixelData = bytes(byte % 16 for byte in mark) + scan.PixelData[8:]
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(scan, keyword, generate_uid())
    scan.update(item(**attributes))
    return scan


def saved(scan, folder, name=None):
    path = folder / (name or f"{generate_uid()}.dcm")
    scan.save_as(path, enforce_file_format=True)
    return path


def frames(scan, indices):
    """Those frames, in that order, as another instance of the same series."""
    part = copy.deepcopy(scan)
    part.SOPInstanceUID = generate_uid()
    part.PixelData = scan.pixel_array[list(indices)].tobytes()
    part.NumberOfFrames = len(indices)
    groups = part.PerFrameFunctionalGroupsSequence
    part.PerFrameFunctionalGroupsSequence = [groups[index] for index in indices]
    return part


def shared(scan):
    return scan.SharedFunctionalGroupsSequence[0]


def measures(scan):
    return shared(scan).PixelMeasuresSequence[0]


def without_positions(scan):
    for groups in scan.PerFrameFunctionalGroupsSequence:
        del groups.PlanePositionSequence
    return scan


def located_on_localizer(scan, coordinates=None):
    """Positions as Heidelberg writes them: (row, column) pairs on a fundus image."""
    for index, groups in enumerate(scan.PerFrameFunctionalGroupsSequence):
        left, _, superior = groups.PlanePositionSequence[0].ImagePositionPatient
        row, column = 384 - superior / 0.012, 384 + left / 0.012
        points = coordinates(index) if coordinates else [row, column, row, 768 - column]
        groups.OphthalmicFrameLocationSequence = [
            item(ReferenceCoordinates=list(map(float, points)), OphthalmicImageOrientation="LINEAR")
        ]
    return without_positions(scan)


def atrophic(area_mm2, day, patient_id, eye=Eye.RIGHT):
    lesion = Dome(nasal_mm=-1, radius_mm=(area_mm2 / math.pi) ** 0.5, height_um=70)
    scan = generated_opt(GeneratedEye(atrophy=(lesion,)), eye, shape=(25, 384, 256))
    return renewed(scan, StudyDate=day, PatientID=patient_id)


def encapsulated(scan, syntax, encode):
    scan.PixelData = encapsulate([encode(frame) for frame in scan.pixel_array])
    scan["PixelData"].VR, scan["PixelData"].is_undefined_length = "OB", True
    scan.file_meta.TransferSyntaxUID = syntax
    return scan


def _relabelled(syntax):
    return lambda scan: setattr(scan.file_meta, "TransferSyntaxUID", syntax) or scan


def _by_pydicom(syntax):
    return lambda scan: scan.compress(syntax, generate_instance_uid=False) or scan


def _by_imagecodecs(syntax, name, **options):
    encode = functools.partial(getattr(imagecodecs, name), **options)
    return lambda scan: encapsulated(scan, syntax, encode)


# Each changes a scan's transfer syntax, without loss.
PACKINGS = {
    "explicit": lambda scan: scan,
    "implicit": _relabelled(uid.ImplicitVRLittleEndian),
    "deflated": _relabelled(uid.DeflatedExplicitVRLittleEndian),
    "RLE": _by_pydicom(uid.RLELossless),
    "JPEG-LS": _by_pydicom(uid.JPEGLSLossless),
    "JPEG Lossless": _by_imagecodecs(uid.JPEGLosslessSV1, "ljpeg_encode"),
    "JPEG 2000": _by_imagecodecs(
        uid.JPEG2000Lossless, "jpeg2k_encode", codecformat="J2K", reversible=True
    ),
    "HTJ2K": _by_imagecodecs(uid.HTJ2KLossless, "htj2k_encode", reversible=True),
}


def _scrambled(scan):
    def scramble(frame):
        stream = bytearray(imagecodecs.jpeg2k_encode(frame, codecformat="J2K"))
        stream[::5] = bytes(byte ^ 0x33 for byte in stream[::5])
        return bytes(stream)

    encapsulated(scan, uid.JPEG2000Lossless, scramble)


def _without_eye(scan):
    del scan.ImageLaterality, shared(scan).FrameAnatomySequence


def _both_eyes(scan):
    scan.ImageLaterality = shared(scan).FrameAnatomySequence[0].FrameLaterality = "B"


def _without_line_spacing(scan):
    del measures(without_positions(scan)).SliceThickness


def _radial(scan):
    def spoke(index):
        offset = 250 * np.array([np.sin(index * np.pi / 25), np.cos(index * np.pi / 25)])
        return [*(384 - offset), *(384 + offset)]

    located_on_localizer(scan, spoke)


def _noise(scan):
    scan.PixelData = np.random.default_rng(0).bytes(len(scan.PixelData))


def _set(target, **attributes):
    return lambda scan: target(scan).update(item(**attributes))


def _itself(scan):
    return scan


# Each way to spoil a scan, and the reason that must be recorded for it.
SPOILT = {
    "truncated": (lambda s: setattr(s, "PixelData", s.PixelData[:-50_000]), "unreadable"),
    "no pixels": (lambda s: delattr(s, "PixelData"), "unreadable"),
    "no eye": (_without_eye, "unknown_eye"),
    "both eyes": (_both_eyes, "unknown_eye"),
    "image against frame": (_set(_itself, ImageLaterality="L"), "conflicting_eye"),
    "series against image": (_set(_itself, Laterality="L"), "conflicting_eye"),
    "no pixel spacing": (lambda s: delattr(measures(s), "PixelSpacing"), "missing_scale"),
    "no line spacing": (_without_line_spacing, "missing_scale"),
    "a millimetre a pixel": (_set(measures, PixelSpacing=[1, 1]), "implausible_scale"),
    "zero spacing": (_set(measures, PixelSpacing=[0, 0]), "implausible_scale"),
    "spacings swapped": (_set(measures, PixelSpacing=[0.0234, 0.005]), "implausible_scale"),
    "thickness against positions": (_set(measures, SliceThickness=0.12), "implausible_scale"),
    "radial": (_radial, "not_a_macular_volume"),
    "named a disc scan": (_set(_itself, ProtocolName="Optic Disc Cube"), "not_a_macular_volume"),
    "five lines": (lambda s: s.update(frames(s, range(10, 15))), "not_a_macular_volume"),
    "a gap": (lambda s: s.update(frames(s, [*range(9), *range(13, 25)])), "incomplete_volume"),
    "scrambled": (_scrambled, "vendor_private"),
    "huge": (_set(_itself, Rows=60_000), "too_large"),
    "noise": (_noise, "no_retina"),
    "black": (lambda s: setattr(s, "PixelData", bytes(len(s.PixelData))), "no_retina"),
}


def sr_items(path):
    """The items of the eye's measurement group, by their code."""
    group = dcmread(path).ContentSequence[-1].ContentSequence[0]
    return {entry.ConceptNameCodeSequence[0].CodeValue: entry for entry in group.ContentSequence}


def sr_numbers(path):
    return {
        code: float(entry.MeasuredValueSequence[0].NumericValue)
        for code, entry in sr_items(path).items()
        if entry.ValueType == "NUM"
    }
