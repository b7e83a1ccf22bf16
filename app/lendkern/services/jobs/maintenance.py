"""What a worker does between jobs: second opinions, and the purge of expired decisions."""

from collections.abc import Iterator
from contextlib import contextmanager

from lendkern.errors import LendkernError
from lendkern.services.admin.events import Actor
from lendkern.services.monitoring.shadow_scores import Contest, catch_up
from lendkern.services.privacy import retention
from lendkern.services.service import Service
from lendkern.services.telemetry.logs import log, unexpected
from lendkern.store import shadow_scores

EVERY_SECONDS = 2.0
TURN_SECONDS = 5.0  # for each task, so that a backlog does not keep a job waiting

_RETENTION = Actor("retention", "LENDKERN_RETENTION_DAYS")


def is_due(service: Service) -> bool:
    with service.database.read() as tx:
        if shadow_scores.behind(tx):
            return True
    return retention.any_expired(service)


def keep_up(service: Service) -> None:
    """A task that fails is logged, and tried again at the next turn."""
    with _logged("retention"):
        retention.purge(service, _RETENTION, TURN_SECONDS)
    with _logged("second opinions"):
        with service.database.read() as tx:
            contests = [Contest.of(tx, alias) for alias in shadow_scores.behind(tx)]
        for contest in contests:
            with _logged(f"{contest.alias['alias']} of {contest.alias['model']}"):
                catch_up(service, contest, TURN_SECONDS)


@contextmanager
def _logged(task: str) -> Iterator[None]:
    try:
        yield
    except LendkernError as error:
        log.warning("upkeep_failed", task=task, cause=error.detail)
    except Exception as error:
        unexpected(error, task=task)
