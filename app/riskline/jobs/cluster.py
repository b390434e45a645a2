"""Sends a job's joblib calls to a Dask cluster.

joblib's own Dask backend scatters large arguments, which are then lost with their worker. Here
they travel in the task, so the scheduler can give it to another.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

from distributed import Client, KilledWorker
from joblib import ParallelBackendBase, parallel_config

from riskline_models.errors import RisklineError

_WAIT_SECONDS = 10


class ClusterError(OSError):
    pass


@contextmanager
def on_cluster(scheduler: str) -> Iterator[None]:
    try:
        client: Any = Client(scheduler, timeout=_WAIT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except OSError as error:
        raise ClusterError from error
    with client, parallel_config(_Backend(client), n_jobs=-1):
        yield


class _Backend(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        # With one, joblib would run the tasks here.
        return 1 if n_jobs == 1 else max(2, int(sum(self._client.nthreads().values())))

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Future[Any]:
        future: Future[Any] = self._client.submit(_Task(func), pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        try:
            result = out.result()
        except KilledWorker as error:
            raise RisklineError("One task ended several Dask workers: add memory.") from error
        except Exception as error:
            raise ClusterError from error
        if isinstance(result, Exception):
            raise result
        return result


@cache
def _release() -> str:
    return version("riskline")


class _Task:
    """Returns its exception: Dask would log the message, which may quote a record."""

    def __init__(self, calls: Callable[[], Any]) -> None:
        self._calls, self._release = calls, _release()

    def __call__(self) -> Any:
        if self._release != _release():  # In each task, since a worker may join at any time.
            return RisklineError(
                f"A Dask worker runs Riskline {_release()}, and this job {self._release}. Their "
                "results could differ: install the same release on both."
            )
        try:
            return self._calls()
        except Exception as error:
            return error
