import numpy as np
import pytest

from maculink.dicom.volume import read_volume
from maculink.pipeline.folders import find_scans, report_on_files
from tests.support.heidelberg import write_e2e, write_vol, write_xml
from tests.support.scans import saved

WRITERS = {
    "scan.vol": write_vol,
    "scan.XML": write_xml,
    "scan.E2E": lambda path, bscans: write_e2e(path, {"R": bscans}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_export_gives_the_volume_that_its_dicom_gives(scan, tmp_path, name):
    expected = read_volume([saved(scan, tmp_path)])
    found = find_scans([WRITERS[name](tmp_path / name, scan.pixel_array)], tmp_path)
    assert found.skipped == []
    volume = read_volume(*found.scans)
    assert np.abs(volume.bscans.astype(int) - expected.bscans).max() <= 2
    assert (volume.axial_um, volume.lateral_um) == pytest.approx((5, expected.lateral_um), rel=1e-3)
    assert np.allclose(volume.raster.axes, expected.raster.axes)
    assert (volume.scan.eye, volume.scan.patient_id, volume.scan.study_date) == (
        "R",
        "H7",
        "20240506",
    )


def test_each_series_of_an_e2e_gets_a_report_that_names_its_assumption(scan, tmp_path, models):
    series = {"R": scan.pixel_array, "L": scan.pixel_array[..., ::-1]}
    path = write_e2e(tmp_path / "visit.e2e", series)
    right, left = (
        each.report.analysis for each in report_on_files([path], lambda: models, tmp_path)
    )
    assert (right.scan.eye, left.scan.eye) == ("R", "L")
    assert (
        right.measurements["thickness_outer_nasal"].value
        == left.measurements["thickness_outer_nasal"].value
        > 0
    )
    assert "medium length" in right.notes[0]


def test_an_export_in_doubt_is_explained(scan, tmp_path):
    write_xml(tmp_path / "no eye.xml", scan.pixel_array, eye="U")
    write_vol(tmp_path / "lines.vol", scan.pixel_array[:5])
    (tmp_path / "cut.vol").write_bytes((tmp_path / "lines.vol").read_bytes()[:9000])
    (tmp_path / "empty.e2e").touch()
    found = find_scans([tmp_path], tmp_path)
    assert found.scans == []
    assert {s.path.name: s.code for s in found.skipped if s.path.suffix != ".tif"} == {
        "no eye.xml": "unknown_eye",
        "lines.vol": "not_a_macular_volume",
        "cut.vol": "unreadable",
        "empty.e2e": "unreadable",
    }
