"""Policy switches that releases up to 0.2.0 had, kept only to replay the decisions made under them.

Turning one off gave wrong results, so every new decision is made with all of them on. Only
`Policy.for_replay` reads them from a stored policy, and each use is spelt `policy.retired`.
"""

from typing import NamedTuple

from lendkern.json_types import JsonObject


class RetiredSwitches(NamedTuple):
    strict_warnings: bool = True
    ignore_constant_columns: bool = True
    strict_reasons: bool = True


# Stored with every new policy, because a policy without them is from 0.1.0, which had them off.
ALL_ON: JsonObject = RetiredSwitches()._asdict()


def stored_switches(rules: JsonObject) -> RetiredSwitches:
    return RetiredSwitches(*(bool(rules.get(name)) for name in ALL_ON))


def without_switches(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in ALL_ON}
