"""Parallel work, on this machine's threads or on whatever joblib backend the caller set."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs

Result = TypeVar("Result")


def parallel_map(task: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]) -> list[Result]:
    """Run `task` on each tuple of arguments in parallel.

    Results come in order, so that a sum over them does not depend on the number of workers.
    """
    calls = list(arguments)
    if len(calls) == 1:
        return [task(*calls[0])]
    # joblib drops the configured number of workers when it switches to threads, so it is passed.
    parallel = Parallel(effective_n_jobs(None), prefer="threads")
    return list(parallel(delayed(task)(*call) for call in calls))


def thread_map(task: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Run `task` on each item on this machine's threads, for data that is too costly to send."""
    if len(items) == 1:
        return [task(items[0])]
    parallel = Parallel(effective_n_jobs(None), require="sharedmem")
    return list(parallel(delayed(task)(item) for item in items))
