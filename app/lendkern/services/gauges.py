"""Metrics that are read from the database at each scrape, and so are the same on every replica."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from lendkern.errors import Unavailable
from lendkern.services.service import Service
from lendkern.store import jobs, registry


def read_gauges(service: Service) -> list[Metric]:
    """Without the database there is only `lendkern_database_up`; the counters are needed then."""
    try:
        found = list(_from_database(service))
    except Unavailable:
        found = []
    up = GaugeMetricFamily("lendkern_database_up", "1 if the database answers.", int(bool(found)))
    return [up, *found]


def _from_database(service: Service) -> Iterator[Metric]:
    champions = GaugeMetricFamily(
        "lendkern_champion_version", "The version that serves.", labels=["model"]
    )
    with service.database.read() as tx:
        open_jobs = jobs.count_open(tx)
        for name in registry.model_names(tx):
            champions.add_metric([name], registry.aliases_of(tx, name)["champion"]["version"])
    yield champions
    yield GaugeMetricFamily("lendkern_open_jobs", "Jobs that wait or run.", open_jobs)
