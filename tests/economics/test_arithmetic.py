"""Every figure in money against closed forms, and against loans that are drawn one by one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from lendkern.economics.cash_flows import LoanCurves
from lendkern.economics.pricing import Pricing, quote
from lendkern.economics.provisions import ProvisionRules, RunningLoans, provide
from lendkern.economics.schedule import balance_share, installment
from lendkern.model.loss_model import LossModel
from lendkern.model.term_structure import TermStructure
from tests.money_books import amortise

AMOUNT, RATE, TERM, LAG, LGD, PD = 10_000.0, 14.0, 36, 4, 0.8, 0.2
DRAWS = 400_000


def curves(term=TERM, lag=LAG, prepayment=0.02):
    """Defaults thin out with age, and come until `lag` months after the last payment is due."""
    months = np.arange(term + lag)
    share = np.expm1(-(months - lag + 1).clip(1e-12) / 20) / np.expm1(-term / 20)
    one = np.array([term + lag - 1])
    structure = TermStructure(
        column=None, shifts=np.log(share)[None], lengths=one, observed=one, bands=one * 0
    )
    losses = LossModel(
        lgd=LGD,
        missed_payments=lag,
        terms=np.array([term]),
        repaid=1 - (1 - prepayment) ** np.arange(term)[None],
        mean_rate=RATE,
        lowest_rate=RATE,
        highest_rate=RATE,
        exposure_follows_rate=True,
    )
    return LoanCurves(structure, losses)


def quoted(rate=np.nan, pricing=None, pd=PD, amount=AMOUNT, term=TERM, **shape):
    loan = (np.array([value]) for value in (logit(pd), term, amount, rate))
    quotes = quote(curves(term, **shape), *loan, pricing)
    return type(quotes)(*(column.item() for column in quotes))


def provided(age=0, days=0, stage=1, balance=None, pd=PD, **rules):
    values = logit(pd), TERM, AMOUNT, RATE, age, days, stage
    loans = RunningLoans(*(np.array([v]) for v in values), balance and np.array([balance]))
    figures = provide(curves(), loans, ProvisionRules(**rules))
    return type(figures)(*(column[..., 0] for column in figures))


@pytest.fixture(scope="module")
def drawn():
    """Whether each of many like loans defaults, its life, and how many payments it makes."""
    rng, model = np.random.default_rng(0), curves()
    defaulted = expit(logit(PD) + model.structure.shifts[0])
    month = defaulted.searchsorted(rng.random(DRAWS))
    bad = month < len(defaulted)
    life = np.where(bad, month, np.minimum(rng.geometric(0.02, DRAWS), TERM))
    return bad, life, np.where(bad, life - LAG, life)


@given(st.floats(0, 300), st.integers(1, 60))
def test_the_schedule_is_that_of_paying_month_by_month(rate, term):
    payment, balances = amortise(AMOUNT, rate, term)
    loan = np.array([rate]), np.array([term])
    assert installment(AMOUNT, *loan) == pytest.approx(payment)
    shares = balance_share(*loan, np.arange(term + 1))
    np.testing.assert_allclose(AMOUNT * shares, balances, atol=1e-4)


def test_loss_and_profit_are_the_means_of_drawn_loans(drawn):
    bad, _, paid = drawn
    balances = amortise(AMOUNT, RATE, TERM)[1]
    loss, lent = (bad * LGD * balances[paid]).mean(), np.append(0, balances.cumsum())[paid].mean()
    figures = quoted(RATE, Pricing(funding_rate=3, cost=100))
    assert figures.expected_loss == pytest.approx(loss, rel=0.01)
    earned = figures.expected_profit + figures.expected_loss + 100
    assert earned == pytest.approx(lent * (RATE - 3) / 1200, rel=0.003)


def test_a_safe_loan_that_is_never_prepaid_earns_its_scheduled_interest():
    figures = quoted(RATE, pd=1e-12, prepayment=0)
    assert figures.expected_profit == pytest.approx(TERM * figures.installment - AMOUNT)
    assert quoted(RATE, pd=1e-12).expected_profit < 0.85 * figures.expected_profit


def test_a_loan_of_one_month_can_lose_its_principal():
    assert quoted(RATE, term=1, lag=1).expected_loss == pytest.approx(PD * LGD * AMOUNT)


@given(
    pd=st.floats(1e-6, 0.9),
    amount=st.floats(500, 1e7),
    term=st.sampled_from([3, 12, 60, 360, 600]),
    funding_rate=st.floats(0, 30),
    cost=st.floats(0, 300),
    margin=st.floats(0, 10),
)
def test_profit_is_0_at_break_even_and_the_price_just_earns_the_margin(
    pd, amount, term, funding_rate, cost, margin
):
    loan = {"pd": pd, "amount": amount, "term": term}
    pricing = Pricing(funding_rate=funding_rate, cost=cost, margin=margin)
    priced = quoted(pricing=pricing, **loan)
    at_break_even = quoted(priced.break_even_rate, pricing, **loan)
    assert at_break_even.expected_profit == pytest.approx(0, abs=1e-7 * amount)
    hurdle = Pricing(funding_rate=funding_rate + margin, cost=cost)
    assert quoted(priced.rate, hurdle, **loan).expected_profit >= -1e-7 * amount
    assert priced.rate == 0 or quoted(priced.rate - 0.0011, hurdle, **loan).expected_profit < 0


def test_a_price_starts_at_min_rate_and_without_a_rate_the_loss_is_at_break_even():
    assert quoted(pricing=Pricing(min_rate=5), pd=1e-4).rate == 5
    bare = quoted()
    assert np.isnan([bare.rate, bare.expected_profit, bare.installment]).all()
    assert bare.expected_loss == pytest.approx(quoted(bare.break_even_rate).expected_loss)


def test_a_loan_that_no_rate_can_carry_is_priced_above_any_max_rate():
    pricing = Pricing(cost=1000)
    assert quoted(pricing=pricing, pd=1 - 1e-12, amount=0.01).rate > pricing.max_rate


@pytest.mark.parametrize("age", [0, 7, 30])
@pytest.mark.parametrize("discount", [False, True])
def test_a_provision_is_the_mean_loss_of_drawn_loans_that_are_still_open(drawn, age, discount):
    bad, life, paid = drawn
    balances = amortise(AMOUNT, RATE, TERM)[1]
    loss = bad * LGD * balances[paid] / (1 + discount * RATE / 1200) ** (life - age)
    figures = provided(age, discount=discount)
    assert figures.balance == pytest.approx(balances[age])
    assert figures.ecl_lifetime == pytest.approx(loss[life > age].mean(), rel=0.02)
    within_year = (loss * (life <= age + 12))[life > age].mean()
    assert figures.provision == figures.ecl_12m == pytest.approx(within_year, rel=0.02)


def test_a_new_loans_undiscounted_provision_is_its_expected_loss():
    figures = provided(discount=False, basis="lifetime")
    assert figures.provision == pytest.approx(quoted(RATE).expected_loss)


def test_scenarios_multiply_the_odds_and_are_weighted():
    scenarios = [{"name": "a", "weight": 0.7}, {"name": "b", "weight": 0.3, "odds": 2}]
    alone = [provided(pd=expit(logit(PD) + np.log(odds))).provision for odds in (1, 2)]
    figures = provided(scenarios=scenarios)
    np.testing.assert_allclose(figures.by_scenario, alone)
    assert figures.provision == pytest.approx(np.dot([0.7, 0.3], alone))


@pytest.mark.parametrize(
    ("days", "own", "stage"), [(30, 1, 1), (31, 1, 2), (90, 1, 2), (91, 2, 3), (0, 2, 2), (0, 3, 3)]
)
def test_the_stage_chooses_the_loss(days, own, stage):
    figures = provided(10, days, own, 5000.0)
    assert figures.stage == stage
    assert figures.provision == [figures.ecl_12m, figures.ecl_lifetime, LGD * 5000][stage - 1]


def test_arrears_lift_a_late_loan_to_their_least_chance_and_no_other():
    arrears = [{"from_days": 31, "pd": 0.5}, {"from_days": 61, "pd": 0.8}]
    late = [provided(10, days, 1, 5000.0, pd=1e-12, arrears=arrears) for days in (30, 31, 61)]
    shares = [figures.provision / (LGD * 5000) for figures in late]
    assert shares == pytest.approx([0, 0.5, 0.8], abs=1e-9)
    mild = [{"from_days": 31, "pd": 0.01}]
    assert provided(10, 40, arrears=mild).provision == provided(10, 40).provision


def test_a_late_loan_owes_its_missed_payments_and_one_past_its_term_is_not_free():
    balances = amortise(AMOUNT, RATE, TERM)[1]
    assert provided(10, 45).balance == pytest.approx(balances[8])
    assert provided(TERM + 2, 120).balance == pytest.approx(balances[TERM - 4])
    assert 0 < (overdue := provided(TERM + 9)).provision < overdue.balance
