"""The champion beside its shadow and its challenger, on the same applicants."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, Field

from lendkern.services.monitoring.overview import share
from lendkern.services.monitoring.performance import Figures, figures
from lendkern.services.monitoring.shadow_scores import Contest, catch_up
from lendkern.services.period import Period
from lendkern.services.registry.cache import find_version
from lendkern.services.scoring.applications import Verdict
from lendkern.services.service import Service
from lendkern.store import registry, shadow_scores
from lendkern.store.database import Connection, Row
from lendkern.store.monitoring import Traffic

CATCH_UP_SECONDS = 1.0
SIDES = ("champion", "rival")
VERDICTS = get_args(Verdict)


class ComparisonQuery(Period):
    limit: int = Field(50, ge=0, le=10_000, description="How many `swaps` to list.")


class Tally(BaseModel):
    decisions: int
    outcomes: int
    defaults: int
    default_rate: float | None = Field(description="Among those with an outcome.")


class VerdictPair(Tally):
    champion: Verdict
    rival: Verdict


class Contender(BaseModel):
    version: int
    approval_rate: float | None = Field(description="Over all compared applicants.")
    approved: Tally = Field(description="The applicants whom it approved, or would have.")
    served: Tally = Field(description="The decisions that it gave itself.")
    performance: Figures = Field(description="Over all compared applicants with an outcome.")


class Swap(BaseModel):
    decision_id: str
    served_by: Literal["champion", "rival"]
    champion_decision: Verdict
    champion_pd: float
    rival_decision: Verdict
    rival_pd: float
    bad: bool | None


class Rivalry(BaseModel):
    alias: Literal["challenger", "shadow"]
    share: float | None
    compared: int = Field(description="Applicants whom both versions have scored.")
    pending: int = Field(description="Decisions that the other version has yet to score.")
    unreadable: int = Field(description="Decisions whose inputs the other version cannot use.")
    agreement: float | None = Field(description="The share with the same verdict from both.")
    champion: Contender
    rival: Contender
    pairs: list[VerdictPair] = Field(description="All nine pairs of verdicts.")
    swaps: list[Swap] = Field(description="Approved by one, declined by the other; newest first.")


class Comparison(BaseModel):
    model: str
    rivals: list[Rivalry] = Field(description="Empty without a challenger or a shadow.")


def compare(service: Service, name: str, query: ComparisonQuery) -> Comparison:
    with service.database.read() as tx:
        find_version(tx, name, None)
        aliases = sorted(registry.aliases_of(tx, name).items())
        contests = [Contest.of(tx, row) for alias, row in aliases if alias != "champion"]
    for contest in contests:
        catch_up(service, contest, CATCH_UP_SECONDS)
    with service.database.read() as tx:
        return Comparison(model=name, rivals=[_rivalry(tx, c, query) for c in contests])


def _rivalry(tx: Connection, contest: Contest, query: ComparisonQuery) -> Rivalry:
    counts: list[Row] = []
    swaps: list[Swap] = []
    judged, pending = [], 0
    for side, other, (deciders, others) in zip(SIDES, SIDES[::-1], contest.sides, strict=True):
        traffic = Traffic(contest.alias["model"], deciders, query.since, query.until)
        pending += shadow_scores.count_wanted(tx, traffic, others, contest.alias["cursor"])
        for row in shadow_scores.tally(tx, traffic, others):
            counts.append(row | {"served_by": side, side: row["given"], other: row["other"]})
        for row in shadow_scores.swaps(tx, traffic, others, query.limit):
            row |= {f"{side}_decision": row["given"], f"{side}_pd": row["given_pd"]}
            row |= {f"{other}_decision": row["other"], f"{other}_pd": row["other_pd"]}
            swaps.append(Swap.model_validate(row | {"served_by": side}))
        judged.append(shadow_scores.judged(tx, traffic, others))
    *pds, bad = np.hstack([judged[0], judged[1][[1, 0, 2]]])
    paired = [row for row in counts if row["other"] is not None]
    compared = _tally(paired).decisions

    def contender(side: str, version: int) -> Contender:
        approved = _tally(paired, **{side: "approve"})
        return Contender(
            version=version,
            approval_rate=share(approved.decisions, compared),
            approved=approved,
            served=_tally(counts, served_by=side),
            performance=figures(bad > 0, pds[SIDES.index(side)]),
        )

    pairs = [
        VerdictPair(
            champion=ours, rival=theirs, **dict(_tally(paired, champion=ours, rival=theirs))
        )
        for ours in VERDICTS
        for theirs in VERDICTS
    ]
    return Rivalry(
        alias=contest.alias["alias"],
        share=contest.alias["share"],
        compared=compared,
        pending=pending,
        unreadable=_tally(counts).decisions - compared,
        agreement=share(sum(p.decisions for p in pairs if p.champion == p.rival), compared),
        champion=contender("champion", contest.champion[0]),
        rival=contender("rival", contest.rival[0]),
        pairs=pairs,
        swaps=sorted(swaps, key=lambda swap: swap.decision_id, reverse=True)[: query.limit],
    )


def _tally(counts: Iterable[Row], **wanted: str) -> Tally:
    rows = [row for row in counts if wanted.items() <= row.items()]
    sums = {key: sum(row[key] for row in rows) for key in ("decisions", "outcomes", "defaults")}
    return Tally(**sums, default_rate=share(sums["defaults"], sums["outcomes"]))
