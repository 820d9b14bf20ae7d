"""Services show that they are alive and ready by keeping files fresh, which a frozen one cannot."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import structlog

from maculink.runtime.errors import MaculinkError

RETRY_S, RECHECK_S = 0.25, 1.5
STALE_S = 5.0
FROZEN_S = 60.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Readiness:
    path: Path

    @property
    def is_ready(self) -> bool:
        return (age_s := _age_s(self.path)) is not None and age_s < STALE_S

    @property
    def is_frozen(self) -> bool:
        return (_age_s(self._pulse) or 0) > FROZEN_S

    def withdraw(self) -> None:
        self.path.unlink(missing_ok=True)
        self._pulse.unlink(missing_ok=True)

    def keep_up(self, check: Callable[[], object]) -> None:
        """From now on, be ready whenever `check` does not raise."""
        threading.Thread(target=self._watch, args=[check], daemon=True).start()
        # Apart, since a check that waits for a peer says nothing against this process.
        threading.Thread(target=self._beat, daemon=True).start()

    @property
    def _pulse(self) -> Path:
        return self.path.with_suffix(".alive")

    def _beat(self) -> None:
        while self.path.parent.exists():
            self._pulse.touch()
            time.sleep(STALE_S)

    def _watch(self, check: Callable[[], object]) -> None:
        last_cause = ""
        while True:
            try:
                check()
                self.path.touch()
                last_cause = ""
            except Exception as error:  # noqa: BLE001 - whatever it is, we are not ready
                self.path.unlink(missing_ok=True)
                cause = str(error) if isinstance(error, MaculinkError) else type(error).__name__
                if cause != last_cause:
                    log.warning("not ready", cause=cause)
                last_cause = cause
            time.sleep(RETRY_S if last_cause else RECHECK_S)


def _age_s(path: Path) -> float | None:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return None
