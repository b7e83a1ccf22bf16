"""Approval rates by group, and their ratios to a reference group's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from lendkern.credit.groups import Grouping, text_of
from lendkern.model.arrays import Floats
from lendkern.model.report import Group, Report
from lendkern.model.schema import Feature, Notice

MIN_GROUP_ROWS = 30  # a smaller group is shown, but is not the yardstick for others
_Z = 1.959964


class Ratio(NamedTuple):
    """Null where nobody in the reference group is approved."""

    value: float | None
    interval: tuple[float, float] | None
    is_reference: bool


class DecidedGroup(BaseModel):
    group: str
    decisions: int
    approved: int
    referred: int = Field(description="Still referrals, which do not count as approved.")
    approval_rate: float
    ratio: float | None = Field(description="To the reference group's rate; null if that is 0.")
    ratio_interval: tuple[float, float] | None = Field(description="95%.")
    is_reference: bool


class GroupCounts:
    """Verdicts by the values of some audit columns, a chunk of applicants at a time."""

    def __init__(self, features: Iterable[Feature], report: Report) -> None:
        self.features, self._report = list(features), report
        self._counts = {f.name: Counter[tuple[str | None, str]]() for f in self.features}

    def add(self, name: str, values: Sequence[Any], verdicts: Sequence[str]) -> None:
        # True and 1 are one key of a dict, and two spellings here.
        sent = Counter(zip(map(type, values), values, verdicts, strict=True))
        for (_, value, verdict), count in sent.items():
            self._counts[name][text_of(value), verdict] += count

    def groups(self) -> dict[str, list[DecidedGroup]]:
        return {feature.name: self._groups(feature) for feature in self.features}

    def lost_references(self) -> Iterator[Notice]:
        for feature in self.features:
            grouping, counts = self._table(feature)
            place = grouping.reference()
            is_lost = feature.reference is not None and (place is None or not counts[place, 0])
            if is_lost and counts.any():
                yield lost_reference(feature)

    def _table(self, feature: Feature) -> tuple[Grouping, Floats]:
        """For each group: all decisions, approvals and referrals."""
        report, own, texts = self._report, self._counts[feature.name], Counter[str | None]()
        for (text, _), count in own.items():
            texts[text] += count
        known = [group.label for group in report.groups.get(feature.name, [])]
        grouping = Grouping(as_trained(feature, report), texts, report.reading.decimal, known)
        counts = np.zeros((len(grouping.labels), 3))
        for (text, verdict), count in own.items():
            counts[grouping.place(text)] += count * np.array(
                [1, verdict == "approve", verdict == "refer"]
            )
        return grouping, counts

    def _groups(self, feature: Feature) -> list[DecidedGroup]:
        grouping, counts = self._table(feature)
        rates = counts[:, 1] / counts[:, 0].clip(1)
        found = zip(
            grouping.labels,
            counts.tolist(),
            ratios(rates, counts[:, 0], counts[:, 0], grouping.reference()),
            strict=True,
        )
        return [
            DecidedGroup(
                group=label,
                decisions=every,
                approved=approved,
                referred=referred,
                approval_rate=approved / every,
                ratio=ratio.value,
                ratio_interval=ratio.interval,
                is_reference=ratio.is_reference,
            )
            for label, (every, approved, referred), ratio in found
            if every
        ]


def as_trained(feature: Feature, report: Report) -> Feature:
    """With the bands that the report chose, so that all figures are of the same groups."""
    if feature.bands or feature.name not in report.audits:
        return feature
    return feature.model_copy(update={"bands": tuple(report.audits[feature.name].bands)})


def ratios(rates: Floats, rows: Floats, worth: Floats, reference: int | None) -> list[Ratio]:
    """`worth` is each group's size in independent loans.

    Without a declared reference that has rows, it is the most approved of the larger groups.
    """
    if reference is None or not rows[reference]:
        large = rows >= (MIN_GROUP_ROWS if rows.max() >= MIN_GROUP_ROWS else 1)
        reference = int(np.lexsort((rows, rates, large))[-1])
    found = []
    for place, rate in enumerate(rates.tolist()):
        if not rates[reference] or not rows[place]:
            found.append(Ratio(None, None, place == reference))
        elif place == reference:
            found.append(Ratio(1.0, (1.0, 1.0), True))
        else:
            reach = ratio_interval(rate, worth[place], rates[reference], worth[reference])
            found.append(Ratio(rate / rates[reference], reach, False))
    return found


def ratio_interval(rate: float, count: float, base: float, of: float) -> tuple[float, float]:
    """95% for rate / base, from the two Wilson intervals (Donner and Zou, 2012). base > 0."""
    (low, high), (base_low, base_high) = _wilson(rate, count), _wilson(base, of)

    def bound(p: float, p_low: float, q: float, q_high: float) -> float:
        """The lower root R of (p − Rq)² = (p − p_low)² + R²(q_high − q)²."""
        c, a = p_low * (2 * p - p_low), q_high * (2 * q - q_high)
        return c and c / (p * q + math.sqrt(max((p * q) ** 2 - a * c, 0)))

    return bound(rate, low, base, base_high), 1 / bound(base, base_low, rate, high)


def low_ratios(
    columns: Mapping[str, Sequence[Group | DecidedGroup]], threshold: float, when: str
) -> Iterator[Notice]:
    """A small group warns only if chance cannot explain its ratio."""
    for name, groups in columns.items():
        figures = [
            (g.label, g.rows, g.approval_ratio, g.ratio_interval)
            if isinstance(g, Group)
            else (g.group, g.decisions, g.ratio, g.ratio_interval)
            for g in groups
        ]
        base = next((own[0] for own, g in zip(figures, groups, strict=True) if g.is_reference), "")
        for label, rows, ratio, interval in figures:
            if ratio is None or interval is None or ratio >= threshold:
                continue
            if (is_sure := interval[1] < threshold) or rows >= MIN_GROUP_ROWS:
                message = (
                    f"{when}, {name} “{label}” is approved at {ratio:.3f} "
                    f"of the rate of “{base}” (95%: {interval[0]:.2f} to {interval[1]:.2f}), below "
                    f"the threshold of {threshold:g}.{'' if is_sure else ' It may be chance.'}"
                )
                yield Notice(code="low_approval_ratio", feature=name, message=message)


def lost_reference(feature: Feature) -> Notice:
    message = (
        f"Nobody is in the reference group “{text_of(feature.reference)}” of {feature.name}, so "
        "ratios are to the most approved group. Check its spelling."
    )
    return Notice(code="reference_not_found", feature=feature.name, message=message)


def _wilson(rate: float, count: float) -> tuple[float, float]:
    extra = _Z**2 / count
    reach = math.sqrt(extra * (rate * (1 - rate) + extra / 4))
    low, high = ((rate + extra / 2 + sign * reach) / (1 + extra) for sign in (-1, 1))
    return low if rate else 0.0, high
