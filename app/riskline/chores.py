"""Small recurring work, each piece on a thread of its own."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from riskline.context import Context

Work = Callable[[Context], bool | float | None]

_PAUSE_WHEN_BUSY_SECONDS = 0.02
_PAUSE_AFTER_FAILURE_SECONDS = 1.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Chore:
    """Work that returns True has more to do, and runs again at once. A float is a pause."""

    work: Work
    seconds: float

    def start(self, context: Context, stop: threading.Event) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, args=(context, stop), daemon=True)
        thread.start()
        return thread

    def _repeat(self, context: Context, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            try:
                asked = self.work(context)
                pause = _PAUSE_WHEN_BUSY_SECONDS if asked is True else max(asked or 0, self.seconds)
            except Exception:
                log.exception("chore_failed", chore=self.work.__name__)
                pause = max(self.seconds, _PAUSE_AFTER_FAILURE_SECONDS)


WORKER_CHORES: list[Chore] = []


def chore(*, seconds: float) -> Callable[[Work], Work]:
    """Have every worker repeat a function. Several may run it at once, so it takes a lock."""

    def register(work: Work) -> Work:
        WORKER_CHORES.append(Chore(work, seconds))
        return work

    return register
