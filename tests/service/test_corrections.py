"""Doubts, withdrawal, retention and erasure."""

import copy
import json
import time

import pytest
from pydicom import FileMetaDataset, dcmread, uid

from maculink.chart.facts import Claim, Fact, Kind, Origin, Patient, Rejection, Version
from maculink.dicom.attributes import item
from maculink.ledger import access, annotations, charts, tables
from maculink.pipeline.operations import NothingToDo
from maculink.pipeline.retention import erase_patient, expire_pixels
from maculink.retina.raster import Eye
from tests.support.clinic import OPERATOR, modalities
from tests.support.peers import maculink, program, run
from tests.support.scans import PACKINGS, atrophic, frames, renewed, saved, shared

REPORT = ["DOC", "SR"]


def changed(scan, **attributes):
    """Under the same UIDs."""
    scan = copy.deepcopy(scan)
    scan.update(item(**attributes))
    return scan


def rejection_note(scan, title="113037"):
    reference = item(
        ReferencedSOPClassUID=scan.SOPClassUID, ReferencedSOPInstanceUID=scan.SOPInstanceUID
    )
    note = item(
        SOPClassUID=uid.KeyObjectSelectionDocumentStorage,
        SOPInstanceUID=uid.generate_uid(),
        PatientID=scan.PatientID,
        ConceptNameCodeSequence=[item(CodeValue=title, CodingSchemeDesignator="DCM")],
        CurrentRequestedProcedureEvidenceSequence=[
            item(ReferencedSeriesSequence=[item(ReferencedSOPSequence=[reference])])
        ],
    )
    note.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    return note


def other_eye(scan):
    scan = changed(scan, ImageLaterality="L")
    shared(scan).FrameAnatomySequence[0].FrameLaterality = "L"
    return scan


def other_pixels(scan):
    return changed(scan, PixelData=scan.PixelData[:-1] + b"\xff")


DOUBTS = {
    "same_uid_other_pixels": other_pixels,
    "same_uid_other_patient": lambda scan: changed(other_pixels(scan), PatientID="other"),
    "same_uid_other_eye": other_eye,
    "same_pixels_other_patient": lambda s: PACKINGS["JPEG-LS"](
        changed(renewed(s), PatientID="other")
    ),
}


@pytest.mark.parametrize("reason", DOUBTS)
def test_a_scan_that_contradicts_another_is_held_until_it_is_released(clinic, pacs, scan, reason):
    clinic.take(scan)
    assert modalities(pacs) == REPORT
    number = clinic.take(DOUBTS[reason](scan))
    assert (clinic.jobs(number)["analyse"], modalities(pacs)) == (("held", reason), [])
    clinic.operate("release", number)
    assert modalities(pacs) == REPORT


def test_of_two_copies_that_came_together_the_later_can_be_dismissed(either_clinic, pacs, scan):
    clinic = either_clinic
    number = clinic.take(scan, other_pixels(scan))
    assert modalities(pacs) == []
    clinic.operate("withdraw", number)
    clinic.take(other_pixels(scan))
    assert (clinic.jobs(number)["analyse"], modalities(pacs)) == (("done", ""), REPORT)


def test_a_corrected_name_is_no_doubt(clinic, pacs, scan):
    first = clinic.report(number := clinic.take(scan))
    clinic.take(changed(scan, PatientName="Married^Name"))
    assert clinic.report(number).supersedes_uid == first.uid


def test_withdrawal_rejects_our_documents_and_reissues_the_reports_that_leaned_on_it(
    either_clinic, pacs
):
    clinic, wrong = either_clinic, atrophic(2.5, "20230301", "7")
    early = clinic.take(wrong)
    sent = {dcmread(path).SOPInstanceUID for path in pacs.received}
    late, fellow = (
        clinic.take(atrophic(4, "20240301", "7")),
        clinic.take(atrophic(1, "20240301", "7", Eye.LEFT)),
    )
    with clinic.ledger.transaction() as db:
        annotations.set_grade(db, early, "atrophy", "someone", abnormal=True)
    untouched = clinic.report(fellow).uid
    assert clinic.report(late).measurements["ga_growth"].value > 1
    pacs.forget()

    clinic.operate("withdraw", early)
    (path,) = (path for path in pacs.received if dcmread(path).Modality == "KO")
    note = dcmread(path)
    assert modalities(pacs) == ["DOC", "KO", "SR"]
    assert (note.ConceptNameCodeSequence[0].CodeValue, note.PatientID) == ("113037", "7")
    assert {e.value for e in note.iterall() if e.keyword == "ReferencedSOPInstanceUID"} == sent
    assert "Error" not in run(program("dciodvfy"), "-new", path).stderr
    assert clinic.report(late).measurements["ga_growth"].not_assessed
    assert clinic.report(fellow).uid == untouched
    with clinic.ledger.transaction() as db:
        assert annotations.graded_scans(db) == []

    clinic.take(wrong, note)  # the PACS sends the changed study again
    assert modalities(pacs) == []
    clinic.operate("release", early)
    assert modalities(pacs) == ["DOC", "DOC", "SR", "SR"]
    assert clinic.report(late).measurements["ga_growth"].value > 1


def test_the_pacs_moves_a_scan_to_the_right_patient_by_a_rejection_note(clinic, pacs, scan):
    clinic.take(scan)
    moved = clinic.take(changed(renewed(scan), PatientID="right"))
    pacs.forget()
    clinic.take(rejection_note(scan, title="113039"))  # only its retention has expired
    assert modalities(pacs) == []
    clinic.take(rejection_note(scan))
    assert modalities(pacs) == ["DOC", "KO", "SR"]
    assert clinic.report(moved).analysis.scan.patient_id == "right"


def test_a_rejection_note_that_comes_first_holds_its_scan(clinic, pacs, scan):
    number = clinic.take(rejection_note(scan), scan)
    assert clinic.jobs(number) == {"analyse": ("held", "withdrawn_before")}
    with pytest.raises(NothingToDo, match="no failed job"):
        clinic.operate("retry", number)


def test_two_scans_in_one_series_each_get_a_report(clinic, pacs, scan):
    first, second = frames(scan, range(14)), other_pixels(frames(scan, range(11, 25)))
    clinic.take(first, second)
    assert [clinic.report(n).analysis.scan.instance_uids for n in (1, 2)] == [
        [first.SOPInstanceUID],
        [second.SOPInstanceUID],
    ]


def test_a_study_of_raw_data_alone_says_what_to_ask_the_vendor_for(clinic, pacs, scan):
    def raw(study_uid):
        return renewed(scan, SOPClassUID=uid.RawDataStorage, StudyInstanceUID=study_uid)

    alone, beside = clinic.receive(raw("1.2.3")), clinic.receive(raw(scan.StudyInstanceUID))
    clinic.take(scan)
    assert clinic.jobs(alone) == {"analyse": ("failed", "vendor_private")}
    assert clinic.jobs(beside) == {"analyse": ("skipped", "not_a_macular_volume")}
    assert modalities(pacs) == REPORT


def test_retention_keeps_undelivered_work_and_what_trends_need(either_clinic, pacs, scan):
    clinic, late = either_clinic, atrophic(4, "20240301", "7")
    delivered = clinic.take(renewed(scan, SOPClassUID=uid.EncapsulatedPDFStorage), late)
    graded = clinic.take(renewed(scan, PatientID="graded"))
    with clinic.ledger.transaction() as db:
        annotations.set_grade(db, graded, "atrophy", "someone", abnormal=False)
    couriers, clinic.couriers = clinic.couriers, []
    undelivered = clinic.take(scan)

    def with_pixels():
        with clinic.ledger.transaction() as db:
            rows = db.execute(tables.instances.select()).all()
        return [r.scan_id for r in rows if "PixelData" in dcmread(clinic.ledger.files.path(r.file))]

    time.sleep(0.01)
    assert not expire_pixels(clinic.ledger, keep_days=1)
    assert expire_pixels(clinic.ledger, keep_days=0)
    assert sorted(with_pixels()) == [graded, undelivered]

    clinic.couriers = couriers
    clinic.take(atrophic(2.5, "20230301", "7"))
    assert clinic.report(delivered).measurements["ga_growth"].value > 1, "issued without its pixels"
    pacs.forget()
    clinic.take(late)
    assert (delivered in with_pixels(), modalities(pacs)) == (True, [])


def test_erasing_a_patient_leaves_no_trace_of_them_and_all_of_the_others(either_clinic, scan):
    clinic, ledger = either_clinic, either_clinic.ledger
    marks = {
        "PatientID": "MARKED-7",
        "PatientName": "Markedname^Ann",
        "AccessionNumber": "MARKED-A",
    }
    other, number = clinic.take(scan), clinic.take(renewed(scan, **marks))
    clinic.receive(renewed(scan, SOPClassUID=uid.EncapsulatedPDFStorage, **marks))
    clinic.receive(renewed(scan, **marks))  # it still waits
    ledger.files.move_in(saved(renewed(scan, **marks), ledger.files.incoming))  # as a crash leaves
    origin, patient = Origin("test", ""), Patient("MARKED-7", "MACULINK")
    fact = Fact(
        patient, Claim(Kind.ACUITY, "R", "2024-01-01", value=70), Version(), origin, "MARKED"
    )
    with ledger.transaction() as db:
        charts.add_facts(db, [charts.flattened(fact)])
        charts.add_rejections(db, [Rejection(origin, "any", "Any.", "PID|1||MARKED-7^^^")])
        access.note(db, OPERATOR, "searched for ann markedname", number)
        (person,) = ledger.people.called(db, "MARKED-7")

    assert erase_patient(ledger, OPERATOR, "MARKED-7", person)[0] == 2
    clinic.work()
    with ledger.transaction() as db:
        rows = [
            tuple(row)
            for table in tables.metadata.sorted_tables
            for row in db.execute(table.select())
        ]
    files = [
        p for p in clinic.settings.data_dir.rglob("*") if p.is_file() and "models" not in p.parts
    ]
    assert "marked" not in repr(rows).lower()
    assert [path for path in files if b"marked" in path.read_bytes().lower()] == []
    assert clinic.report(other).uid
    assert clinic.take(renewed(scan)) == 4, "no number is used again"


def test_the_commands_find_withdraw_and_erase(clinic, scan):
    number = clinic.take(renewed(scan, AccessionNumber="A-17"))

    def command(*arguments, **options):
        return maculink(*arguments, "--data-dir", clinic.settings.data_dir, **options)

    found = json.loads(command("jobs", "A-17", "--json").stdout)[::-1]
    times = [job[at] for job in found for at in ("started_s", "ended_s")]
    assert [job["stage"] for job in found] == ["analyse", "report", "deliver"]
    assert times == sorted(times)
    assert times[-1] > 0
    assert "withdrew the scan" in command("jobs", "--withdraw", number).stdout
    assert command("erase", "GENERATED", input="n\n").returncode == 1
    assert "1 scans" in command("erase", "GENERATED", "--yes").stdout
    assert "has arrived" in command("jobs", "A-17").stderr
