"""The Celery app. A message holds nothing and only wakes a worker, so losing one loses no work."""

import threading

import structlog
from celery import Celery

from maculink.runtime.supervisor import Assignment

ANALYSE_TASK = "maculink.analyse_due"
QUEUE = "maculink"
ENOUGH_WAITING = 4  # more would only pile up, for workers that are busy or down
HARD_LIMIT_S = 300

log = structlog.get_logger()


def celery_app(assignment: Assignment) -> Celery:
    settings = assignment.settings
    options: dict[str, object] = {
        "socket_timeout": 2,
        "socket_connect_timeout": 2,
        # Acknowledge in memory. One that fails in Redis keeps its place in the prefetch window
        # for good, and a worker whose window is full never finds that it must reconnect.
        "ack_emulation": False,
    }
    if not settings.broker_url:
        folder = settings.data_dir / "broker"
        folder.mkdir(parents=True, exist_ok=True)
        options = {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            # New at each start: kombu never recovers from a half-written table in it.
            "control_folder": str(assignment.run_dir / "broker"),
            "polling_interval": 0.01,
        }
    app = Celery("maculink", broker=settings.broker_url or "filesystem://localhost")
    if not settings.broker_url:
        app.conf.broker_transport = "maculink.pipeline.file_transport:Transport"
    app.conf.update(
        broker_transport_options=options,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_acks_late=True,  # with a prefetch of one, an idle worker gets the next message
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        task_time_limit=HARD_LIMIT_S,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        worker_redirect_stdouts=False,
    )
    return app


class Waker:
    """Publishes from a thread of its own, so that a frozen broker holds nobody up."""

    def __init__(self, assignment: Assignment) -> None:
        self._app = celery_app(assignment)
        self._wanted = threading.Event()
        threading.Thread(target=self._publish, daemon=True).start()

    def wake(self) -> None:
        self._wanted.set()

    def _publish(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            try:
                with self._app.producer_or_acquire() as producer:
                    producer.connection.ensure_connection(max_retries=0)
                    if producer.channel.queue_declare(QUEUE).message_count < ENOUGH_WAITING:
                        self._app.send_task(ANALYSE_TASK, producer=producer)
            except Exception as error:  # noqa: BLE001 - each transport has its own, all harmless
                log.warning("broker unreachable", cause=type(error).__name__)
