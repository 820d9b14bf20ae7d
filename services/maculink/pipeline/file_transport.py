"""Kombu's filesystem transport, mended to survive a half-written message and a killed child."""

import contextlib
import tempfile
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    def _put(self, queue: str, message: Any, **_: Any) -> None:  # type: ignore[override]
        """The stock one writes in place, where a reader can take the file while it is empty."""
        folder = Path(self.data_folder_out)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
            file.write(dumps(message))
        Path(file.name).replace(folder / f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        try:
            return super()._get(queue)
        except ValueError:  # after a loss of power
            raise Empty from None


class Transport(filesystem.Transport):
    """It polls from Celery's event loop, as only then does each child get a pipe of its own.

    Otherwise they share a lock, and one that is killed while it waits keeps that for good.
    """

    Channel = Channel
    implements = filesystem.Transport.implements.extend(asynchronous=True)

    def register_with_event_loop(self, _connection: Any, loop: Any) -> None:
        loop.call_repeatedly(self.polling_interval, self._poll)

    def _poll(self) -> None:
        assert self.cycle
        with contextlib.suppress(Empty):
            self.cycle.get(self._deliver)
