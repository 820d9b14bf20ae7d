"""The services' own steps in one process, for tests that need no network between them."""

from functools import partial

from pydicom import dcmread

from maculink.dicom.instances import Instance
from maculink.ledger import access, jobs, records
from maculink.ledger.jobs import Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline.analyst import Analyst
from maculink.pipeline.courses import summarise
from maculink.pipeline.ingest import Intake
from maculink.pipeline.installation import prepare
from maculink.pipeline.leases import JobTaker
from maculink.pipeline.operations import operate
from maculink.pipeline.whereabouts import whereabouts
from maculink.results.courier import Courier
from maculink.results.reporter import Reporter
from maculink.runtime.settings import Settings
from tests.support.scans import saved

OPERATOR = access.User("tester", access.Role.OPERATOR)


class Clinic:
    def __init__(self, folder, models, forecaster, **settings):
        self.settings = Settings(**{"data_dir": folder, "min_free_gb": 0} | settings)
        prepare(self.settings)
        ledger = self.ledger = Ledger(self.settings)
        self.intake = Intake(ledger, self.settings)
        analyst, reporter = Analyst(ledger, self.settings), Reporter(ledger, self.settings)
        # The shipped models, which are loaded already.
        analyst.models.imaging, reporter.models.forecaster = lambda: models, lambda: forecaster
        work = {Stage.REPORT: reporter.report, Stage.SUMMARISE: partial(summarise, ledger)}
        self.analyse_next, self.report_next = analyst.take_next, JobTaker(ledger, work).take_next
        self.couriers = [Courier(ledger, self.settings, d) for d in self.settings.all_destinations]

    def close(self):
        self.ledger.close()

    def receive(self, instance):
        """Returns its scan's number."""
        path = saved(instance, self.ledger.files.incoming)
        return self.intake.receive(path, Instance(uid="", sop_class_uid=""), "")[1]

    def work(self):
        for step in (self.analyse_next, self.report_next, *(c.send_next for c in self.couriers)):
            with self.ledger.transaction() as db:
                jobs.hasten(db)
            while step() not in {None, False, jobs.State.QUEUED}:
                pass

    def take(self, *instances):
        numbers = list(map(self.receive, instances))
        self.work()
        return numbers[-1]

    def operate(self, operation, scan_id):
        with self.ledger.transaction() as db:
            operate(db, self.ledger.people, OPERATOR, operation, scan_id)
        self.work()

    def jobs(self, scan_id):
        """Each stage's state and reason, with deliveries under their destinations."""
        with self.ledger.transaction() as db:
            found = whereabouts(db, self.ledger.people, "", (), scan_id=scan_id)
        return {
            j["destination"] if j["stage"] == "deliver" else j["stage"]: (j["state"], j["reason"])
            for j in reversed(found)
        }

    def report(self, scan_id):
        with self.ledger.transaction() as db:
            stored = records.latest_report(db, scan_id)
        return stored and stored.report


def modalities(pacs):
    """Of what it has been sent since this was last asked."""
    found = sorted(dcmread(path).Modality for path in pacs.received)
    pacs.forget()
    return found
