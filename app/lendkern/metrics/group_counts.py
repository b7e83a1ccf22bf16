"""Count decisions by audit group, a chunk of applicants at a time and in bounded memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lendkern.arrays import Floats
from lendkern.data.fields import Sent
from lendkern.data.schema import Feature, WarningMessage
from lendkern.metrics.fairness import (
    DecidedGroup,
    approval_ratios,
    low_ratio_warnings,
    missing_reference_warning,
    with_trained_bands,
)
from lendkern.metrics.groups import EMPTY, OTHER, Grouping, canonical_number_text, optional_text
from lendkern.metrics.offered_rates import high_rate_warnings, offered_rates
from lendkern.model.report import Report

MAX_TEXTS = 10_000  # once a column has shown so many values, its groups are settled
_COUNTED_AS = {"approve": (1, 1, 0), "refer": (1, 0, 1), "decline": (1, 0, 0)}


class GroupCounts:
    """Running counts of decisions in the groups of every audit column."""

    def __init__(self, features: Iterable[Feature], report: Report) -> None:
        self._columns = [
            _AuditColumnCounts(with_trained_bands(feature, report), report) for feature in features
        ]

    def add(self, sent: Sent, verdicts: Sequence[str], rates: Floats | None = None) -> None:
        """Count a chunk of applicants, given their fields as sent, verdicts and offered rates."""
        offers = {} if rates is None else dict(enumerate(rates.tolist()))
        offers = {n: r for n, r in offers.items() if not math.isnan(r) and verdicts[n] == "approve"}
        for column in self._columns:
            column.add(sent(column.feature.name), verdicts, offers)

    def groups(self) -> dict[str, list[DecidedGroup]]:
        """Return each audit column's groups, with their approval rates and ratios."""
        return {column.feature.name: column.groups() for column in self._columns}

    def warnings(self, threshold: float, when: str) -> list[WarningMessage]:
        """Warn of low approval ratios and high rates, and then of what makes them unreliable."""
        columns = self.groups()
        warnings = list(low_ratio_warnings(columns, threshold, when))
        for name, groups in columns.items():
            rates = {group.group: group.offered_rate for group in groups if group.offered_rate}
            warnings += high_rate_warnings(name, rates, threshold, when)
        return warnings + [warning for column in self._columns for warning in column.caveats()]


class _AuditColumnCounts:
    """One audit column's sums by group: decisions, approvals, referrals, offers, rates, rates²."""

    def __init__(self, feature: Feature, report: Report) -> None:
        self.feature, self._decimal = feature, report.reading.decimal
        self._known = [*feature.levels, *(g.label for g in report.groups.get(feature.name, []))]
        self._pending = Counter[tuple[str | None, str]]()
        self._offers = defaultdict[str | None, list[float]](lambda: [0, 0, 0])
        self._texts = Counter[str | None]()
        self._settled: tuple[Grouping, Floats] | None = None

    def add(self, values: Sequence[Any], verdicts: Sequence[str], offers: dict[int, float]) -> None:
        # The type is in the key because a dict takes True and 1 for the same value.
        sent = Counter(zip(map(type, values), values, verdicts, strict=True))
        texts = {}
        for (kind, value, verdict), count in sent.items():
            is_number = kind is str and self.feature.bands
            texts[kind, value] = text = (
                canonical_number_text(value, self._decimal) if is_number else optional_text(value)
            )
            self._pending[text, verdict] += count
            self._texts[text] += count
        for row, rate in offers.items():
            sums = self._offers[texts[type(values[row]), values[row]]]
            sums[:] = sums[0] + 1, sums[1] + rate, sums[2] + rate * rate
        if len(self._texts) > MAX_TEXTS:
            self._tally()

    def groups(self) -> list[DecidedGroup]:
        grouping, counts = self._tally()
        rates = counts[:, 1] / counts[:, 0].clip(1)
        ratios = approval_ratios(rates, counts[:, 0], counts[:, 0], grouping.reference())
        declared = None if self.feature.reference is None else grouping.reference()
        offered = offered_rates(counts[:, 3:], declared)
        return [
            DecidedGroup(
                group=label,
                decisions=decisions,
                approved=approved,
                referred=referred,
                approval_rate=approved / decisions,
                ratio=ratio.value,
                ratio_interval=ratio.interval,
                is_reference=ratio.is_reference,
                offered_rate=offered_rate,
            )
            for label, (decisions, approved, referred), ratio, offered_rate in zip(
                grouping.labels, counts[:, :3].tolist(), ratios, offered, strict=True
            )
            if decisions
        ]

    def caveats(self) -> Iterator[WarningMessage]:
        """Warn of missing values, pooled groups, and a reference group that gives no ratios."""
        (grouping, counts), name = self._tally(), self.feature.name
        if not (groups := self.groups()):
            return
        sizes = defaultdict(int, {group.group: group.decisions for group in groups})
        total, reference = sum(sizes.values()), grouping.reference()
        if self.feature.reference is not None and (reference is None or not counts[reference, 0]):
            yield missing_reference_warning(self.feature)
        if sizes[EMPTY] >= total / 2:
            message = (
                f"{name} is not supplied for {sizes[EMPTY]:,} of {total:,} applicants, so its "
                "ratios may hide a difference. Send it with each application."
            )
            yield WarningMessage(code="group_not_supplied", feature=name, message=message)
        if sizes[OTHER]:
            cause = "is no number, which bands need" if len(grouping.edges) else "is a rarer value"
            message = (
                f"For {sizes[OTHER]:,} of {total:,} applicants {name} {cause}. They are pooled as "
                f"“{OTHER}”, which may hide a difference."
            )
            yield WarningMessage(code="groups_pooled", feature=name, message=message)
        if groups[0].ratio is None:
            label = next(group.group for group in groups if group.is_reference)
            message = (
                f"Nobody in the reference group “{label}” is approved, so {name} has no ratios."
            )
            yield WarningMessage(code="reference_not_approved", feature=name, message=message)

    def _tally(self) -> tuple[Grouping, Floats]:
        """Add the pending decisions to the counts. The first call fixes the groups for good."""
        if self._settled is None:
            grouping = Grouping(self.feature, self._texts, self._decimal, self._known)
            self._settled = grouping, np.zeros((len(grouping.labels), 6))
        grouping, counts = self._settled
        group_of = {text: grouping.group_index(text) for text in self._texts}
        by_group = Counter[tuple[int, str]]()
        for (text, verdict), count in self._pending.items():
            by_group[group_of[text], verdict] += count
        for (group, verdict), count in by_group.items():
            counts[group, :3] += np.multiply(count, _COUNTED_AS[verdict])
        for text, sums in self._offers.items():
            counts[group_of[text], 3:] += sums
        self._offers.clear()
        self._pending.clear()
        self._texts.clear()
        return self._settled
