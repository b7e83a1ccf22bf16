"""Swap-set analysis: how a proposed policy's decisions differ from the current policy's."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel, Field

from lendkern.arrays import Bools, Floats, Ints
from lendkern.decisioning.policy import Policy, Verdict
from lendkern.decisioning.strategy import APPROVE, DECLINE, REFER, VERDICTS, PolicyResult


class VerdictCounts(BaseModel):
    approve: int
    refer: int
    decline: int


class SwapGroup(BaseModel):
    """A set of applicants, with their expected and their known defaults."""

    rows: int
    expected_defaults: float = Field(description="The sum of their `pd`.")
    outcomes: int = Field(description="How many have a known outcome.")
    defaults: int | None = Field(description="Among those; null if there are none.")
    amount: float | None = Field(description="What they ask for, if the model knows that.")
    expected_loss: float | None = Field(description="Null unless each of them has one.")
    expected_profit: float | None = Field(description="Null unless each of them has a rate.")


class VerdictChange(BaseModel):
    """How many applicants move from one decision to another."""

    current: Verdict
    proposed: Verdict
    rows: int


class RuleEffect(BaseModel):
    """How often a rule fires, and which decisions it alone changes."""

    code: str
    fired: int
    not_evaluated: int
    alone: int = Field(description="Decisions that would be milder without this rule.")
    stopped: SwapGroup = Field(description="Those of them that would be approvals.")


class SegmentCounts(VerdictCounts):
    """The decisions in one segment or grade."""

    name: str
    applicants: SwapGroup


class PolicyEffects(BaseModel):
    """Both policies on the same applicants. Rules, segments and grades are the proposal's."""

    rows: int
    current: VerdictCounts
    proposed: VerdictCounts
    current_approved: SwapGroup
    proposed_approved: SwapGroup
    swap_in: SwapGroup = Field(description="Approved by the proposal alone.")
    swap_out: SwapGroup = Field(description="Approved by the current policy alone.")
    moves: list[VerdictChange] = Field(description="Each change of decision that occurs.")
    rules: list[RuleEffect]
    segments: list[SegmentCounts]
    grades: list[SegmentCounts]


class SwapSetCounter:
    """Adds up two policies' results on the same applicants, a chunk at a time."""

    def __init__(self, proposal: Policy) -> None:
        self._policy, self._moves = proposal, np.zeros((3, 3), int)
        self._sums: dict[object, Floats] = {}
        self._counts: Counter[object] = Counter()

    def add(self, current: PolicyResult, proposed: PolicyResult, bad: Floats) -> None:
        """Count a chunk of applicants. `bad` is 1, 0, or NaN where the outcome is not known."""
        np.add.at(self._moves, (current.verdict, proposed.verdict), 1)
        was, now = current.verdict == APPROVE, proposed.verdict == APPROVE

        def sum_up(key: object, rows: Bools, result: PolicyResult = proposed) -> None:
            outcomes = bad[rows]
            sums = [
                len(outcomes),
                result.pd[rows].sum(),
                np.isfinite(outcomes).sum(),
                np.nansum(outcomes),
                *_money_sums(result, rows),
            ]
            self._sums[key] = np.add(self._sums.get(key, 0.0), sums)

        sum_up("current_approved", was, current)
        sum_up("proposed_approved", now)
        sum_up("swap_in", now & ~was)
        sum_up("swap_out", was & ~now, current)
        demands = np.vstack([proposed.demands, proposed.without_rules])
        strictest, stopping = (demands == proposed.verdict).sum(axis=0), (demands > 0).sum(axis=0)
        for index, (demand, fired) in enumerate(zip(proposed.demands, proposed.fired, strict=True)):
            alone = (demand > 0) & (demand == proposed.verdict) & (strictest == 1)
            self._counts["fired", index] += int(fired.sum())
            self._counts["not_evaluated", index] += int(np.count_nonzero(demand) - fired.sum())
            self._counts["alone", index] += int(alone.sum())
            sum_up(("rules", index), alone & (stopping == 1))
        for part, indices in (("segments", proposed.segment), ("grades", proposed.grade)):
            for index in np.unique(indices[indices >= 0]).tolist():
                sum_up((part, index), indices == index)
                self._counts.update(
                    (part, index, v) for v in proposed.verdict[indices == index].tolist()
                )

    def effects(self) -> PolicyEffects:
        """Summarise all the chunks counted so far."""
        policy, moves = self._policy, self._moves
        groups = ("current_approved", "proposed_approved", "swap_in", "swap_out")
        return PolicyEffects(
            rows=int(moves.sum()),
            current=_verdict_counts(moves.sum(axis=1)),
            proposed=_verdict_counts(moves.sum(axis=0)),
            **{name: self._swap_group(name) for name in groups},
            moves=[
                VerdictChange(
                    current=VERDICTS[was], proposed=VERDICTS[now], rows=int(moves[was, now])
                )
                for was, now in np.argwhere(moves)
                if was != now
            ],
            rules=[
                RuleEffect(
                    code=rule.code,
                    **{n: self._counts[n, index] for n in ("fired", "not_evaluated", "alone")},
                    stopped=self._swap_group(("rules", index)),
                )
                for index, rule in enumerate(policy.rules)
            ],
            segments=self._segment_counts(
                "segments", (segment.name for segment in policy.segments)
            ),
            grades=self._segment_counts("grades", (grade.name for grade in policy.grades)),
        )

    def _segment_counts(self, part: str, names: Iterable[str]) -> list[SegmentCounts]:
        return [
            SegmentCounts(
                name=name,
                applicants=self._swap_group((part, index)),
                **dict(
                    _verdict_counts(
                        [self._counts[part, index, v] for v in (APPROVE, REFER, DECLINE)]
                    )
                ),
            )
            for index, name in enumerate(names)
        ]

    def _swap_group(self, key: object) -> SwapGroup:
        sums = self._sums.get(key, np.array([0, 0, 0, 0, *[np.nan] * 3])).tolist()
        rows, expected, outcomes, defaults, *money = sums
        amount, loss, profit = (None if math.isnan(value) else value for value in money)
        return SwapGroup(
            rows=rows,
            expected_defaults=expected,
            outcomes=outcomes,
            defaults=defaults if outcomes else None,
            amount=amount,
            expected_loss=loss,
            expected_profit=profit,
        )


def _money_sums(result: PolicyResult, rows: Bools) -> list[float]:
    """Add up the amount, the expected loss and the expected profit; NaN for what is not known."""
    offers = result.offers
    quotes = offers.quotes if offers else None
    sums = [quotes.expected_loss[rows].sum(), quotes.expected_profit[rows].sum()] if quotes else []
    return [offers.amount[rows].sum() if offers else np.nan, *(sums or [np.nan] * 2)]


def _verdict_counts(by_verdict: Ints | list[int]) -> VerdictCounts:
    return VerdictCounts(**dict(zip(VERDICTS, map(int, by_verdict), strict=True)))
