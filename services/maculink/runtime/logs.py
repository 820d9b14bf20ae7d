"""Structured logs on standard error, free of patient data."""

import logging
import sys
import threading
import traceback
import warnings
from types import TracebackType

import structlog
from structlog.typing import EventDict, WrappedLogger

# Their messages quote attribute values, patients' names among them.
INDISCREET_LIBRARIES = ("pydicom", "pynetdicom", "highdicom")
# Any other may have put the values into its message already.
TEMPLATING_LIBRARIES = ("celery", "kombu", "uvicorn")


def configure_logs(level: int = logging.INFO, **context: str) -> None:
    """Log one JSON object per line, or readable text on a terminal."""
    for library in INDISCREET_LIBRARIES:
        logger = logging.getLogger(library)  # not by its level, which pydicom sets on import
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
        warnings.filterwarnings("ignore", module=library)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            lambda _logger, _method, event: context | dict(event),
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _without_exception_text,
            structlog.dev.ConsoleRenderer()
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )


def capture_libraries() -> None:
    """For a service: what libraries log, warn of or let escape is made as discreet as the rest."""

    def escaped(_kind: object, error: BaseException | None, _place: TracebackType | None) -> None:
        structlog.get_logger().error("uncaught", exc_info=error)

    logging.basicConfig(handlers=[_Templates()], level=logging.WARNING, force=True)
    warnings.simplefilter("ignore")
    sys.excepthook = escaped
    threading.excepthook = lambda about: escaped(None, about.exc_value, None)


class _Templates(logging.Handler):
    """Logs a message without the values that were to be put into it."""

    def emit(self, record: logging.LogRecord) -> None:
        is_template = isinstance(record.msg, str) and record.name.startswith(TEMPLATING_LIBRARIES)
        structlog.get_logger().log(
            record.levelno,
            record.msg.strip().partition("\n")[0] if is_template else "a library's message",
            library=f"{record.name}:{record.lineno}",
            exc_info=record.exc_info and record.exc_info[1],
        )


def _without_exception_text(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    """An unexpected error's text may quote anything, so keep only its type and its place."""
    given = event.pop("exc_info", None)
    if error := given if isinstance(given, BaseException) else given and sys.exception():
        frames = traceback.extract_tb(error.__traceback__)
        event["error"] = type(error).__qualname__
        event["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    return event
