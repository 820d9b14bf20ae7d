import copy

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from maculink.dicom import attributes
from maculink.dicom.attributes import item
from maculink.dicom.instances import describe
from maculink.dicom.separation import separate
from maculink.dicom.volume import read_frame, read_volume
from maculink.retina.rejections import ScanRejected, ScanTooLarge, VendorPrivate
from maculink.runtime.errors import Skip
from tests.support.peers import program, run
from tests.support.scans import (
    PACKINGS,
    SPOILT,
    encapsulated,
    frames,
    located_on_localizer,
    raster_opt,
    renewed,
    saved,
    shared,
    without_positions,
)


def test_the_eye_scale_and_raster_are_read(scan, tmp_path):
    volume = read_volume([saved(scan, tmp_path)])
    assert (volume.scan.eye, volume.axial_um, volume.raster.lines) == ("R", 5.0, 25)
    assert (volume.raster.width_mm, volume.raster.spacing_mm) == pytest.approx((6, 0.25))


def per_frame_measures(scan):
    for groups in scan.PerFrameFunctionalGroupsSequence:
        groups.PixelMeasuresSequence = shared(scan).PixelMeasuresSequence
    del shared(scan).PixelMeasuresSequence
    return [scan]


PACKAGINGS = {
    "reversed": lambda scan: [frames(scan, range(24, -1, -1))],
    "on the localizer": lambda scan: [located_on_localizer(frames(scan, range(24, -1, -1)))],
    "a frame each": lambda scan: [frames(scan, [index * 7 % 25]) for index in range(25)],
    "chunks": lambda scan: [frames(scan, range(14, 25)), frames(scan, range(14))],
    "per-frame measures": per_frame_measures,
}


@pytest.mark.parametrize("packaging", PACKAGINGS)
def test_every_packaging_gives_the_same_volume(scan, tmp_path, packaging):
    plain = read_volume([saved(scan, tmp_path)])
    volume = read_volume([saved(part, tmp_path) for part in PACKAGINGS[packaging](scan)])
    assert np.array_equal(volume.bscans, plain.bscans)
    assert np.allclose(volume.raster.axes, plain.raster.axes)
    assert volume.raster.spacing_mm == pytest.approx(0.25, rel=1e-4)


def deepened(scan, bits):
    if bits > 8:
        scan.PixelData = (scan.pixel_array.astype(np.uint16) << (bits - 8)).tobytes()
        scan.BitsAllocated, scan.BitsStored, scan.HighBit = 16, bits, bits - 1
        scan["PixelData"].VR = "OW"
    return scan


@pytest.fixture
def small():
    return raster_opt(
        np.random.default_rng(0).integers(0, 256, (13, 97, 65), np.uint8), height_mm=3, axial_um=9
    )


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("packing", PACKINGS)
def test_every_lossless_syntax_gives_the_same_pixels(small, tmp_path, packing, bits):
    plain = read_volume([saved(deepened(small, bits), tmp_path)])
    volume = read_volume([path := saved(PACKINGS[packing](small), tmp_path)])
    assert np.array_equal(volume.bscans, plain.bscans)
    assert np.array_equal(read_frame([path], volume.frames[5]), plain.bscans[5])
    assert (volume.pixel_digest, volume.is_lossy) == (plain.pixel_digest, False)


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize(
    "command",
    ["dcmcjpeg +e1", "dcmcjpeg +el +fs 1", "dcmcjpls", "dcmcrle", "dcmconv +tb", "dcmconv +td"],
)
def test_what_dcmtk_encodes_gives_the_same_pixels(small, tmp_path, command, bits):
    name, *options = command.split()
    run(
        program(name),
        *options,
        saved(deepened(small, bits), tmp_path),
        tmp_path / "out",
        check=True,
    )
    assert np.array_equal(read_volume([tmp_path / "out"]).bscans, small.pixel_array)


def test_lossy_input_is_analysed_and_noted(scan, analysed):
    expected = analysed(scan).measurements["thickness_centre"].value
    lossy = analysed(encapsulated(scan, uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode))
    assert lossy.measurements["thickness_centre"].value == pytest.approx(expected, abs=3)
    assert any("with loss" in note for note in lossy.notes)


@pytest.mark.parametrize("packing", ["JPEG-LS", "JPEG Lossless", "JPEG 2000", "RLE"])
def test_a_frame_larger_than_its_header_says_is_not_decoded(small, tmp_path, packing):
    large = PACKINGS[packing](raster_opt(np.zeros((13, 200, 400), np.uint8)))
    PACKINGS[packing](small).PixelData = large.PixelData
    with pytest.raises(ScanRejected, match=r"scrambled or damaged|cannot be decoded"):
        read_volume([saved(small, tmp_path)])


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_file_that_lacks_its_end_is_never_read(small, tmp_path, packing):
    path = saved(PACKINGS[packing](small), tmp_path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ScanRejected, match="truncated"):
        read_volume([path])


def test_a_deflated_bomb_and_an_endless_header_are_refused(small, tmp_path, monkeypatch):
    monkeypatch.setattr(attributes, "MAX_INFLATED_BYTES", 50_000)
    with pytest.raises(ScanTooLarge, match="deflated"):
        describe(saved(PACKINGS["deflated"](copy.deepcopy(small)), tmp_path))
    content = saved(small, tmp_path).read_bytes()
    start = content.index(b"\x08\x00\x16\x00UI")
    endless = b"\x08\x00\x06\x00SQ\0\0\xff\xff\xff\xff" + b"\xfe\xff\x00\xe0\0\0\0\0" * 5000
    (tmp_path / "endless").write_bytes(content[:start] + endless)
    monkeypatch.setattr(attributes._Rationed, "left_bytes", 100_000)
    with pytest.raises(ScanTooLarge, match="header"):
        describe(tmp_path / "endless")


def test_a_private_syntax_says_what_to_ask_the_vendor_for(small, tmp_path):
    path = saved(small, tmp_path)
    path.write_bytes(path.read_bytes().replace(b"1.2.840.10008.1.2.1", b"1.2.276.0.75.2.5.10"))
    with pytest.raises(VendorPrivate, match="Ask the vendor to export standard"):
        read_volume([path])


def numbered(parts):
    for number, part in enumerate(parts, start=1):
        part.InstanceNumber = number
    return parts


@pytest.mark.parametrize(
    ("pieces", "sizes"),
    [
        ([range(14), range(14)], [1, 1]),  # a narrow raster, twice
        ([[12], range(25)], [1, 1]),  # a line, then the cube
        ([[n] for n in [*range(14), *range(14)]], [14, 14]),
        ([range(11), range(14, 25)], [2]),  # one scan with a gap
        ([[n * 7 % 25] for n in range(24)], [24]),  # the same, shuffled
    ],
)
def test_scans_in_one_series_are_told_apart_only_beyond_doubt(scan, tmp_path, pieces, sizes):
    paths = [saved(part, tmp_path) for part in numbered([frames(scan, piece) for piece in pieces])]
    assert list(map(len, separate(paths[::-1]))) == sizes


@pytest.mark.parametrize(
    "attribute",
    [
        {"SeriesDescription": "Angiography 6x6 mm"},
        {"ProtocolName": "ONH-RC"},
        {"ScanPatternTypeCodeSequence": [item(CodeValue="128282")]},
        {"AnatomicRegionSequence": [item(CodeValue="T-AA630", CodingSchemeDesignator="SRT")]},
        {"SeriesDescription": "Papille 3D"},
    ],
)
def test_other_kinds_of_scan_are_skipped(small, tmp_path, attribute):
    with pytest.raises(Skip):
        read_volume([saved(renewed(small, **attribute), tmp_path)], skip_words=["papille"])


def test_without_a_direction_only_the_directional_sectors_are_withheld(scan, analysed):
    results = analysed(without_positions(scan)).measurements
    assert "which way" in results["thickness_inner_nasal"].not_assessed
    assert all(results[key].value > 0 for key in ("thickness_centre", "macular_volume"))


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_scan_is_rejected_for_its_own_reason(scan, analysed, fault):
    spoil, reason = SPOILT[fault]
    spoil(scan)
    with pytest.raises(ScanRejected) as rejection:
        analysed(scan)
    assert rejection.value.reason == reason


@pytest.mark.parametrize("description", ["Macular Cube 512x128", "Wide angle", "Macula + disc"])
def test_a_macular_description_vetoes_nothing(scan, tmp_path, description):
    scan.SeriesDescription = description
    assert describe(saved(scan, tmp_path)).is_whole
