"""A made-up loan book, and made-up later applicants. No real person is in it."""

from datetime import date, timedelta

import numpy as np

from lendkern.json_types import JsonObject

LOANS = 2_000
NO_BUREAU_FILE = -999

DEMO_SPEC: JsonObject = {
    "target": "status",
    "bad": "default",
    "id": "customer_id",
    "date": "applied_on",
    "features": {
        "income": {"min": 0, "monotonic": "decreasing"},
        "bureau_score": {"special": [NO_BUREAU_FILE]},
        "sex": {"kind": "audit"},
        "burden": {"monotonic": "increasing"},
    },
    "derived": {"burden": "amount / income"},
}
DEMO_POLICY: JsonObject = {
    "inputs": {"channel": "categorical", "fraud_flag": "flag"},
    "rules": [
        {
            "code": "fraud",
            "when": "fraud_flag",
            "action": "decline",
            "text": "The application could not be verified",
        },
        {
            "code": "large_loan",
            "when": "amount > 30000",
            "action": "refer",
            "text": "A loan of this size is reviewed by a person",
        },
    ],
    "segments": [
        {
            "name": "brokers",
            "when": 'channel == "broker"',
            "approve_below": 0.15,
            "decline_from": 0.3,
        }
    ],
    "grades": [
        {"name": "A", "below": 0.05, "terms": {"rate": 6.9}},
        {"name": "B", "below": 0.12, "terms": {"rate": 9.9}},
        {"name": "C", "below": 0.25, "terms": {"rate": 14.9}},
        {"name": "D", "below": 1},
    ],
    "changeable": {"amount": {"min": 1000, "max": 50000, "step": 100}},
}
DEMO_APPLICATION: JsonObject = {
    "application_id": "A-1001",
    "applicant": {
        "income": 21000,
        "amount": 14000,
        "bureau_score": 590,
        "years_employed": None,
        "housing": "rent",
        "purpose": "car",
        "past_arrears": False,
    },
}

_PURPOSES = {"car": 0.0, "home": -0.3, "education": 0.1, "business": 0.6, "debts": 0.5}
_HOUSING = {"own": -0.4, "mortgage": -0.1, "rent": 0.4}
_CIRCLES = 250  # households and guarantors, who share a hidden risk
_CIRCLE_RISK = np.random.default_rng(1).normal(0, 1.2, _CIRCLES)


def demo_loans() -> tuple[list[JsonObject], list[JsonObject]]:
    """Make up the loan book's rows, and the links between customers of one circle."""
    rng = np.random.default_rng(0)
    rows, links = [], []
    for number in range(LOANS):
        applicant, bad = _draw_applicant(rng, number % _CIRCLES)
        applied_on = date(2023, 1, 1) + timedelta(days=number * 730 // LOANS)
        labels = {"customer_id": _customer_id(number), "applied_on": applied_on.isoformat()}
        rows.append(labels | applicant | {"status": "default" if bad else "repaid"})
        earlier = range(number % _CIRCLES, number, _CIRCLES)
        links += [
            {"a": _customer_id(number), "b": _customer_id(n)} for n in earlier if rng.random() < 0.6
        ]
    return rows, links


def later_applications(
    count: int, seed: int, income_factor: float = 1.0, risk_shift: float = 0.0
) -> list[tuple[JsonObject, bool]]:
    """Make up score requests, each with its true outcome.

    `income_factor` inflates the stated income. With `risk_shift` near 1, car loans and
    mortgages turn risky, which the first book cannot know.
    """
    rng = np.random.default_rng([2, seed])
    applications = []
    for number in range(count):
        circle = int(rng.integers(_CIRCLES))
        applicant, bad = _draw_applicant(rng, circle, risk_shift)
        if applicant["income"] is not None:
            applicant["income"] = round(applicant["income"] * income_factor)
        applicant |= {"channel": "broker" if number % 5 == 0 else "direct"}
        applicant |= {"fraud_flag": (seed + 7 * number) % 61 == 0}
        circle_members = range(circle, LOANS, _CIRCLES)
        request = {
            "application_id": f"A-{seed}-{number:05}",
            "customer_id": f"N-{seed}-{number:05}",
            "applicant": applicant,
            "links": [{"to": _customer_id(n)} for n in circle_members if rng.random() < 0.3],
        }
        applications.append((request, bad))
    return applications


def _customer_id(number: int) -> str:
    return f"C-{number:05}"


def _draw_applicant(
    rng: np.random.Generator, circle: int, risk_shift: float = 0.0
) -> tuple[JsonObject, bool]:
    income = round(float(rng.lognormal(10.6, 0.45)), -2)
    amount = round(float(rng.lognormal(9.0, 0.6)), -2)
    bureau, has_file = int(rng.normal(680, 60)), rng.random() > 0.07
    years, says_years = int(rng.exponential(6)), rng.random() > 0.1
    housing, purpose = str(rng.choice(list(_HOUSING))), str(rng.choice(list(_PURPOSES)))
    arrears = bool(rng.random() < 0.12)
    risk = (
        -2.5
        + 1.1 * np.log(amount / income / 0.2)
        + ((680 - bureau) / 70 if has_file else 0.6)
        + (0.5 - 0.35 * np.log1p(years) if says_years else 0.8)
        + _HOUSING[housing]
        + _PURPOSES[purpose]
        + 1.0 * arrears
        + _CIRCLE_RISK[circle]
        + risk_shift * (2.5 * (purpose == "car") + 2.0 * (housing == "mortgage") - 1.0)
    )
    applicant = {
        "income": int(income) if rng.random() > 0.02 else None,
        "amount": int(amount),
        "bureau_score": bureau if has_file else NO_BUREAU_FILE,
        "years_employed": years if says_years else None,
        "housing": housing,
        "purpose": purpose,
        "past_arrears": arrears,
        "sex": str(rng.choice(["female", "male"])),
    }
    return applicant, bool(rng.random() < 1 / (1 + np.exp(-risk)))
