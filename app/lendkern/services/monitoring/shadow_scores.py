"""Scoring logged decisions with the other version. It happens afterwards, so no reply waits."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from lendkern.credit.policy import Policy
from lendkern.errors import InvalidInput
from lendkern.services.registry.cache import Loaded, find_policy
from lendkern.services.scoring.applications import Application
from lendkern.services.scoring.decide import Reading, assess_readings, read_as_rival
from lendkern.services.service import Service
from lendkern.store import registry, shadow_scores
from lendkern.store.clock import id_floor, now
from lendkern.store.database import Connection, Row
from lendkern.store.monitoring import Traffic

CHUNK_ROWS = 500
SLACK = timedelta(seconds=30)  # a decision gets its id before it commits, and clocks differ


@dataclass(frozen=True)
class Contest:
    """A rival's alias, and each side's versions: the one in service, then its forerunners."""

    alias: Row
    champion: list[int]
    rival: list[int]

    @classmethod
    def of(cls, tx: Connection, alias: Row) -> "Contest":
        name = alias["model"]
        champion = registry.aliases_of(tx, name)["champion"]["version"]
        return cls(alias, *(registry.lineage(tx, name, n) for n in (champion, alias["version"])))

    @property
    def sides(self) -> list[tuple[list[int], list[int]]]:
        """Who decided and who is to give an opinion; the champion's decisions come first."""
        return [(self.champion, self.rival), (self.rival, self.champion)]


def catch_up(service: Service, contest: Contest, seconds: float) -> None:
    """Give the opinions that are missing, oldest first, for about this long on each side."""
    reached = [id_floor(now() - SLACK)]
    for deciders, others in contest.sides:
        if stopped_at := _catch_up_side(service, contest.alias, deciders, others, seconds):
            reached.append(stopped_at)
    if min(reached) > contest.alias["cursor"]:
        with service.database.write() as tx:
            shadow_scores.advance(tx, contest.alias, min(reached))


def _catch_up_side(
    service: Service, alias: Row, deciders: list[int], others: list[int], seconds: float
) -> str | None:
    """The last decision reached if time ran out, or None if none is left."""
    name, deadline = alias["model"], time.monotonic() + seconds
    after: str = alias["cursor"]
    while True:
        with service.database.read() as tx:
            found = shadow_scores.wanted(tx, Traffic(name, deciders), others, after, CHUNK_ROWS)
            numbers = {row["policy_version"] for row in found}
            policies = {n: Policy(**find_policy(tx, name, n)["rules"]) for n in numbers}
        if found:
            loaded = service.catalog.load(service.catalog.row(name, others[0]))
            given = _opinions(loaded, policies, found)
            with service.database.write(lock="opinions") as tx:
                shadow_scores.add(tx, loaded.version, given)
        if len(found) < CHUNK_ROWS:
            return None
        after = str(found[-1]["id"])
        if time.monotonic() > deadline:
            return after


def _opinions(loaded: Loaded, policies: dict[int, Policy], found: list[Row]) -> dict[str, Row]:
    """Each under the policy of the decision itself, so that only the version differs."""
    given: dict[str, Row] = {row["id"]: {"decision": None, "pd": None} for row in found}
    groups: defaultdict[int, dict[str, Reading]] = defaultdict(dict)
    for row in found:
        if row["request"] is not None:
            with suppress(InvalidInput):
                reading = read_as_rival(loaded, Application.model_validate_json(row["request"]))
                groups[row["policy_version"]][row["id"]] = reading
    for number, readings in groups.items():
        _, results = assess_readings(loaded, policies[number], list(readings.values()))
        for decision_id, result in zip(readings, results, strict=True):
            given[decision_id] = {"decision": result["decision"], "pd": result["pd"]}
    return given
