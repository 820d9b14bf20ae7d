"""The shipped model, served in int8, on real eyes that it never saw and on generated ones."""

import numpy as np
import pytest

from maculink.demo.eyes import Dome, GeneratedEye
from maculink.demo.opt import as_opt, generated_opt
from maculink.evaluation.datasets import read_bscans
from maculink.evaluation.layers import score_layers
from maculink.evaluation.split import Side, sides, unseen_by
from maculink.retina.raster import Eye
from tests.support.scans import frames, raster_opt, real_data, real_opt, real_volume

ASYMMETRIC = GeneratedEye(nasal_gain_um_per_mm=15, superior_gain_um_per_mm=7, noise=0.1)


@pytest.fixture
def measure(analysed):
    def values(scan):
        results = analysed(scan).measurements
        return {key: result.value for key, result in results.items() if result.HasField("value")}

    return values


def scored(model, name):
    scores = score_layers(model, unseen_by(model.version, read_bscans(real_data(name))))
    return scores.numbers


def test_the_model_has_seen_no_test_patient(model):
    bscans = read_bscans(real_data())
    side = sides(bscans)
    assert unseen_by(model.version, bscans) == [
        b for b in bscans if side[b.patient_id] is Side.TEST
    ]


def test_sectors_agree_with_the_device(model):
    values = scored(model, "spectralis_volumes")
    for errors_um in map(values, ("sector_error_um", "reported_sector_error_um")):
        assert len(errors_um) == 18
        assert np.mean(errors_um) <= 8
        assert max(errors_um) <= 25


def test_lines_and_drusen_agree_with_the_expert(model):
    values = scored(model, "bonn")
    assert np.mean(values("rpe_error_um")) <= 7
    assert np.mean(values("bm_error_um")) <= 7
    assert values("drusen_volume_error")[0] <= 0.35


@pytest.mark.parametrize("name", ["healthy1", "healthy2", "healthy3"])
def test_healthy_eyes_have_no_drusen(measure, name):
    assert measure(real_opt(name))["drusen_volume"] < 0.01


def test_a_real_eye_measures_the_same_mirrored_and_in_either_frame_order(measure):
    volume = real_volume("amd2")
    mirrored = as_opt(
        volume.pixels()[..., ::-1],
        eye=Eye.LEFT,
        axial_um=3.872,
        starts_mm=volume.fundus_points_mm("start"),
        ends_mm=volume.fundus_points_mm("end"),
    )
    expected = measure(real_opt("amd2"))
    assert expected["thickness_outer_nasal"] > expected["thickness_outer_temporal"] + 10
    assert measure(mirrored) == expected
    assert measure(frames(mirrored, range(48, -1, -1))) == expected


@pytest.mark.parametrize(
    ("eye", "shape", "field_mm", "fovea_mm"),
    [
        (Eye.RIGHT, (49, 496, 512), (6, 6), (0, 0)),
        (Eye.RIGHT, (61, 496, 768), (8.8, 7.3), (0, 0)),  # Spectralis, 30 by 25 degrees
        (Eye.LEFT, (128, 1024, 512), (6, 6), (0.2, -0.15)),  # Cirrus
        (Eye.LEFT, (128, 885, 512), (12, 9), (-2, 0)),  # Topcon's wide field
        (Eye.RIGHT, (141, 640, 385), (7, 7), (0, 0)),  # of Optovue's order of size
    ],
)
def test_an_asymmetric_generated_eye_has_its_true_sectors(measure, eye, shape, field_mm, fovea_mm):
    found = measure(
        generated_opt(ASYMMETRIC, eye, shape=shape, field_mm=field_mm, fovea_mm=fovea_mm)
    )
    # The centroids of opposite outer sectors are 4.2 mm apart.
    assert found["thickness_outer_nasal"] - found["thickness_outer_temporal"] == pytest.approx(
        63, abs=4
    )
    assert found["thickness_outer_superior"] - found["thickness_outer_inferior"] == pytest.approx(
        29, abs=4
    )
    assert found["fovea_offset"] == pytest.approx(np.hypot(*fovea_mm), abs=0.08)


def test_generated_elevations_have_their_true_volumes(measure):
    druse = Dome(nasal_mm=1.5, radius_mm=0.4, height_um=80)
    detachment = Dome(nasal_mm=-1.2, radius_mm=0.9, height_um=230)
    found = measure(generated_opt(GeneratedEye(elevations=(druse, detachment))))
    assert found["drusen_volume"] == pytest.approx(druse.volume_mm3, rel=0.1)
    assert found["ped_volume"] == pytest.approx(detachment.volume_mm3, rel=0.1)


def test_twelve_bits_and_a_vertical_raster_give_the_same_sectors(measure):
    pixels = real_volume("healthy3").pixels()
    expected = measure(raster_opt(pixels))
    deep = raster_opt(pixels.astype(np.uint16) * 16)
    deep.BitsStored, deep.HighBit = 12, 11
    assert measure(deep) == pytest.approx(expected, abs=1)

    starts_mm = np.stack([np.linspace(-3, 3, 49), np.full(49, -3.0)], axis=1)
    turned = measure(
        as_opt(
            pixels, eye=Eye.RIGHT, axial_um=3.872, starts_mm=starts_mm, ends_mm=starts_mm * [1, -1]
        )
    )
    assert turned["thickness_outer_superior"] == expected["thickness_outer_nasal"]
    assert turned["thickness_inner_nasal"] == expected["thickness_inner_superior"]


def test_a_blink_withholds_the_sectors_that_it_crosses(measure):
    scan = real_opt("healthy3")
    pixels = scan.pixel_array.copy()
    pixels[28:35] = np.random.default_rng(0).integers(0, 25, pixels[28:35].shape)
    scan.PixelData = pixels.tobytes()
    found = measure(scan)
    assert "thickness_inner_superior" not in found
    assert "thickness_inner_inferior" in found


def test_the_lines_are_in_order_even_in_noise(model):
    noise = np.random.default_rng(0).integers(0, 256, (3, 300, 200), np.uint8)
    assert (np.diff(model.read(noise, 5, 30)[0].depth_um, axis=0) >= 0).all()
