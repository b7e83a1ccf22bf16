"""A joblib backend whose tasks run on a Dask cluster.

joblib's own keeps a task's arguments on one worker, and waits forever if that worker or the
scheduler dies. Here they travel with the task, so Dask can start it again on another worker.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import dask
import joblib
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError

from lendkern.errors import UnavailableError, excerpt

PATIENCE_SECONDS = 10

_LARGE_TASKS_ARE_MEANT = {"distributed.admin.large-graph-warning-threshold": "1TB"}


class ClusterLost(Exception):
    """The scheduler or every worker went away during the work."""


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Send the block's joblib tasks to the scheduler at `address`."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LARGE_TASKS_ARE_MEANT))
        try:
            client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
            stack.callback(_close, client)
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
            _require_this_release(client)
            # With one slot joblib would run the tasks here.
            slots = max(2, _thread_count(client))
        except (OSError, ValueError) as error:
            raise _unavailable(excerpt(error, 200).rstrip(".")) from error
        waiters = ThreadPoolExecutor(slots, "dask")
        stack.callback(waiters.shutdown, wait=False, cancel_futures=True)
        with joblib.parallel_config(backend=_Backend(client, waiters, slots)):
            yield


class _Backend(joblib.ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def __init__(self, client: Client, waiters: ThreadPoolExecutor, slots: int) -> None:
        super().__init__()
        self._client = client
        self._waiters = waiters
        self._slots = slots

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return self._slots

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Future[Any]], None]
    ) -> Future[Any]:
        future = self._waiters.submit(self._run, func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def _run(self, task: Callable[[], Any]) -> Any:
        try:
            future = self._client.submit(task, pure=False)
            while True:
                with suppress(TimeoutError):
                    future.exception(timeout=PATIENCE_SECONDS)
                    return future.result()
                if not _thread_count(self._client):
                    raise ClusterLost("no worker is left")
        except (OSError, CancelledError, ClosedClientError, KilledWorker) as error:
            raise ClusterLost(type(error).__name__) from error


def _thread_count(client: Client) -> int:
    return sum(client.nthreads(callback_timeout=PATIENCE_SECONDS).values())


def _require_this_release(client: Client) -> None:
    """Raise unless every worker has this release of lendkern.

    Other code on a worker would give another model, and nothing would show it.
    """
    ours = version("lendkern")
    for worker, theirs in client.run(version, "lendkern", on_error="return").items():
        if theirs != ours:
            raise _unavailable(f"the worker {worker} does not have lendkern {ours}")


def _close(client: Client) -> None:
    with suppress(OSError):
        client.close(timeout=PATIENCE_SECONDS)


def _unavailable(cause: str) -> UnavailableError:
    return UnavailableError("dask_unavailable", f"LENDKERN_DASK_SCHEDULER cannot be used: {cause}.")
