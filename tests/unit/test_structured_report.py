import highdicom
import pytest
from pydicom import dcmread

from maculink.demo.eyes import Dome, GeneratedEye
from maculink.demo.opt import generated_opt
from maculink.dicom.attributes import item
from maculink.dicom.volume import read_volume
from maculink.pipeline.analyse import analyse
from maculink.pipeline.report import issue
from maculink.report.assessment import follow
from maculink.report.catalogue import CATALOGUE, results
from maculink.report.course import Course
from maculink.report.messages_pb2 import Report
from tests.support.peers import assert_follows_tid_1500, assert_valid_sr
from tests.support.scans import frames, renewed, saved, sr_items, sr_numbers, without_positions


@pytest.fixture
def write_sr(tmp_path, models):
    def write(scan, superseded=None):
        source = saved(scan, tmp_path, "source.dcm")
        analysis, outlines = analyse(read_volume([source]), models)
        course = Course(analysis, [])
        issued = issue(
            follow(course), course, outlines, [source], "2.25.1", superseded_sr=superseded
        )
        path = tmp_path / f"{issued.report.uid}.dcm"
        path.write_bytes(issued.instances["sr"])
        return issued.report, path

    return write


def test_it_holds_the_analysis_numbers_and_highdicom_reads_them(scan, write_sr):
    report, path = write_sr(scan)
    (group,) = highdicom.sr.srread(path).content.get_image_measurement_groups()
    assert {number.name.value: number.value for number in group.get_measurements()} == {
        entry.code.value: result.value
        for entry, result in results(report)
        if result.HasField("value")
    }
    assert group.finding_sites[0].laterality.meaning == "Right"


def test_what_was_not_assessed_has_a_reason_and_no_number_and_is_valid(scan, write_sr, tmp_path):
    _, path = write_sr(without_positions(scan))
    inner_nasal = sr_items(path)["57111-7"]
    assert "57111-7" not in sr_numbers(path)
    assert inner_nasal.ConceptCodeSequence[0].CodeMeaning == "Not assessed"
    assert "which way" in inner_nasal.ContentSequence[0].TextValue
    assert_valid_sr(path, tmp_path / "source.dcm")
    assert_follows_tid_1500(path)


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("ISO_IR 192", "Παπαδοπούλου^Ελένη"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"),
    ],
)
def test_it_copies_the_identity_in_any_character_set(scan, write_sr, character_set, name):
    scan = renewed(scan, SpecificCharacterSet=character_set, PatientName=name, AccessionNumber="A7")
    sr = dcmread(write_sr(scan)[1])
    for keyword in (
        "PatientName",
        "PatientID",
        "IssuerOfPatientID",
        "StudyInstanceUID",
        "AccessionNumber",
    ):
        assert sr[keyword].value == scan[keyword].value
    assert sr.SeriesInstanceUID != scan.SeriesInstanceUID


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("declared", "encoding"), [("ISO_IR 192", "latin-1"), ("", "utf-8"), ("UTF-8", "utf-8")]
)
def test_a_mislabelled_identity_is_copied_byte_for_byte(scan, write_sr, declared, encoding):
    name, identifier = "Müller^Jörg".encode(encoding), "Ä-17".encode(encoding)
    scan.update(item(SpecificCharacterSet=declared, PatientName=name, PatientID=identifier))
    sr = dcmread(write_sr(scan)[1])
    assert [sr.get_item(k).value.strip() for k in ("PatientName", "PatientID")] == [
        name,
        identifier,
    ]


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_missing_and_malformed_optional_attributes_do_not_stop_it(scan, write_sr):
    scan = renewed(scan, PatientSex="U", PatientBirthDate="00000000", StudyTime="10:10:10")
    del scan.AccessionNumber, scan.StudyID
    sr = dcmread(write_sr(scan)[1])
    assert (sr.PatientSex, sr.AccessionNumber) == ("U", "")


def test_the_same_scan_gives_the_same_uid_and_a_correction_names_its_predecessor(
    scan, write_sr, tmp_path
):
    first, first_path = write_sr(scan)
    assert write_sr(scan)[0].uid == first.uid
    scan.PatientName = "Corrected^Name"
    second, second_path = write_sr(scan, first_path)
    (series,) = dcmread(second_path).PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.uid != second.uid
    assert_valid_sr(second_path, tmp_path / "source.dcm")


@pytest.mark.parametrize(
    ("manufacturer", "level"), [("Heidelberg Engineering", "TESTED"), ("Nidek", "PROVISIONAL")]
)
def test_thickness_is_tested_only_on_the_makes_in_the_card(scan, write_sr, manufacturer, level):
    centre = sr_items(write_sr(renewed(scan, Manufacturer=manufacturer))[1])["57109-1"]
    codes = [child.ConceptCodeSequence[0].CodeValue for child in centre.ContentSequence[:2]]
    assert level in codes


def test_an_entry_that_an_older_analysis_lacks_is_left_out_and_not_zero(scan, tmp_path, models):
    source = saved(scan, tmp_path)
    analysis, outlines = analyse(read_volume([source]), models)
    del analysis.measurements["irf_volume"]
    issued = issue(Report(analysis=analysis), Course(analysis, []), outlines, [source], "2.25.1")
    (tmp_path / "sr.dcm").write_bytes(issued.instances["sr"])
    assert "IRF-VOL" not in sr_items(tmp_path / "sr.dcm")


def test_each_result_names_the_stored_frame_that_shows_it_best(write_sr):
    eye = GeneratedEye(subretinal_fluid=(Dome(superior_mm=1.5, radius_mm=0.7, height_um=120),))
    scan = generated_opt(eye, shape=(25, 384, 256))

    def best_frame(instance):
        image = sr_items(write_sr(instance)[1])["SRF"].ContentSequence[-1]
        return image.ReferencedSOPSequence[0].ReferencedFrameNumber

    assert (best_frame(scan), best_frame(frames(scan, range(24, -1, -1)))) == (19, 7)


def test_catalogue_keys_and_codes_are_unique_and_fit_dicom():
    entries = CATALOGUE
    assert (
        len({entry.key for entry in entries})
        == len({e.code.value for e in entries})
        == len(entries)
    )
    for code in [e.code for e in entries] + [
        c for f in entries for c in getattr(f, "states", {}).values()
    ]:
        assert len(code.value) <= 16
        assert len(code.meaning) <= 64
        assert code.meaning.isascii()
