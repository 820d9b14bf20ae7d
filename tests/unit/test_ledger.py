"""Each of these runs on SQLite and on PostgreSQL, since SQLite alone hides races."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from pydicom.uid import OphthalmicTomographyImageStorage
from sqlalchemy import MetaData, select, update
from sqlalchemy.exc import DBAPIError

from maculink.dicom.instances import Instance
from maculink.ledger import arrivals, jobs, listings, records, tables
from maculink.ledger.arrivals import Purpose
from maculink.ledger.jobs import LeaseLost, Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline.ingest import Intake, Receipt
from maculink.pipeline.leases import MAX_TRIES, JobTaker
from maculink.report.messages_pb2 import Analysis, Report, Scan
from maculink.runtime.errors import Outage
from maculink.runtime.settings import Settings
from tests.support.scans import SPOILT, frames, renewed, saved


def queue(ledger, count=1):
    with ledger.transaction() as db:
        for number in range(count):
            scan_id = arrivals.lock_or_add_scan(db, str(number)).id
            jobs.enqueue(db, Stage.ANALYSE, scan_id)


def claim(ledger, lease_s=60):
    with ledger.transaction() as db:
        return jobs.claim(db, jobs.where(stage=Stage.ANALYSE), lease_s)


def rows(ledger, table):
    with ledger.transaction() as db:
        return db.execute(select(table)).all()


def receive(ledger, content, issuer=""):
    path = ledger.files.incoming / "garbage"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path = saved(content, ledger.files.incoming)
    announced = Instance(uid="1.2", sop_class_uid=OphthalmicTomographyImageStorage)
    return Intake(ledger, Settings(quiet_s=60, min_free_gb=0)).receive(path, announced, issuer)


def test_the_migrations_make_the_declared_tables(ledger):
    ledger.migrate()
    with ledger.transaction() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_racing_workers_claim_each_job_once(ledger):
    queue(ledger, 120)
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda _: list(iter(lambda: claim(ledger), None)), range(4))
    claimed = [lease.job_id for share in shares for lease in share]
    assert len(claimed) == len(set(claimed)) == 120


def test_an_owner_whose_lease_has_passed_to_another_cannot_finish(ledger):
    queue(ledger)
    stale, current = claim(ledger, lease_s=-1), claim(ledger)
    with pytest.raises(LeaseLost), ledger.transaction() as db:
        jobs.end(db, stale)
    with ledger.transaction() as db:
        jobs.end(db, current)
    assert [job.state for job in rows(ledger, tables.jobs)] == ["done"]


def test_slow_work_keeps_its_lease(ledger):
    rivals = []

    def slow(_lease):
        time.sleep(1.3 * ledger.lease_s)
        rivals.append(claim(ledger))

    queue(ledger)
    JobTaker(ledger, {Stage.ANALYSE: slow}).take_next()
    assert rivals == [None]


@pytest.mark.parametrize(
    ("error", "ending"),
    [(Outage(), ("queued", "error")), (KeyError("Doe^Jane"), ("failed", "keeps_failing"))],
)
def test_a_fault_uses_up_tries_but_an_outage_does_not(ledger, error, ending):
    def broken(_lease):
        raise error

    queue(ledger)
    for _ in range(MAX_TRIES + 1):
        with ledger.transaction() as db:
            db.execute(update(tables.jobs).values(due_at=0))
        assert JobTaker(ledger, {Stage.ANALYSE: broken}).take_next()
    (job,) = rows(ledger, tables.jobs)
    assert (job.state, job.reason) == ending


def test_a_job_whose_process_keeps_dying_is_parked(ledger):
    queue(ledger)
    for _ in range(MAX_TRIES):
        assert claim(ledger, lease_s=-1)
    assert JobTaker(ledger, {Stage.ANALYSE: pytest.fail}).take_next() is jobs.State.FAILED


def test_an_outage_of_the_ledger_itself_uses_up_no_try(ledger):
    def rename(old, new):
        with ledger.transaction() as db:
            db.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    def interrupted(lease):
        rename("jobs", "away")
        with ledger.transaction() as db:
            jobs.end(db, lease)

    queue(ledger)
    taker = JobTaker(ledger, {Stage.ANALYSE: interrupted})
    taker.take_next()
    with pytest.raises(DBAPIError):
        taker.take_next()
    rename("away", "jobs")
    taker.take_next(scan_id=0)
    assert [job.tries for job in rows(ledger, tables.jobs)] == [0]


def test_the_clinics_scans_go_first_however_long_the_others_have_waited(ledger):
    with ledger.transaction() as db:
        for purpose in reversed(Purpose):
            scan_id = arrivals.lock_or_add_scan(db, purpose.name, purpose=purpose).id
            jobs.enqueue(db, Stage.ANALYSE, scan_id, delay_s=-100 * purpose)
    assert [claim(ledger).priority for _ in Purpose] == list(Purpose)


def test_a_whole_volume_is_due_at_once_and_a_repeat_starts_nothing(ledger, scan):
    assert receive(ledger, scan)[0] is Receipt.SCAN
    assert claim(ledger)
    assert receive(ledger, scan)[0] is Receipt.REPEAT
    assert not claim(ledger)


def test_parts_that_arrive_together_make_one_scan_which_waits_for_quiet(ledger, scan):
    parts = [frames(scan, [index]) for index in range(8)]
    with ThreadPoolExecutor(4) as pool:
        scan_ids = {scan_id for _, scan_id in pool.map(lambda part: receive(ledger, part), parts)}
    assert len(scan_ids) == 1
    assert not claim(ledger)


def test_a_late_instance_discards_the_analysis_under_way(ledger, scan):
    receive(ledger, frames(scan, range(20)))
    lease = claim(ledger)
    receive(ledger, frames(scan, range(20, 25)))
    with pytest.raises(LeaseLost), ledger.transaction() as db:
        jobs.end(db, lease)


def test_volumes_in_one_series_stay_apart_whether_sound_or_spoilt(ledger, scan):
    sound, repeat, spoilt = (frames(scan, range(25)) for _ in range(3))
    SPOILT["no pixel spacing"][0](spoilt)
    assert len({receive(ledger, instance)[1] for instance in (sound, repeat, spoilt)}) == 3


def test_a_patient_is_an_identifier_and_its_issuer(ledger, scan):
    for identifier, stated, senders in [
        ("7", "A", ""),
        ("7", "", "A"),
        ("7", "B", "A"),
        ("", "A", ""),
    ]:
        receive(ledger, renewed(scan, PatientID=identifier, IssuerOfPatientID=stated), senders)
    assert {(p.identifier, p.issuer) for p in rows(ledger, tables.patients)} == {
        ("7", "A"),
        ("7", "B"),
    }


def test_an_unreadable_instance_is_kept_and_queued_so_that_its_reason_is_recorded(ledger):
    _, scan_id = receive(ledger, b"no DICOM")
    with ledger.transaction() as db:
        (file,) = arrivals.scan_files(db, scan_id)
    assert ledger.files.path(file).read_bytes() == b"no DICOM"
    assert claim(ledger).scan_id == scan_id


def test_only_long_abandoned_partial_files_are_removed(ledger):
    for name in ("old", "new"):
        (ledger.files.incoming / name).touch()
    os.utime(ledger.files.incoming / "old", (0, 0))
    ledger.files.remove_abandoned()
    assert [path.name for path in ledger.files.incoming.iterdir()] == ["new"]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_ledger_with_the_first_tables_opens_whole(database, request, tmp_path):
    url = request.getfixturevalue("postgresql_url") if database == "postgresql" else ""
    report = Report(uid="2.25.7", analysis=Analysis(scan=Scan(eye="L", study_date="20240102")))
    with closing(Ledger(Settings(data_dir=tmp_path, database_url=url))) as ledger:
        with ledger.transaction() as db:
            alembic = Config(attributes={"connection": db})
            alembic.set_main_option("script_location", "maculink.ledger:migrations")
            command.upgrade(alembic, "0001")
            (first := MetaData()).reflect(db)
            for name, values in {
                "scans": {"key": "k", "accession": "A", "received_at": 1},
                "analyses": {"source_files": ["f"], "message": report.analysis.SerializeToString()},
                "reports": {"sr_file": "sr", "message": report.SerializeToString()},
                "jobs": dict.fromkeys(["subject_id", "due_at", "queued_at", "claim", "tries"], 1)
                | {"stage": "deliver", "state": "queued", "reason": "", "detail": ""},
            }.items():
                scan = {} if name == "scans" else {"scan_id": 1}
                db.execute(first.tables[name].insert().values(**values, **scan))
        ledger.migrate()
        with ledger.transaction() as db:
            assert records.report_where(db, uid="2.25.7") == (
                records.StoredReport(1, report, {"sr": "sr"}, number=1)
            )
            waiting = {(job.stage, job.destination) for job in jobs.tally(db)}
            (scan,) = listings.scans_where(db, listings.with_accession("A"))
    assert (scan.eye, str(scan.day), scan.uid) == ("L", "2024-01-02", "2.25.7")
    assert waiting == {("deliver", "pacs"), ("summarise", "")}
