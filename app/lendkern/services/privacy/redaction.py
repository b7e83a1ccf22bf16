"""What a retired version's description may keep.

Its loans are gone, so nobody can tell any more whose a value was. An erasure therefore takes from
every retired version all that few customers had.
"""

from collections.abc import Collection

from lendkern.db.erasure import ERASED
from lendkern.json_types import JsonObject
from lendkern.services.catalog.versions import VersionDescription

MIN_LOANS = 5  # a category or a group of fewer loans goes


def without_rare_values(stored: JsonObject) -> JsonObject:
    """Redact a version's description of all that could point to one customer.

    That is the least and greatest numbers, rare categories, small groups and undeclared grades.
    """
    description = VersionDescription.model_validate(stored).model_dump(mode="json")
    report, baselines = (
        description["report"],
        {entry["name"]: entry for entry in description["baselines"]},
    )
    rare: dict[str, set[str]] = {}
    for name, feature in description["features"].items():
        rare[name] = {*feature["levels"]} - _common_labels(baselines.get(name)) - {ERASED}
        feature |= {"low": None, "high": None, "levels": _mask(feature["levels"], rare[name])}
        if name in baselines:
            baselines[name]["labels"] = _mask(baselines[name]["labels"], rare[name])
    for column in report["columns"]:
        gone = rare.get(column["name"], ())
        column["effect"] = [point for point in column["effect"] if point["label"] not in gone]
    for name, groups in report["groups"].items():
        rare[name] = rare[name] | {group["label"] for group in groups if group["rows"] < MIN_LOANS}
        lesser = report["audits"].get(name, {}).get("without_strongest")
        for group_list in (groups, lesser["groups"] if lesser else []):
            group_list[:] = [group for group in group_list if group["label"] not in rare[name]]
    if timing := report["time_to_default"]:
        for grouping in ("by_term", "by_risk", "by_vintage"):
            timing[grouping] = [curve for curve in timing[grouping] if curve["loans"] >= MIN_LOANS]
    if money := report["money"]:
        for grouping in ("by_vintage", "by_grade", "cutoffs"):
            money[grouping] = [group for group in money[grouping] if group["loans"] >= MIN_LOANS]
    for name, incumbent in report["benchmarks"].items():
        if incumbent["order"] and not description["features"][name]["order"]:
            incumbent["order"] = [ERASED]
    for warning in report["warnings"]:
        for text in rare.get(warning["feature"], ()):
            for quoted in (f"“{text}”", repr(text)):
                warning["message"] = warning["message"].replace(quoted, ERASED)
    return description


def _common_labels(baseline: JsonObject | None) -> set[str]:
    if baseline is None:
        return set()
    shares = zip(baseline["labels"], baseline["shares"], strict=True)
    return {label for label, share in shares if round(share * baseline["rows"]) >= MIN_LOANS}


def _mask(texts: list[str], rare: Collection[str]) -> list[str]:
    return [ERASED if text in rare else text for text in texts]
