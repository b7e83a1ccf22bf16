"""Verdicts counted by group, a chunk of applicants at a time and in bounded memory."""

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
from lendkern.model.report import Report

MAX_TEXTS = 10_000  # once a column has shown so many values, its groups are settled
_COUNTED_AS = {"approve": (1, 1, 0), "refer": (1, 0, 1), "decline": (1, 0, 0)}


class GroupCounts:
    def __init__(self, features: Iterable[Feature], report: Report) -> None:
        self._columns = [
            _AuditColumnCounts(with_trained_bands(feature, report), report) for feature in features
        ]

    def add(self, sent: Sent, verdicts: Sequence[str]) -> None:
        for column in self._columns:
            column.add(sent(column.feature.name), verdicts)

    def groups(self) -> dict[str, list[DecidedGroup]]:
        return {column.feature.name: column.groups() for column in self._columns}

    def warnings(self, threshold: float, when: str) -> list[WarningMessage]:
        """Low ratios, and then why a column's ratios may tell nothing."""
        doubts = (notice for column in self._columns for notice in column.doubts())
        return [*low_ratio_warnings(self.groups(), threshold, when), *doubts]


class _AuditColumnCounts:
    """Counts are of all decisions, of approvals and of referrals."""

    def __init__(self, feature: Feature, report: Report) -> None:
        self.feature, self._decimal = feature, report.reading.decimal
        self._known = [*feature.levels, *(g.label for g in report.groups.get(feature.name, []))]
        self._pending = Counter[tuple[str | None, str]]()
        self._texts = Counter[str | None]()
        self._settled: tuple[Grouping, Floats] | None = None

    def add(self, values: Sequence[Any], verdicts: Sequence[str]) -> None:
        # True and 1 are one key of a dict, and two spellings here.
        sent = Counter(zip(map(type, values), values, verdicts, strict=True))
        for (kind, value, verdict), count in sent.items():
            is_number = kind is str and self.feature.bands
            text = (
                canonical_number_text(value, self._decimal) if is_number else optional_text(value)
            )
            self._pending[text, verdict] += count
            self._texts[text] += count
        if len(self._texts) > MAX_TEXTS:
            self._table()

    def groups(self) -> list[DecidedGroup]:
        grouping, counts = self._table()
        rates = counts[:, 1] / counts[:, 0].clip(1)
        found = approval_ratios(rates, counts[:, 0], counts[:, 0], grouping.reference())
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
            for label, (every, approved, referred), ratio in zip(
                grouping.labels, counts.tolist(), found, strict=True
            )
            if every
        ]

    def doubts(self) -> Iterator[WarningMessage]:
        (grouping, counts), name = self._table(), self.feature.name
        if not (groups := self.groups()):
            return
        sizes = defaultdict(int, {group.group: group.decisions for group in groups})
        total, place = sum(sizes.values()), grouping.reference()
        if self.feature.reference is not None and (place is None or not counts[place, 0]):
            yield missing_reference_warning(self.feature)
        if sizes[EMPTY] >= total / 2:
            message = (
                f"{name} is not supplied for {sizes[EMPTY]:,} of {total:,} applicants, so its "
                "ratios may hide a difference. Send it with each application."
            )
            yield WarningMessage(code="group_not_supplied", feature=name, message=message)
        if sizes[OTHER]:
            what = "is no number, which bands need" if len(grouping.edges) else "is a rarer value"
            message = (
                f"For {sizes[OTHER]:,} of {total:,} applicants {name} {what}. They are pooled as "
                f"“{OTHER}”, which may hide a difference."
            )
            yield WarningMessage(code="groups_pooled", feature=name, message=message)
        if groups[0].ratio is None:
            base = next(group.group for group in groups if group.is_reference)
            message = (
                f"Nobody in the reference group “{base}” is approved, so {name} has no ratios."
            )
            yield WarningMessage(code="reference_not_approved", feature=name, message=message)

    def _table(self) -> tuple[Grouping, Floats]:
        """Settles the groups, on the values seen so far."""
        if self._settled is None:
            grouping = Grouping(self.feature, self._texts, self._decimal, self._known)
            self._settled = grouping, np.zeros((len(grouping.labels), 3))
        grouping, counts = self._settled
        places, placed = {t: grouping.place(t) for t in self._texts}, Counter[tuple[int, str]]()
        for (text, verdict), count in self._pending.items():
            placed[places[text], verdict] += count
        for (place, verdict), count in placed.items():
            counts[place] += np.multiply(count, _COUNTED_AS[verdict])
        self._pending.clear()
        self._texts.clear()
        return self._settled
