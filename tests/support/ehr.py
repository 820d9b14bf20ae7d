"""One made-up patient's history, as each kind of system would send it."""

import itertools
import json

import openpyxl
from pydicom import FileMetaDataset, uid

from maculink.chart.as_json import record_as_json
from maculink.chart.facts import Fact, Rejection
from maculink.chart.record import Record, standing_facts
from maculink.dicom.attributes import item
from maculink.feeds.files import Files
from maculink.feeds.visits import TableOptions
from maculink.pipeline.feeds import shipped_interpreter

SCT, LOINC = "http://snomed.info/sct", "http://loinc.org"
EYE_CODES = {"R": "18944008", "L": "8966001"}
_numbers = itertools.count(1)
RECORD = {
    "birth_date": "1948-05-17",
    "sex": "F",
    "acuity": [
        {"eye": "L", "date": "2024-01-15", "letters": 85},
        {"eye": "R", "date": "2024-01-15", "letters": 70},
        {"eye": "R", "date": "2024-02-12", "letters": 75},
    ],
    "injections": [
        {"eye": "R", "date": "2024-01-15", "drug": "aflibercept", "drug_class": "anti_vegf"}
    ],
    "diagnoses": [{"eye": "R", "date": "2024-01-15", "diagnosis": "neovascular_amd"}],
    **{name: [] for name in ("suspected", "findings", "medications", "surgeries")},
}


def hl7(kind, *segments, patient="007^^^EYE^MR", sent="20240301120000", born="19480517", modes=""):
    header = f"MSH|^~\\&|EHR|EYE|MACULINK|EYE|{sent}||{kind}|{next(_numbers)}|P|2.5{modes}"
    return "\r".join([header, f"PID|1||{patient}||Muster^Erika||{born}|F", *segments]) + "\r"


def obx(value, day="20240115", code="79880-1^VA^LN", unit="", status="F", kind="ST"):
    return f"OBX|1|{kind}|{code}||{value}|{unit}|||||{status}|||{day}"


def segment(name, **fields):
    """Such as segment("RXA", f3="20240115")."""
    last = max(int(key[1:]) for key in fields)
    return "|".join([name, *(fields.get(f"f{number}", "") for number in range(1, last + 1))])


def hl7_history():
    return [
        hl7("ADT^A08", "DG1|1||H35.3211^^I10||20240115"),
        hl7(
            "ORU^R01",
            "OBR|1||A1||||202401150930",
            obx("^20^/^40", "", kind="SN"),
            obx("0.0", "", "79881-9^^LN", "logMAR"),
        ),
        hl7("ORU^R01", obx("6/9.5", "20240212"), obx("6/18", "20240212", "79882-7^^LN")),
        hl7(
            "RAS^O17",
            "ORC|RE",
            segment("RXA", f3="20240115", f5="S01LA05^^WC", f20="CP"),
            "RXR|IVT^Intravitreal|OD",
        ),
        hl7(
            "DFT^P03",
            segment("FT1", f4="20240115", f25="67028^^C4", f26="RT"),
            segment("FT1", f4="20240115", f25="J0178^^HCPCS"),
        ),
    ]


def concept(system, code, display=None):
    return {
        "coding": [{"system": system, "code": code, **({"display": display} if display else {})}]
    }


def resource(kind, name, patient="Patient/p1", **elements):
    return {"resourceType": kind, "id": name, "subject": {"reference": patient}, **elements}


def fhir_patient(name="p1", identifier="007", **elements):
    identifiers = [{"system": "EYE", "value": identifier}]
    about = {"identifier": identifiers, "birthDate": "1948-05-17", "gender": "female"}
    return {"resourceType": "Patient", "id": name, **about, **elements}


def observation(name, letters, day="2024-01-15", eye="R", **elements):
    return resource(
        "Observation",
        name,
        code=concept(SCT, "419775003"),
        bodySite=concept(SCT, EYE_CODES[eye]),
        effectiveDateTime=day,
        valueQuantity={"value": letters, "unit": "letters"},
        **{"status": "final"} | elements,
    )


def fhir_history():
    right = concept(SCT, EYE_CODES["R"], "Right eye structure")
    drug = concept("http://www.whocc.no/atc", "S01LA05")
    panel = [
        {"code": concept(LOINC, "79880-1"), "valueString": "20/40"},
        {"code": concept(LOINC, "79881-9"), "valueQuantity": {"value": 1.0, "unit": "Decimal"}},
    ]
    return [
        resource(
            "Observation",
            "o1",
            code=concept(LOINC, "98497-1", "Visual acuity panel"),
            effectiveDateTime="2024-01-15T23:30:00-05:00",
            component=panel,
        ),
        observation("o2", 75, "2024-02-12"),
        observation("o3", 99, "2024-02-12", status="entered-in-error"),
        resource(
            "Condition",
            "c1",
            code=concept(SCT, "414173003"),
            bodySite=[right],
            recordedDate="2024-01-15",
        ),
        resource(
            "Procedure",
            "i1",
            status="completed",
            code=concept(SCT, "231755001"),
            bodySite=[right],
            performedDateTime="2024-01-15",
        ),
        resource(
            "MedicationAdministration",
            "a1",
            status="completed",
            medicationReference={"reference": "Medication/m1"},
            effectiveDateTime="2024-01-15",
            dosage={"site": right},
        ),
        {"resourceType": "Medication", "id": "m1", "code": drug},
        fhir_patient(),
    ]


def bundle(resources):
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "entry": [{"resource": r} for r in resources],
    }


def xdt(*fields, encoding="cp437"):
    lines = (f"{len(content) + 9:03}{number}{content}\r\n" for number, content in fields)
    return "".join(lines).encode(encoding)


def bdt_history():
    return xdt(
        (8000, "0020"), (9106, "2"),
        (8000, "6100"), (3000, "007"), (3101, "Müller"), (3103, "17051948"), (3110, "2"),
        (8000, "6200"), (3000, "007"),
        (6200, "15012024"),
        (6205, "feuchte altersabhängige Makuladegeneration"),
        (6001, "H35.3"), (6003, "G"), (6004, "R"),
        (6220, "Visus RA sc 0,25 cc 0,5"), (6220, "LA +1,25 -0,50 x 90° = 1,0 Tensio 15/16"),
        (6260, "IVOM RA mit Eylea, nächste IVOM in 4 Wochen"),
        (6200, "12022024"), (6330, "Visus rechts"), (6331, "0,63"), (6220, "Z.n. IVOM RA"),
    )  # fmt: skip


TABLE = [
    [
        "patient_id",
        "birth_date",
        "sex",
        "eye",
        "date",
        "va_logmar",
        "injected",
        "drug",
        "diagnosis",
    ],
    ["007", "1948-05-17", "F", "R", "2024-01-15", 0.3, 1, "Eylea", "nAMD"],
    ["007", "1948-05-17", "F", "L", "2024-01-15", 0, 0, "", ""],
    ["007", "1948-05-17", "F", "R", "2024-02-12", 0.2, 0, "Eylea", "nAMD"],
]


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


def write_history(folder):
    """By the name of each format."""
    contents = {
        "history.hl7": "".join(hl7_history()).replace("\r", "\r\n").encode(),
        "history.json": json.dumps(bundle(fhir_history())).encode(),
        "history.ndjson": "\n".join(map(json.dumps, fhir_history())).encode(),
        "history.bdt": bdt_history(),
        "history.csv": "\n".join(",".join(map(str, row)) for row in TABLE).encode(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    write_workbook(folder / "history.xlsx", TABLE)
    return {path.suffix[1:]: path for path in folder.glob("history.*")}


def acuity_object(patient_id="007", **attributes):
    dataset = item(
        SOPClassUID=uid.VisualAcuityMeasurementsStorage,
        SOPInstanceUID=uid.generate_uid(),
        PatientID=patient_id,
        IssuerOfPatientID="EYE",
        ContentDate="20240115",
        ViewingDistanceType="DISTANCE",
        VisualAcuityRightEyeSequence=[item(DecimalVisualAcuity=0.5, VisualAcuityModifiers=[-2, 0])],
        VisualAcuityBothEyesOpenSequence=[item(DecimalVisualAcuity=1.0)],
    )
    dataset.update(item(**attributes))
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def entries_of(*paths, **options):
    files = Files(paths, shipped_interpreter(), TableOptions(**options))
    return [entry for path in paths for entry in files.read(path)]


def record_of(entries):
    return record_as_json(Record.of(standing_facts(e for e in entries if isinstance(e, Fact))))


def reasons(entries):
    return [entry.reason for entry in entries if isinstance(entry, Rejection)]
