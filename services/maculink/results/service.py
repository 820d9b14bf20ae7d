"""Reports when a worker calls, delivers at once, and sweeps for whatever was missed."""

import gc
import hmac
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import structlog

from maculink.ledger import jobs
from maculink.ledger.jobs import Stage
from maculink.ledger.ledger import Ledger
from maculink.pipeline import results_pb2_grpc
from maculink.pipeline.broker import Waker
from maculink.pipeline.courses import summarise
from maculink.pipeline.installation import SECRET_HEADER, SERVICE_SECRET, lasting_value
from maculink.pipeline.leases import JobTaker, Work
from maculink.pipeline.results_pb2 import IssueReportRequest, IssueReportResponse
from maculink.pipeline.retention import expire_pixels
from maculink.pipeline.retrieval import fetch_priors
from maculink.results.courier import Courier
from maculink.results.reporter import Reporter
from maculink.runtime.channels import open_results_port
from maculink.runtime.errors import MaculinkError
from maculink.runtime.settings import Settings
from maculink.runtime.supervisor import Assignment, stop_signal

SWEEP_S = 0.5
WAKE_AGAIN_S = 2.0
HOUSEKEEPING_S = 20.0
THREADS = 4

log = structlog.get_logger()


class Loop:
    """Runs `step` for as long as it finds work, then pauses until nudged."""

    def __init__(self, step: Callable[[], object], pause_s: float = SWEEP_S) -> None:
        self._step, self._pause_s, self.nudge = step, pause_s, threading.Event()

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self.nudge.clear()
            try:
                if self._step():
                    continue
            except Exception:
                log.exception("cannot take work")
            self.nudge.wait(self._pause_s)


class Results(results_pb2_grpc.ResultsServicer):
    def __init__(self, settings: Settings, waker: Waker) -> None:
        ledger = self._ledger = Ledger(settings)
        self._settings, self._waker, self._wake_again_at = settings, waker, 0.0
        self._secret = lasting_value(ledger, SERVICE_SECRET).encode()
        self.reporter = Reporter(ledger, settings)
        work: dict[Stage, Work] = {
            Stage.REPORT: self._report,
            Stage.SUMMARISE: partial(summarise, ledger),
        }
        self._jobs = JobTaker(ledger, work)
        # Each has a thread of its own, so that a slow peer delays nothing else.
        couriers = (Courier(ledger, settings, each) for each in settings.all_destinations)
        self._callers = [Loop(courier.send_next) for courier in couriers]
        if settings.archive:
            fetching = JobTaker(ledger, {Stage.FETCH: partial(fetch_priors, ledger, settings)})
            self._callers.append(Loop(fetching.take_next))
        self.loops = [*self._callers, Loop(self._sweep), Loop(self._keep_house, HOUSEKEEPING_S)]

    def IssueReport(  # noqa: N802 - gRPC's name
        self, request: IssueReportRequest, context: grpc.ServicerContext
    ) -> IssueReportResponse:
        offered = str(dict(context.invocation_metadata()).get(SECRET_HEADER, ""))
        if not hmac.compare_digest(offered.encode(), self._secret):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "Only Maculink's workers may call.")
        try:
            self._jobs.take_next(stage=Stage.REPORT, scan_id=request.scan_id)
        except Exception:  # or gRPC would send the error's text to the caller
            log.exception("cannot report")
            context.abort(grpc.StatusCode.UNAVAILABLE, "The ledger cannot be reached.")
        return IssueReportResponse()

    def _report(self, lease: jobs.Lease) -> None:
        try:
            self.reporter.report(lease)
        finally:  # there is now something to send, or to fetch
            for loop in self._callers:
                loop.nudge.set()

    def _sweep(self) -> object:
        if time.monotonic() >= self._wake_again_at:
            with self._ledger.transaction() as db:
                is_due = jobs.any_due(db, jobs.where(stage=jobs.WORKERS_STAGES))
            # Seldom while a backlog lasts, or messages would pile up for a worker that is down.
            self._wake_again_at = time.monotonic() + (WAKE_AGAIN_S if is_due else SWEEP_S / 2)
            if is_due:
                self._waker.wake()
        return self._jobs.take_next()

    def _keep_house(self) -> bool:
        self._ledger.files.remove_abandoned()
        keep_days = self._settings.keep_pixels_days
        if keep_days is None or not expire_pixels(self._ledger, keep_days):
            return False
        time.sleep(SWEEP_S / 5)  # SQLite's waiting writers only poll, so they need a gap
        return True


def run(assignment: Assignment) -> None:
    settings, stopping = assignment.settings, stop_signal()
    results = Results(settings, Waker(assignment))
    server = grpc.server(
        ThreadPoolExecutor(THREADS),
        options=[("grpc.so_reuseport", 0)],  # or a second server would silently share the port
        maximum_concurrent_rpcs=4 * THREADS,
    )
    results_pb2_grpc.add_ResultsServicer_to_server(results, server)  # type: ignore[no-untyped-call]
    try:
        open_results_port(server, settings)
    except RuntimeError:
        raise MaculinkError(f"Cannot listen for gRPC on {settings.results_address}.") from None
    server.start()
    gc.freeze()  # or each full collection walks every imported library, while a report waits
    assignment.readiness("results").keep_up(results.reporter.models.forecaster)
    with ThreadPoolExecutor(len(results.loops)) as threads:
        for loop in results.loops:
            threads.submit(loop.run, stopping)
        stopping.wait()
        server.stop(grace=5).wait()
        for loop in results.loops:
            loop.nudge.set()
