"""Facts in the ledger, and who they belong to. Each runs on SQLite and on PostgreSQL."""

import itertools
import json
from datetime import date

import pytest
from sqlalchemy import func, select

from maculink.chart.facts import Claim, Fact, Kind, Origin, Patient, Version
from maculink.ledger import arrivals, history, tables
from maculink.ledger.people import People
from maculink.pipeline.charts import birth_date_conflicts, find_chart
from maculink.pipeline.imports import Tally, import_entries
from maculink.report.assessment import follow
from maculink.report.course import Course
from maculink.report.messages_pb2 import Scan
from maculink.runtime.errors import MaculinkError
from tests.support import ehr
from tests.support.answers import Answers
from tests.support.ehr import RECORD, entries_of, hl7, obx


@pytest.fixture
def load(ledger, tmp_path):
    def imported(*contents, undo=False):
        tally = Tally()
        for content in contents:
            (path := tmp_path / "export").write_text(
                content if isinstance(content, str) else json.dumps(content)
            )
            import_entries(path.name, entries_of(path), ledger, tally, print, print, undo=undo)
        return tally

    return imported


def letters(ledger, identifier, issuer=None):
    return [acuity.letters for acuity in find_chart(ledger, identifier, issuer).record.acuity]


def add_scan(ledger, identifier, born=None):
    with ledger.transaction() as db:
        patient_id = arrivals.find_or_add_patient(db, identifier, "EYE")
        scan_id = arrivals.lock_or_add_scan(
            db, identifier, patient_id=patient_id, accession="A1"
        ).id
        history.place_scan(
            db, scan_id, {patient_id}, Scan(eye="R", study_date="20240101", birth_date=str(born))
        )
    return scan_id


def test_a_repeat_adds_no_row_and_an_undo_removes_only_its_own(ledger, load):
    def rows():
        with ledger.transaction() as db:
            return db.scalar(select(func.count()).select_from(tables.facts))

    load("".join(ehr.hl7_history()))
    once = rows()
    load("".join(ehr.hl7_history()))
    assert rows() == once
    wrong = "patient_id,issuer,eye,date,va_letters\n007,EYE,R,2024-01-15,99"
    load(wrong)
    assert 99 in letters(ledger, "007")
    load(wrong, undo=True)
    assert RECORD.items() <= find_chart(ledger, "007", None).as_json().items()


def test_merges_chain_in_any_order_and_reach_earlier_scans(ledger, load):
    for turn, order in enumerate(itertools.permutations(range(3))):
        a, b, c = (f"{name}{turn}" for name in "abc")
        scan_id = add_scan(ledger, a)
        messages = [
            hl7("ADT^A40", f"MRG|{a}^^^EYE", patient=f"{b}^^^EYE"),
            hl7("ADT^A47", f"MRG|{b}", patient=f"{c}^^^EYE"),
            hl7("ORU^R01", obx("20/40"), patient=f"{a}^^^EYE"),
        ]
        load(*(messages[n] for n in order))
        chart = find_chart(ledger, c, None)
        assert ([scan.id for scan in chart.scans], letters(ledger, c)) == ([scan_id], [70])


def test_one_number_under_two_issuers_is_two_people_unless_the_site_joins_them(ledger, load):
    load(hl7("ORU^R01", obx("20/40")), "patient_id,eye,date,va_letters\n007,R,2024-02-01,50")
    with pytest.raises(MaculinkError, match="--issuer"):
        letters(ledger, "007")
    assert letters(ledger, "007", "EYE") == [70]
    ledger.people = People({"": "EYE"})
    assert letters(ledger, "007") == [70, 50]


def test_a_resource_finds_its_patient_later_and_can_be_moved_or_deleted(ledger, load):
    def version(number, patient):
        return ehr.observation("o", 70, patient=patient, meta={"versionId": str(number)})

    load(version(1, "Patient/p1"), ehr.fhir_patient(), ehr.fhir_patient("p2", "008"))
    assert (letters(ledger, "007"), letters(ledger, "008")) == ([70], [])
    load(version(2, "https://ehr.example/fhir/Patient/p2"))
    assert (letters(ledger, "007"), letters(ledger, "008")) == ([], [70])
    replaced = [{"type": "replaced-by", "other": {"reference": "Patient/p1"}}]
    load(ehr.fhir_patient("p2", "008", link=replaced))
    assert letters(ledger, "007") == [70]
    load(
        {
            "resourceType": "Bundle",
            "entry": [{"request": {"method": "DELETE", "url": "Observation/o"}}],
        }
    )
    assert letters(ledger, "007") == []


def test_two_bundles_that_reuse_a_resource_id_do_not_join_their_patients(ledger, load):
    for identifier, value in (("007", 70), ("008", 50)):
        load(ehr.bundle([ehr.fhir_patient("p1", identifier), ehr.observation("o", value)]))
    assert (letters(ledger, "007"), letters(ledger, "008")) == ([70], [50])


def test_a_file_that_fails_halfway_stores_nothing(ledger, tmp_path):
    def entries():
        yield Fact(Patient("7"), Claim(Kind.SEX, name="F"), Version(), Origin("", ""), "")
        raise MaculinkError("Broken.")

    import_entries("export", entries(), ledger, tally := Tally(), print, print)
    assert tally.rejected == 1
    with pytest.raises(MaculinkError, match="No patient"):
        letters(ledger, "7")


def test_a_contradicting_birth_date_keeps_the_record_from_the_report_and_is_shown(ledger, load):
    add_scan(ledger, "007", date(1950, 1, 1))
    load("".join(ehr.hl7_history()))
    with ledger.transaction() as db:
        (conflict,) = birth_date_conflicts(db, ledger)
    assert (conflict["patient_id"], conflict["ehr_birth_dates"]) == ("007", ["1948-05-17"])

    def report(day, born):
        analysis = Answers().add_atrophy(1).analysis(day, birth_date=born)
        return follow(Course(analysis, [], find_chart(ledger, "007", None).facts))

    assert report("20240301", "19480517").findings["atrophy_kind"].state == "macular_atrophy"
    assert report("20240101", "19480517").findings["atrophy_kind"].state == "geographic_atrophy"
    apart = report("20240301", "19500101")
    assert (apart.findings["atrophy_kind"].state, len(apart.notes)) == ("geographic_atrophy", 1)

    load(hl7("ADT^A08", born="19500101", sent="20240401"))
    assert find_chart(ledger, "007", None).conflicts() == []
