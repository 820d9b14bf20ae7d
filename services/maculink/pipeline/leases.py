"""Works on one job under its lease, and records how that ended."""

import contextlib
import errno
import queue
import threading
from collections.abc import Callable, Iterator, Mapping

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from maculink.ledger import jobs
from maculink.ledger.jobs import Lease, LeaseLost, Stage, State
from maculink.ledger.ledger import Ledger
from maculink.runtime.errors import Doubt, MaculinkError, NotYet, Outage, Refusal, Skip
from maculink.runtime.metrics import DELIVERIES, SCANS, STAGE_SECONDS

MAX_TRIES = 5
MAX_DELAY_S = 15.0
MOMENT_S = 0.25
DISK_OUTAGES = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ESTALE}

Work = Callable[[Lease], None]  # it ends the job, in the transaction of its result
OnRefusal = Callable[[Connection, Lease, Refusal], None]

log = structlog.get_logger()


class KeepsFailing(Refusal):
    reason = "keeps_failing"


class JobTaker:
    """`on_refusal` runs in the transaction that records a failure for good."""

    def __init__(
        self, ledger: Ledger, work: Mapping[Stage, Work], on_refusal: OnRefusal | None = None
    ) -> None:
        self._ledger, self._work, self._on_refusal = ledger, work, on_refusal
        # Tries that were not the job's fault. If the ledger was the cause, they wait here for it.
        self._to_refund: queue.SimpleQueue[Lease] = queue.SimpleQueue()

    def take_next(self, **columns: object) -> State | None:
        """Of the jobs with those values. Returns the state that it was left in, if one was due."""
        self._refund()
        with self._ledger.transaction() as db:
            wanted = jobs.where(**{"stage": list(self._work)} | columns)
            lease = jobs.claim(db, wanted, self._ledger.lease_s)
        if lease is None:
            return None
        about = {"destination": lease.destination} if lease.destination else {}
        with structlog.contextvars.bound_contextvars(
            scan=lease.scan_id, stage=lease.stage, **about
        ):
            try:
                state, reason = self._attempt(lease)
            except (LeaseLost, DBAPIError) as error:
                log.info("discarded", cause=type(error).__name__)
                self._to_refund.put(lease)
                state, reason = State.QUEUED, "interrupted"
        outcome = "postponed" if state is State.QUEUED else state
        if lease.stage is Stage.ANALYSE:
            SCANS.labels(outcome, reason).inc()
        elif lease.destination:
            DELIVERIES.labels(lease.destination, outcome).inc()
        return state

    def _attempt(self, lease: Lease) -> tuple[State, str]:
        try:
            if lease.tries > MAX_TRIES:
                raise KeepsFailing(f"This step crashed or failed {MAX_TRIES} times. See the log.")
            with self._renewing(lease), STAGE_SECONDS.labels(lease.stage).time():
                self._work[lease.stage](lease)
        except LeaseLost:
            raise
        except Refusal as refusal:
            return self._end(lease, refusal), refusal.reason
        except Exception as error:  # noqa: BLE001 - it is logged and recorded
            return State.QUEUED, self._postpone(lease, error)
        log.info("done")
        return State.DONE, ""

    def _end(self, lease: Lease, refusal: Refusal) -> State:
        state = State.FAILED
        if isinstance(refusal, Skip | Doubt):
            state = State.SKIPPED if isinstance(refusal, Skip) else State.HELD
        with self._ledger.transaction() as db:
            jobs.end(db, lease, state, refusal.reason, str(refusal))
            if self._on_refusal and state is State.FAILED:
                self._on_refusal(db, lease, refusal)
        say = log.info if state is State.SKIPPED else log.warning
        say(state.value, reason=refusal.reason, detail=str(refusal))
        return state

    def _postpone(self, lease: Lease, error: Exception) -> str:
        if isinstance(error, MaculinkError):
            reason, detail, is_outage = error.reason, str(error), isinstance(error, Outage)
        elif isinstance(error, DBAPIError):
            reason, detail, is_outage = "ledger_away", "The ledger did not answer.", True
        elif isinstance(error, OSError) and error.errno in DISK_OUTAGES:
            reason, detail, is_outage = "disk_away", f"{error.strerror}.", True
        else:
            reason, detail, is_outage = "unexpected_error", type(error).__name__, False
        delay_s = MOMENT_S
        if not isinstance(error, NotYet):
            delay_s = min(0.5 * 2 ** min(lease.claim, 10), MAX_DELAY_S)
            is_ours = isinstance(error, MaculinkError)
            log.warning("postponed", reason=reason, detail=detail, exc_info=not is_ours)
        with self._ledger.transaction() as db:
            jobs.postpone(db, lease, reason, detail, delay_s)
            if is_outage:
                jobs.refund_try(db, lease)
        return reason

    def _refund(self) -> None:
        with contextlib.suppress(queue.Empty):
            while lease := self._to_refund.get_nowait():
                try:
                    with self._ledger.transaction() as db:
                        jobs.refund_try(db, lease)
                except DBAPIError:
                    self._to_refund.put(lease)
                    raise

    @contextlib.contextmanager
    def _renewing(self, lease: Lease) -> Iterator[None]:
        """Leases are short, so a killed process's job soon runs again. A living one keeps it."""
        ended, ledger = threading.Event(), self._ledger

        def renew() -> None:
            while not ended.wait(ledger.lease_s / 4):
                with contextlib.suppress(LeaseLost, DBAPIError), ledger.transaction() as db:
                    jobs.renew(db, lease, ledger.lease_s)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
