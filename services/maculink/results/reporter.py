"""Issues the report of a scan's newest analysis, and puts its documents in the outbox."""

from maculink.ledger import jobs, records, summaries
from maculink.ledger.ledger import Ledger
from maculink.pipeline import sending
from maculink.pipeline.courses import Context
from maculink.pipeline.installation import DEVICE_UID, lasting_value
from maculink.pipeline.model_versions import ActiveModels
from maculink.pipeline.report import issue
from maculink.pipeline.retrieval import await_priors
from maculink.pipeline.revisions import is_outdated, renew_outdated
from maculink.report.summary import Summary
from maculink.runtime.settings import Settings


class Reporter:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self._ledger, self._settings = ledger, settings
        self.models = ActiveModels(ledger, settings)
        self._device_uid = lasting_value(ledger, DEVICE_UID)
        wanted = map(settings.documents_for, settings.all_destinations)
        self._with_capture = any("capture" in each for each in (settings.documents, *wanted))

    def report(self, lease: jobs.Lease) -> None:
        ledger, scan_id = self._ledger, lease.scan_id
        with ledger.transaction() as db:
            if not (earlier := records.latest_report(db, scan_id)):
                await_priors(db, self._settings, scan_id, ledger.people.of_scan(db, scan_id))
            context = Context.of(db, ledger, scan_id)
        draft, newest = context.draft(self.models.forecaster()), context.stored
        if earlier and not earlier.is_stale and not is_outdated(earlier.report, draft):
            with ledger.transaction() as db:
                jobs.end(db, lease)
                summaries.put(db, scan_id, draft)
            return
        issued = issue(
            draft,
            context.course,
            ledger.outlines(newest),
            ledger.paths(newest.source_files),
            self._device_uid,
            superseded_sr=ledger.files.path(earlier.files["sr"]) if earlier else None,
            with_capture=self._with_capture,
            has_pixels=all(map(ledger.files.is_whole, newest.source_files)),
        )
        # Stored before they are sent: a send can succeed unrecorded, and must repeat its bytes.
        files = {name: ledger.files.write(content) for name, content in issued.instances.items()}
        with ledger.transaction() as db:
            jobs.end(db, lease)
            flags = Summary(issued.report).flags()
            report_id = records.add_report(db, scan_id, issued.report, files, flags)
            sending.post(db, self._settings, scan_id, report_id)
            summaries.put(db, scan_id, draft)
            summaries.put_forecast(db, scan_id, draft)
            if not earlier and not newest.analysis.failure:
                renew_outdated(db, newest.analysis, context.others)
