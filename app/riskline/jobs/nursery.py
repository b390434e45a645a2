"""The process that imports once for all jobs, and forks one child for each.

multiprocessing's fork server is not safe to use from several threads, and leaves a socket behind
when it is killed.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from typing import Any

import structlog

from riskline.features import import_features
from riskline.jobs import child
from riskline.logs import configure_logs
from riskline.processes import start_child

# Elsewhere, system libraries do not survive a fork.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
_RUNNING = 1_000
_LOST = 1


class Nursery:
    """The worker's side. Each call is a line, and each answer a number."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = self._start()
        self._is_closed = self._has_answered = False

    def is_ready(self) -> bool:
        """Wait for the imports, so that no lease runs out over them."""
        with self._lock:
            if self._process.poll() is not None and not self._is_closed:
                self._process = self._start()
        self._has_answered = self._ask("greet") is not None
        return self._has_answered

    def start(self, job_id: str, lease: str) -> int | None:
        """Return the child's process id."""
        return self._ask("start", job_id, lease)

    def exit_code(self, lease: str) -> int | None:
        code = self._ask("poll", lease)
        return _LOST if code is None else None if code == _RUNNING else code

    def stop(self, lease: str) -> None:
        self._ask("stop", lease)

    def close_if_starting(self) -> None:
        """Spare a worker that is told to stop the wait for imports."""
        if not self._has_answered:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()
        self._process.wait()

    def _ask(self, *words: str) -> int | None:
        """Return None if the process has ended, and its children with it."""
        with self._lock, contextlib.suppress(OSError, ValueError):
            assert self._process.stdin
            assert self._process.stdout
            self._process.stdin.write(f"{' '.join(words)}\n".encode())
            return int(self._process.stdout.readline())
        return None

    @staticmethod
    def _start() -> "subprocess.Popen[bytes]":
        return start_child(__name__, stdout=subprocess.PIPE)


def _serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The worker decides when a job stops.
        signal.signal(number, signal.SIG_IGN)
    answers = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.disable()  # Imports make millions of objects and no garbage.
    for file_name in ("tables", "hooks", "tasks"):
        import_features(file_name)
    gc.freeze()  # A child's collection would write to every object, and so copy them all.
    gc.enable()
    processes: Any = multiprocessing.get_context(_START_METHOD)
    children: dict[str, Any] = {}
    for line in sys.stdin:
        answer = 0
        match line.split():
            case ["start", job_id, lease]:
                children[lease] = processes.Process(target=child.main, args=(job_id, lease))
                children[lease].start()
                answer = children[lease].pid
            case ["poll", lease]:
                code = children[lease].exitcode if lease in children else _LOST
                answer = _RUNNING if code is None else code
            case ["stop", lease] if lease in children:
                children[lease].kill()
                children.pop(lease).join()
        os.write(answers, b"%d\n" % answer)


if __name__ == "__main__":
    configure_logs()
    try:
        _serve()
    except Exception:
        structlog.get_logger().exception("nursery_failed")
    os._exit(0)  # Without waiting for children, which end when this process does.
