"""Child processes that never outlive their parent, however it ends."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import psutil

_LOW_PRIORITY = 10


def start_child(module: str, stdout: int | None = None) -> "subprocess.Popen[bytes]":
    """Run a module below the API's priority, with a pipe that closes when this process ends."""
    command = [sys.executable, "-P", "-m", module]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, bufsize=0)
    if os.name == "posix":
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child.pid)
            process.nice(max(process.nice(), _LOW_PRIORITY))
    return child


def be_first_to_go() -> None:
    """Out of memory, Linux then ends this process and not the API."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def when_supervisor_ends(action: Callable[[], object]) -> None:
    """Like `when_parent_ends`, in a process that multiprocessing started; elsewhere, never."""
    if supervisor := multiprocessing.parent_process():

        def wait() -> None:
            supervisor.join()
            action()

        threading.Thread(target=wait, daemon=True).start()


def when_parent_ends(action: Callable[[], object]) -> None:
    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        action()

    threading.Thread(target=wait, daemon=True).start()
