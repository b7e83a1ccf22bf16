"""Replaces each policy in force that has a retired switch off with a version that has it on.

The earlier version stays as it is, so that the decisions made under it still replay.
"""

from lendkern.db import events, registry
from lendkern.db.database import Connection, Database
from lendkern.db.registry import PolicyRow
from lendkern.decisioning.policy import Policy
from lendkern.decisioning.retired_switches import ALL_ON, stored_switches
from lendkern.json_types import JsonObject


def upgrade_policies(database: Database) -> None:
    with database.read() as tx:
        if not _outdated(tx):
            return
    with database.write(lock="migrations", unlimited=True) as tx:
        for policy in _outdated(tx):
            changes: JsonObject = {name: True for name in ALL_ON if not policy.rules.get(name)}
            if "min_reason_points" not in policy.rules:  # release 0.1.0 had no such limit
                changes["min_reason_points"] = Policy().min_reason_points
            version = registry.add_policy(tx, policy.model, policy.rules | changes)
            detail = {"policy_version": version, **changes}
            event = events.NewEvent(
                policy.model, "policy_upgraded", "upgrade", "upgrade", detail, person=None
            )
            events.add(tx, event)


def _outdated(tx: Connection) -> list[PolicyRow]:
    return [row for row in registry.policies_in_force(tx) if not all(stored_switches(row.rules))]
