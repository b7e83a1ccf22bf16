"""Hold predicted loss and interest against what loans have lost and paid so far."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import logit

from lendkern.arrays import Bools, Floats, chunks
from lendkern.data.loan_money import LoanMoney
from lendkern.data.loan_times import UNKNOWN_LIFE, LoanTimes
from lendkern.economics.cash_flows import CHUNK_LOANS, LoanCurves
from lendkern.economics.pricing import NO_COSTS, Pricing
from lendkern.economics.schedule import balance_share, payments_before_default
from lendkern.model.money_report import MoneyFigures, ProfitAtCutoff

CUTOFFS = 20


class Backtest:
    """Each loan's predicted and realised money, to be added up by group."""

    def __init__(
        self,
        curves: LoanCurves,
        pd: Floats,
        bad: Bools,
        times: LoanTimes,
        money: LoanMoney,
        weight: Floats,
        pricing: Pricing | None = None,
    ) -> None:
        losses, costs, term = curves.losses, pricing or NO_COSTS, times.term
        rate = np.nan_to_num(money.rate, nan=losses.mean_rate)
        life = np.where(times.life == UNKNOWN_LIFE, times.age // 2, times.life)
        made = np.where(bad, payments_before_default(life, term, losses.missed_payments), life)
        loss, years, loss_so_far, years_so_far, years_paid = np.empty((5, len(pd)))
        for part in chunks(len(pd), CHUNK_LOANS):
            loans, rates = (logit(pd[part]), term[part]), rate[part]
            loss[part], years[part] = curves.cash_flows(*loans).at(rates)
            so_far = curves.cash_flows(*loans, times.age[part])
            loss_so_far[part], years_so_far[part] = so_far.at(rates)
            payments = np.arange(term[part].max())
            owed = balance_share(rates[:, None], term[part, None], payments)
            years_paid[part] = np.vecdot(owed, 1.0 * (payments < made[part, None])) / 12
        usual_loss = losses.lgd * balance_share(rate * losses.exposure_follows_rate, term, made)
        is_unknown = np.isnan(money.loss)
        shares: dict[str, Any] = {
            "amount": 1,
            "predicted_loss": loss_so_far,
            "realised_loss": bad * np.where(is_unknown, usual_loss, money.loss / money.amount),
            "predicted_interest": rate / 100 * years_so_far,
            "realised_interest": rate / 100 * years_paid,
            "expected_loss": loss,
            "expected_interest": rate / 100 * years,
            "expected_profit": (rate - costs.funding_rate) / 100 * years
            - (loss + costs.cost / money.amount),
        }
        self._sums = {name: weight * money.amount * share for name, share in shares.items()}
        self._pd, self._weight, self._without_loss = pd, weight, bad & is_unknown

    def total(self) -> MoneyFigures:
        return MoneyFigures(label="All", **self._add_up(np.ones(len(self._pd), bool)))

    def by(self, groups: Mapping[str, Bools]) -> list[MoneyFigures]:
        """Add up each group that has loans."""
        filled = ((label, rows) for label, rows in groups.items() if rows.any())
        return [MoneyFigures(label=label, **self._add_up(rows)) for label, rows in filled]

    def cutoffs(self) -> Iterator[ProfitAtCutoff]:
        """Add up the safest twentieth of the loans, the safest tenth, and so on."""
        edges = np.quantile(self._pd, np.arange(1, CUTOFFS) / CUTOFFS)
        for cutoff in np.unique([*edges, 1.0]).tolist():
            if (rows := self._pd < cutoff).any():
                share = self._weight @ rows / self._weight.sum()
                sums = self._add_up(rows)
                yield ProfitAtCutoff(label=f"{share:.0%}", pd=cutoff, approval_rate=share, **sums)

    def _add_up(self, rows: Bools) -> dict[str, Any]:
        counts = {"loans": rows.sum(), "defaults_without_loss": self._without_loss[rows].sum()}
        chosen = rows.astype(float)
        return counts | {name: values @ chosen for name, values in self._sums.items()}
