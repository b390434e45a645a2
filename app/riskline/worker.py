"""The worker process: job slots and every feature's chores."""

import signal
import threading
import time

import structlog

from riskline.chores import WORKER_CHORES, Chore
from riskline.context import Context
from riskline.features import import_features
from riskline.jobs.nursery import Nursery
from riskline.jobs.slots import Slot
from riskline.logs import configure_logs
from riskline.processes import when_parent_ends
from riskline.settings import Settings

_POLL_SECONDS = 0.1

log = structlog.get_logger()


def run_worker(context: Context, stop: threading.Event) -> None:
    """Work until `stop` is set or a signal asks for it; running jobs go back to the queue."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    nursery = Nursery()
    import_features("hooks")
    slots = [Slot(nursery, stop) for _ in range(context.settings.job_slots)]
    chores = [*WORKER_CHORES, *(Chore(slot.run_next_job, _POLL_SECONDS) for slot in slots)]
    threads = [chore.start(context, stop) for chore in chores]
    log.info("worker_started")
    while not stop.is_set():  # A signal that another thread receives would not end a `join`.
        time.sleep(_POLL_SECONDS)
    nursery.close_if_starting()
    for thread in threads:
        thread.join()
    nursery.close()
    context.scratch.clear_abandoned()
    context.close()


if __name__ == "__main__":  # As started by `riskline serve`.
    configure_logs()
    parent_ended = threading.Event()
    when_parent_ends(parent_ended.set)
    run_worker(Context(Settings()), parent_ended)
