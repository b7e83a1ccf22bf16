"""The champion beside its shadow and its challenger, on the same applicants.

Either is a candidate, which replies call `rival`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, Field

from lendkern.arrays import Floats
from lendkern.db import registry, shadow_scores
from lendkern.db.database import Connection
from lendkern.db.monitoring import Traffic
from lendkern.db.registry import AliasRow
from lendkern.db.shadow_scores import PairCounts, SwappedDecision
from lendkern.decisioning.policy import Verdict
from lendkern.errors import UnavailableError
from lendkern.metrics.summary import OutcomeFigures, outcome_figures
from lendkern.services.catalog.lookup import find_version
from lendkern.services.common.period import Period
from lendkern.services.monitoring.overview import share
from lendkern.services.monitoring.shadow_scores import ComparedVersions, catch_up
from lendkern.services.registry.version_store import VersionStore

CATCH_UP_SECONDS = 1.0
VERDICTS = get_args(Verdict)


class ComparisonQuery(Period):
    limit: int = Field(50, ge=0, le=10_000, description="How many `swaps` to list.")


class DecisionCounts(BaseModel):
    decisions: int
    outcomes: int
    defaults: int
    default_rate: float | None = Field(description="Among those with an outcome.")


class VerdictPair(DecisionCounts):
    champion: Verdict
    rival: Verdict


class VersionFigures(BaseModel):
    version: int
    approval_rate: float | None = Field(description="Over all compared applicants.")
    approved: DecisionCounts = Field(description="The applicants whom it approved, or would have.")
    served: DecisionCounts = Field(description="The decisions that it gave itself.")
    performance: OutcomeFigures = Field(description="Over all compared applicants with an outcome.")


class Swap(BaseModel):
    decision_id: str
    served_by: Literal["champion", "rival"]
    champion_decision: Verdict
    champion_pd: float
    rival_decision: Verdict
    rival_pd: float
    bad: bool | None


class CandidateComparison(BaseModel):
    alias: Literal["challenger", "shadow"]
    share: float | None
    compared: int = Field(description="Applicants whom both versions have scored.")
    pending: int = Field(description="Decisions that the other version has yet to score.")
    unreadable: int = Field(description="Decisions whose inputs the other version cannot use.")
    agreement: float | None = Field(description="The share with the same verdict from both.")
    champion: VersionFigures
    rival: VersionFigures
    pairs: list[VerdictPair] = Field(description="All nine pairs of verdicts.")
    swaps: list[Swap] = Field(description="Approved by one, declined by the other; newest first.")


class Comparison(BaseModel):
    model: str
    rivals: list[CandidateComparison] = Field(description="Empty without a challenger or a shadow.")


def compare(versions: VersionStore, name: str, query: ComparisonQuery) -> Comparison:
    """Compare the champion with each candidate, after adding some missing shadow scores."""
    with versions.database.read() as tx:
        find_version(tx, name, None)
        aliases = sorted(registry.aliases_of(tx, name).items())
        comparisons = [
            ComparedVersions.of(tx, row) for alias, row in aliases if alias != "champion"
        ]
    for compared in comparisons:
        with suppress(UnavailableError):  # what it cannot score is counted as pending
            catch_up(versions, compared, CATCH_UP_SECONDS)
    with versions.database.read(slow=True) as tx:
        return Comparison(
            model=name, rivals=[_compare_candidate(tx, c, query) for c in comparisons]
        )


@dataclass(frozen=True)
class _ServedDecisions:
    """The decisions that one side gave, with what the other made of them."""

    counts: list[PairCounts]
    opposed: list[SwappedDecision]
    judged: Floats  # rows for its own pd, the other's pd and bad
    pending: int

    @classmethod
    def of(
        cls,
        tx: Connection,
        alias: AliasRow,
        deciding_versions: list[int],
        other_versions: list[int],
        query: ComparisonQuery,
    ) -> Self:
        traffic = Traffic(alias.model, deciding_versions, query.since, query.until)
        return cls(
            shadow_scores.count_pairs(tx, traffic, other_versions),
            shadow_scores.swaps(tx, traffic, other_versions, query.limit),
            shadow_scores.paired_pds(tx, traffic, other_versions),
            shadow_scores.count_unscored(tx, traffic, other_versions, alias.cursor),
        )


def _compare_candidate(
    tx: Connection, versions: ComparedVersions, query: ComparisonQuery
) -> CandidateComparison:
    champion, candidate = (
        _ServedDecisions.of(tx, versions.alias, *side, query) for side in versions.sides
    )
    # From here on `given` is the champion's verdict, and `other` the candidate's.
    paired = [row for row in champion.counts if row.other]
    paired += [replace(r, given=r.other, other=r.given) for r in candidate.counts if r.other]
    champion_pd, candidate_pd, bad = np.hstack([champion.judged, candidate.judged[[1, 0, 2]]])
    compared = _sum_counts(paired).decisions

    def contender(
        version: int, side: _ServedDecisions, approved: DecisionCounts, pd: Floats
    ) -> VersionFigures:
        return VersionFigures(
            version=version,
            approval_rate=share(approved.decisions, compared),
            approved=approved,
            served=_sum_counts(side.counts),
            performance=outcome_figures(bad > 0, pd),
        )

    pairs = [
        VerdictPair(champion=ours, rival=theirs, **dict(_sum_counts(paired, ours, theirs)))
        for ours in VERDICTS
        for theirs in VERDICTS
    ]
    swaps = [_as_swap(row, "champion") for row in champion.opposed]
    swaps += [_as_swap(row, "rival") for row in candidate.opposed]
    return CandidateComparison(
        alias=versions.alias.alias,
        share=versions.alias.share,
        compared=compared,
        pending=champion.pending + candidate.pending,
        unreadable=_sum_counts(champion.counts + candidate.counts).decisions - compared,
        agreement=share(sum(p.decisions for p in pairs if p.champion == p.rival), compared),
        champion=contender(
            versions.champion[0], champion, _sum_counts(paired, given="approve"), champion_pd
        ),
        rival=contender(
            versions.candidate[0], candidate, _sum_counts(paired, other="approve"), candidate_pd
        ),
        pairs=pairs,
        swaps=sorted(swaps, key=lambda swap: swap.decision_id, reverse=True)[: query.limit],
    )


def _as_swap(row: SwappedDecision, served_by: Literal["champion", "rival"]) -> Swap:
    served, other = (row.given, row.given_pd), (row.other, row.other_pd)
    champion, candidate = (served, other) if served_by == "champion" else (other, served)
    return Swap(
        decision_id=row.decision_id,
        served_by=served_by,
        champion_decision=champion[0],
        champion_pd=champion[1],
        rival_decision=candidate[0],
        rival_pd=candidate[1],
        bad=row.bad,
    )


def _sum_counts(
    counts: list[PairCounts], given: str | None = None, other: str | None = None
) -> DecisionCounts:
    rows = [row for row in counts if given in (None, row.given) and other in (None, row.other)]
    outcomes, defaults = sum(row.outcomes for row in rows), sum(row.defaults for row in rows)
    return DecisionCounts(
        decisions=sum(row.decisions for row in rows),
        outcomes=outcomes,
        defaults=defaults,
        default_rate=share(defaults, outcomes),
    )
