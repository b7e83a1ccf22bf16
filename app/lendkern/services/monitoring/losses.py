"""Realised against expected loss, on the loans that were granted since go-live."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from lendkern.data.schema import WarningMessage
from lendkern.db.monitoring import ScoredOutcomes
from lendkern.economics.backtest import Backtest
from lendkern.economics.cash_flows import LoanCurves
from lendkern.economics.loss_rate import PLAUSIBLE_LGD
from lendkern.model.money_report import MoneyFigures
from lendkern.services.monitoring.aged_loans import AgedLoans
from lendkern.survival.vintage_rates import MAX_VINTAGES, vintage_periods


class LiveLosses(BaseModel):
    """Reported loans at the amount that they asked for and the rate that they were offered."""

    total: MoneyFigures
    by_vintage: list[MoneyFigures]
    by_grade: list[MoneyFigures]
    warnings: list[WarningMessage]


def live_losses(
    curves: LoanCurves | None, judged: ScoredOutcomes, aged: AgedLoans | None, grades: list[str]
) -> LiveLosses | None:
    """Hold each loan's loss against that expected by its age; None without any such loan."""
    if curves is None or aged is None or judged.money is None:
        return None
    rows = aged.observed & ~np.isnan(judged.money.amount)
    if not (rows := rows & (aged.times.term <= curves.losses.terms[-1])).any():
        return None
    money = judged.money.take(rows)
    has_wrong_sign = (money.loss < 0) & (np.nansum(money.loss) < 0)
    is_implausible = has_wrong_sign | (np.abs(money.loss) > PLAUSIBLE_LGD[1] * money.amount)
    money = replace(money, loss=np.where(is_implausible, np.nan, money.loss))
    message = (
        f"{is_implausible.sum():,} reported losses are negative, or far above their loan's amount, "
        "so they count as not known. Report the money lost, as a positive number."
    )
    warning = WarningMessage(code="implausible_loss", message=message)
    loans = aged.pd[rows], aged.bad[rows], aged.times.take(rows), money
    backtest = Backtest(curves, *loans, weight=np.ones(rows.sum()))
    periods, labels = vintage_periods(judged.days(rows)[0], MAX_VINTAGES)
    return LiveLosses(
        total=backtest.total(),
        by_vintage=backtest.by({label: periods == n for n, label in enumerate(labels)}),
        by_grade=backtest.by({name: judged.grade[rows] == n for n, name in enumerate(grades, 1)}),
        warnings=[warning] if is_implausible.any() else [],
    )
