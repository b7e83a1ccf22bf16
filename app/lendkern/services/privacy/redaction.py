"""What a retired version's description may keep.

Its loans are gone, so nobody can tell any more whose a value was. An erasure therefore takes from
every retired version all that few customers had.
"""

from collections.abc import Collection

from lendkern.db.erasure import ERASED
from lendkern.json_types import JsonObject
from lendkern.services.catalog.versions import Description

FEW = 5  # a category or a group of fewer loans goes


def without_rare_values(stored: JsonObject) -> JsonObject:
    """No least and greatest numbers, rare categories, small groups or undeclared grades."""
    kept = Description.model_validate(stored).model_dump(mode="json")
    report, baselines = kept["report"], {own["name"]: own for own in kept["baselines"]}
    rare: dict[str, set[str]] = {}
    for name, feature in kept["features"].items():
        rare[name] = {*feature["levels"]} - _common(baselines.get(name)) - {ERASED}
        feature |= {"low": None, "high": None, "levels": _masked(feature["levels"], rare[name])}
        if name in baselines:
            baselines[name]["labels"] = _masked(baselines[name]["labels"], rare[name])
    for column in report["columns"]:
        gone = rare.get(column["name"], ())
        column["effect"] = [point for point in column["effect"] if point["label"] not in gone]
    for name, groups in report["groups"].items():
        rare[name] = rare[name] | {group["label"] for group in groups if group["rows"] < FEW}
        lesser = report["audits"].get(name, {}).get("without_strongest")
        for own in (groups, lesser["groups"] if lesser else []):
            own[:] = [group for group in own if group["label"] not in rare[name]]
    for name, incumbent in report["benchmarks"].items():
        if incumbent["order"] and not kept["features"][name]["order"]:
            incumbent["order"] = [ERASED]
    for warning in report["warnings"]:
        for text in rare.get(warning["feature"], ()):
            for quoted in (f"“{text}”", repr(text)):
                warning["message"] = warning["message"].replace(quoted, ERASED)
    return kept


def _common(baseline: JsonObject | None) -> set[str]:
    if baseline is None:
        return set()
    shares = zip(baseline["labels"], baseline["shares"], strict=True)
    return {label for label, share in shares if round(share * baseline["rows"]) >= FEW}


def _masked(texts: list[str], rare: Collection[str]) -> list[str]:
    return [ERASED if text in rare else text for text in texts]
