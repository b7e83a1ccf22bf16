"""Realised against expected loss, on the loans that were granted since go-live."""

import numpy as np
from pydantic import BaseModel

from lendkern.db.monitoring import ScoredOutcomes
from lendkern.economics.backtest import Backtest
from lendkern.economics.cash_flows import LoanCurves
from lendkern.model.money_report import MoneyFigures
from lendkern.services.monitoring.aged_loans import AgedLoans
from lendkern.survival.vintage_rates import MAX_VINTAGES, vintage_periods


class LiveLosses(BaseModel):
    """Reported loans at the amount that they asked for and the rate that they were offered."""

    total: MoneyFigures
    by_vintage: list[MoneyFigures]
    by_grade: list[MoneyFigures]


def live_losses(
    curves: LoanCurves | None, judged: ScoredOutcomes, aged: AgedLoans | None, grades: list[str]
) -> LiveLosses | None:
    """Hold each loan's loss against that expected by its age; None without any such loan."""
    if curves is None or aged is None or judged.money is None:
        return None
    rows = aged.observed & ~np.isnan(judged.money.amount)
    if not (rows := rows & (aged.times.term <= curves.losses.terms[-1])).any():
        return None
    loans = aged.pd[rows], aged.bad[rows], aged.times.take(rows), judged.money.take(rows)
    backtest = Backtest(curves, *loans, weight=np.ones(rows.sum()))
    periods, labels = vintage_periods(judged.days(rows)[0], MAX_VINTAGES)
    return LiveLosses(
        total=backtest.total(),
        by_vintage=backtest.by({label: periods == n for n, label in enumerate(labels)}),
        by_grade=backtest.by({name: judged.grade[rows] == n for n, name in enumerate(grades, 1)}),
    )
