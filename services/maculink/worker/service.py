"""Takes the analyst's jobs when woken, and tells the results service of each analysis."""

import gc
import time
from functools import cached_property

import grpc
import structlog
from celery import signals

from maculink.ledger.ledger import Ledger
from maculink.pipeline.analyst import Analyst
from maculink.pipeline.broker import ANALYSE_TASK, Waker, celery_app
from maculink.pipeline.installation import SECRET_HEADER, SERVICE_SECRET, lasting_value
from maculink.pipeline.results_pb2 import IssueReportRequest
from maculink.pipeline.results_pb2_grpc import ResultsStub
from maculink.runtime.channels import results_channel
from maculink.runtime.errors import Outage
from maculink.runtime.supervisor import Assignment

RESULTS_DEADLINE_S = 5.0
SHIFT_S = 3.0  # a task takes no new job after this long, so that a warm shutdown is prompt

log = structlog.get_logger()


class Worker:
    """One for each of Celery's processes, since no connection survives a fork."""

    def __init__(self, assignment: Assignment) -> None:
        self._settings, self._waker = assignment.settings, Waker(assignment)
        self._ledger = Ledger(self._settings)
        self._analyst = Analyst(self._ledger, self._settings, self._call_results)

    def check(self) -> None:
        self._analyst.models.imaging().check()

    def work_a_shift(self) -> None:
        try:
            self.check()
        except Outage:  # readiness reports it, and the sweep will wake us again
            return
        until = time.monotonic() + SHIFT_S
        while self._analyst.take_next():
            if time.monotonic() > until:
                self._waker.wake()
                return

    def _call_results(self, scan_id: int) -> None:
        try:
            self._results.IssueReport(
                IssueReportRequest(scan_id=scan_id), RESULTS_DEADLINE_S, [self._secret]
            )
        except grpc.RpcError as error:
            log.warning(
                "results service unreachable, its sweep will report", status=error.code().name
            )

    @cached_property
    def _results(self) -> ResultsStub:
        return ResultsStub(results_channel(self._settings))  # type: ignore[no-untyped-call]

    @cached_property
    def _secret(self) -> tuple[str, str]:
        return SECRET_HEADER, lasting_value(self._ledger, SERVICE_SECRET)


def run(assignment: Assignment) -> None:
    app, worker = celery_app(assignment), dict[str, Worker]()

    @signals.worker_process_init.connect(weak=False)
    def start_process(**_: object) -> None:
        worker["own"] = Worker(assignment)
        assignment.readiness("worker").keep_up(worker["own"].check)  # Celery will not wait for it

    @app.task(name=ANALYSE_TASK)
    def analyse_due() -> None:
        try:
            worker["own"].work_a_shift()
        except Exception:  # Celery would log the error's text, which may hold patient data
            log.exception("cannot take work")

    signals.setup_logging.connect(lambda **_: None, weak=False)  # we keep our own
    gc.freeze()  # the processes then share the imported libraries' memory
    # Only prefork keeps time limits.
    options = ["--pool=prefork", "--without-mingle", "--without-gossip", "--without-heartbeat"]
    processes = f"--concurrency={assignment.settings.worker_processes}"
    app.worker_main(["--quiet", "worker", processes, *options])
