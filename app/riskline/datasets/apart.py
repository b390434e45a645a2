"""Work on a large file, in a process that ends with it.

In the API's own process it would hold the interpreter against predictions, keep its memory
afterwards, and take the API along if memory ran out.
"""

import contextlib
import gzip
import os
import pkgutil
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import psutil

from riskline.errors import BusyError, InvalidError
from riskline.processes import be_first_to_go, start_child, when_parent_ends
from riskline_models.errors import LimitError, RisklineError
from riskline_models.tables.signatures import GZIP, PARQUET, ZIP

if TYPE_CHECKING:
    from riskline.context import Context

SMALL_BYTES = 4 << 20
"""Up to this size a file is not worth starting a process for."""

_WATCH_SECONDS = 0.05


class Lane:
    """Runs one call at a time. Each that waits holds a thread which predictions share."""

    def __init__(self, most: int, what: str) -> None:
        self._admitted, self._running = threading.BoundedSemaphore(most), threading.Lock()
        self._full = f"The server is at its limit of {most} {what} at once."

    def run(self, context: "Context", function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a module's function, whose arguments and result are JSON."""
        if not self._admitted.acquire(blocking=False):
            raise BusyError(self._full, 10)
        megabytes = context.settings.job_max_memory_mb
        try:
            with self._running, context.scratch() as scratch:
                answer = scratch / "answer"
                call = [f"{function.__module__}:{function.__name__}", arguments, str(answer)]
                if _run_child(msgspec.json.encode(call), megabytes):
                    return _unwrap(*msgspec.json.decode(answer.read_bytes()))
        finally:
            self._admitted.release()
        raise LimitError(
            f"The file needs more memory than is free, or than the limit of {megabytes:,} MB "
            "(RISKLINE_JOB_MAX_MEMORY_MB). Use fewer rows or columns."
        )


run_apart = Lane(8, "large files").run
_small_archives = Lane(12, "xlsx or Parquet files")


def read_upload(context: "Context", read: Callable[..., Any], file: Path, *arguments: Any) -> Any:
    """Call `read` with a file, the arguments and a size limit: here if the file is small text."""
    arguments, limit = (str(file), *arguments), context.settings.max_upload_bytes
    if file.stat().st_size <= SMALL_BYTES:
        if _is_archive(file):
            return _small_archives.run(context, read, *arguments, limit)
        with contextlib.suppress(LimitError):  # Only reading tells what gzip unpacks to.
            return read(*arguments, min(limit, SMALL_BYTES))
    return run_apart(context, read, *arguments, limit)


def _is_archive(file: Path) -> bool:
    """These may state one size and unpack to another, which only a memory limit stops."""
    with file.open("rb") as content, contextlib.suppress(OSError, EOFError, zlib.error):
        inner = gzip.GzipFile(fileobj=content) if content.peek(2).startswith(GZIP) else content
        return inner.read(4) in (ZIP, PARQUET)
    return False


def _run_child(call: bytes, megabytes: int) -> bool:
    with start_child(__name__) as child:
        assert child.stdin
        child.stdin.write(call + b"\n")
        while child.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.Error):
                if psutil.Process(child.pid).memory_info().rss >> 20 > megabytes:
                    child.kill()
                child.wait(_WATCH_SECONDS)
    if child.returncode == 1:
        raise OSError("The process that reads large files could not start, or could not answer.")
    return child.returncode == 0


def _unwrap(outcome: str, value: Any) -> Any:
    match outcome:
        case "done":
            return value
        case "limit":
            raise LimitError(value)
        case "invalid":
            raise InvalidError(*value)
        case "refused":
            raise RisklineError(value)
        case "storage":
            raise OSError(value, "in the process that reads large files")
    raise RuntimeError(value)


def _outcome(name: str, arguments: list[Any]) -> tuple[str, Any]:
    try:
        return "done", pkgutil.resolve_name(name)(*arguments)
    except InvalidError as error:
        return "invalid", (str(error), error.errors)
    except RisklineError as error:
        return "limit" if isinstance(error, LimitError) else "refused", str(error)
    except OSError as error:
        return "storage", error.errno
    except MemoryError:
        os._exit(2)
    except BaseException as error:  # A panic in a compiled library is no Exception.
        return "failed", type(error).__name__


def _main() -> None:
    be_first_to_go()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # A traceback or a panic can quote a cell.
    name, arguments, answer = msgspec.json.decode(sys.stdin.buffer.readline())
    when_parent_ends(lambda: os._exit(1))
    Path(answer).write_bytes(msgspec.json.encode(_outcome(name, arguments)))
    os._exit(0)


if __name__ == "__main__":
    _main()
