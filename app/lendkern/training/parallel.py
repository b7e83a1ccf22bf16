"""Parallel work, on this machine's threads or on whatever joblib backend the caller set."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import Parallel, delayed

Result = TypeVar("Result")


def each(task: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Result]:
    """Results in order, so that a sum over them does not depend on the number of workers."""
    calls = list(arguments)
    if len(calls) == 1:
        return iter([task(*calls[0])])
    return iter(Parallel(prefer="threads")(delayed(task)(*call) for call in calls))
