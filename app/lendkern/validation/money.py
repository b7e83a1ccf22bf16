"""The report's section on money: loss and interest by vintage and grade, and profit by cut-off."""

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.economics.backtest import Backtest
from lendkern.economics.cash_flows import LoanCurves
from lendkern.economics.pricing import Pricing
from lendkern.model.money_report import LossRate, MoneyReport
from lendkern.survival.vintage_rates import vintage_periods
from lendkern.validation.time_to_default import MOST_VINTAGES, by_risk


def money_report(
    book: Book,
    curves: LoanCurves,
    loss_rate: LossRate,
    rows: Ints,
    pd: Floats,
    grades: dict[str, Bools] | None = None,
    pricing: Pricing | None = None,
) -> MoneyReport:
    """Judge the money on the `rows` of a book, which got `pd` while they were held out."""
    assert book.dates is not None
    loans = book.bad[rows], book.loan_times.take(rows), book.loan_money.take(rows)
    backtest = Backtest(curves, pd, *loans, book.weight[rows], pricing)
    periods, labels = vintage_periods(book.dates[rows], MOST_VINTAGES)
    return MoneyReport(
        **loss_rate.model_dump(include=set(LossRate.model_fields)),
        has_rates=not np.isnan(book.loan_money.rate).all(),
        total=backtest.total(),
        by_vintage=backtest.by({label: periods == n for n, label in enumerate(labels)}),
        by_grade=backtest.by(grades or by_risk(pd)),
        cutoffs=list(backtest.cutoffs()),
    )
