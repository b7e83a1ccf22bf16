"""Metrics that are read from the database at each scrape, and so are the same on every replica."""

import time
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from lendkern.db import jobs, registry
from lendkern.errors import UnavailableError
from lendkern.services.monitoring.overview import Rates, recent
from lendkern.services.service import Service

CHEAP_SECONDS = 0.1
REST = 50  # what took longer than that is kept for so many times the excess

_kept: WeakKeyDictionary[Service, tuple[float, list[Metric]]] = WeakKeyDictionary()


def read_gauges(service: Service) -> list[Metric]:
    """Without the database there is only `lendkern_database_up`; the counters are needed then."""
    try:
        found = list(_from_database(service))
    except UnavailableError:
        found = []
    up = GaugeMetricFamily("lendkern_database_up", "1 if the database answers.", int(bool(found)))
    return [up, *found]


def _from_database(service: Service) -> Iterator[Metric]:
    champions = GaugeMetricFamily(
        "lendkern_champion_version", "The version that serves.", labels=["model"]
    )
    with service.database.read() as tx:
        open_jobs = jobs.count_open(tx)
        for name in registry.serving_names(tx):
            champions.add_metric([name], registry.aliases_of(tx, name)["champion"].version)
    yield champions
    yield GaugeMetricFamily("lendkern_open_jobs", "Jobs that wait or run.", open_jobs)
    good_until, found = _kept.get(service, (0.0, []))
    if (started := time.monotonic()) >= good_until:
        found = _monitoring(service)
        ended = time.monotonic()
        _kept[service] = ended + REST * (ended - started - CHEAP_SECONDS), found
    yield from found


def _monitoring(service: Service) -> list[Metric]:
    """A PSI is left out while there is too little data for it to mean anything."""

    def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        text = f"{meaning}, over the champion's last 30 days."
        return GaugeMetricFamily(f"lendkern_{name}", text, labels=["model", *labels])

    columns = family("feature_psi", "A column's population stability index", "feature")
    scores = family("score_psi", "The score's population stability index")
    counts = family("recent_decisions", "Decisions without trials")
    rates = {
        name: family(name, f"The {name.replace('_', ' ')}")
        for name in Rates.model_fields
        if name != "decisions"
    }
    for model in recent(service):
        drifts = [(columns, [name], drift) for name, drift in model.features.items()]
        for gauge, labels, drift in [*drifts, (scores, [], model.score)]:
            if drift.psi is not None and drift.status != "not_enough_data":
                gauge.add_metric([model.model, *labels], drift.psi)
        counts.add_metric([model.model], model.rates.decisions)
        for name, gauge in rates.items() if model.rates.decisions else ():
            gauge.add_metric([model.model], getattr(model.rates, name))
    return [columns, scores, counts, *rates.values()]
