"""Application logs: JSON lines on standard error, free of record values and keys.

Any exception's message, and any library's, may quote the data that it failed on. So an exception
is logged as its type and its stack, and a library's line as the place that wrote it.
"""

import contextlib
import logging
import os
import sys
import threading
import traceback
from typing import Any

import structlog
from sqlalchemy.exc import OperationalError
from structlog.typing import EventDict

from riskline.errors import UnavailableError
from riskline.storage import BucketError
from riskline_models.errors import BundleError

_MAX_CAUSES = 5
_MAX_FRAMES = 25

log = structlog.get_logger()


def configure_logs() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _describe_exception,
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *_: _Writer(),
    )
    logging.basicConfig(handlers=[_LibraryLines()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _stack: log.critical("crashed", exc_info=error)
    threading.excepthook = lambda fault: log.critical("crashed", exc_info=fault.exc_value)
    sys.unraisablehook = lambda fault: log.warning("ignored", exc_info=fault.exc_value)


def mute_native_output() -> None:
    """Compiled libraries write past Python's logging, and a panic can quote a cell."""
    sys.stderr = os.fdopen(os.dup(2), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def safe_reason(error: BaseException) -> str | None:
    """Return an error's message if its kind never quotes data."""
    match error:
        case OperationalError():
            return str(error.orig).partition("\n")[0]
        case BucketError() | UnavailableError() | BundleError() | ImportError():
            return str(error)
        case OSError(errno=int(number)):
            return os.strerror(number)
    return None


class _Writer:
    def msg(self, line: str) -> None:
        # A full disk under the log must not end the thread that reports a full disk.
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode())

    debug = info = warning = error = critical = exception = msg


class _LibraryLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields: dict[str, Any] = {"logger": record.name, "at": f"{record.filename}:{record.lineno}"}
        if record.name.startswith("uvicorn"):  # Fixed words; values come as arguments or below.
            fields["message"] = str(record.msg).partition("\n")[0]
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        log.log(level, "library_message", exc_info=record.exc_info, **fields)


def _describe_exception(_logger: Any, _level: str, event: EventDict) -> EventDict:
    given = event.pop("exc_info", None)
    error = sys.exception() if given is True else given[1] if isinstance(given, tuple) else given
    chain: list[dict[str, Any]] = []
    while isinstance(error, BaseException) and len(chain) < _MAX_CAUSES:
        frames = [
            f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        kind = f"{type(error).__module__}.{type(error).__name__}".removeprefix("builtins.")
        chain.append({"type": kind, "reason": safe_reason(error), "stack": frames[-_MAX_FRAMES:]})
        cause = error.__cause__ or error.__context__
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else cause
    return {**event, "exception": chain} if chain else event
