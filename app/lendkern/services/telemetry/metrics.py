"""Prometheus metrics. No label takes its value from a caller, so their number is bounded."""

import collections
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from tempfile import TemporaryDirectory

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    """The counters and histograms of this process."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        requests = Counter(
            "lendkern_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=registry,
        )
        durations = Histogram(
            "lendkern_http_request_duration_seconds",
            "From a request's headers to the end of its reply.",
            ["method", "route"],
            registry=registry,
            buckets=_SECONDS,
        )
        decisions = Counter(
            "lendkern_decisions",
            "Decisions recorded, without trials and repeated replies.",
            ["model", "version", "decision"],
            registry=registry,
        )
        self._fallbacks = Counter(
            "lendkern_fallbacks",
            "Decisions that the champion gave in the challenger's place.",
            ["model", "cause"],
            registry=registry,
        )
        # `labels` checks its arguments and takes a lock each time.
        self._requests = cache(requests.labels)
        self._durations = cache(durations.labels)
        self._decisions = cache(decisions.labels)

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._durations(method, route).observe(seconds)

    def count_decisions(self, decisions: Iterable[tuple[str, int, str]]) -> None:
        """Count decisions, each given as its model, version and verdict."""
        for labels, count in collections.Counter(decisions).items():
            self._decisions(*labels).inc(count)

    def count_fallbacks(self, fallbacks: Iterable[tuple[str, str]]) -> None:
        """Count the champion's answers in a challenger's place, each as its model and cause."""
        for labels in fallbacks:
            self._fallbacks.labels(*labels).inc()

    def render(self, gauges: Iterable[Metric]) -> bytes:
        """Write the counts of all this server's workers, then `gauges`, as Prometheus text."""
        shared = _SHARED_FOLDER in os.environ
        source = MultiProcessCollector(None) if shared else self._registry  # type: ignore[no-untyped-call]
        return generate_latest(_Collected([*source.collect(), *gauges]))


@contextmanager
def share_between_workers() -> Iterator[None]:
    """Make processes started in this block count in files, so that any can report all."""
    with TemporaryDirectory(prefix="lendkern-metrics-") as folder:
        os.environ[_SHARED_FOLDER] = folder
        yield


class _Collected:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics
