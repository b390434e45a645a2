"""Child processes that never outlive their parent, however it ends."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable

import psutil

_LOW_PRIORITY = 10


def start_child(module: str) -> "subprocess.Popen[bytes]":
    """Run a module below the API's priority, with a pipe that closes when this process ends."""
    child = subprocess.Popen([sys.executable, "-P", "-m", module], stdin=subprocess.PIPE, bufsize=0)
    if os.name == "posix":
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child.pid)
            process.nice(max(process.nice(), _LOW_PRIORITY))
    return child


def when_parent_ends(action: Callable[[], object]) -> None:
    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        action()

    threading.Thread(target=wait, daemon=True).start()
