"""Timed models: the mapping of statuses and dates, the curves, and the horizon of `pd`."""

import pytest

from tests.console.driver import expect
from tests.harness import as_csv, ok
from tests.timed_books import AS_OF, TIMED_SPEC, Shape, timed_rows

WHOLE_LIFE = "PD is the probability of default over the loan's whole life."
APPLICANT = {"bureau": 640, "debt": 0.5, "housing": "rent", "term": 48}


def spec_of(server, name, version):
    return ok(server.get(f"/v1/models/{name}/versions/{version}"))["spec"]


@pytest.fixture(scope="module")
def timed(server):
    """The champion's `pd` is for life, and version 2's for twelve months."""
    rows = timed_rows(2000, Shape(history=40))
    for window in (None, 12):
        server.train("timed", rows, **TIMED_SPEC, window_months=window)
    return "timed"


def test_the_form_proposes_a_mapping_and_asks_about_an_unknown_status(console, server, name):
    rows = timed_rows(600)
    rows[0]["status"] = "sold"
    console.sign_in("train")
    console.upload("File of past loans", f"{name}.csv", as_csv(rows))
    proposed = {
        "Outcome": "status",
        "Count defaulted as": "bad",
        "Count repaid as": "good",
        "Count open as": "running",
        "Count sold as": "",
        "Application date": "granted",
        "End date": "ended",
        "Term": "term",
    }
    for label, value in proposed.items():
        expect(console.field(label)).to_have_value(value)
    console.sees("PD will be the probability of default over the loan's whole life.")
    console.button("Train").click()
    expect(console.field("Count sold as")).to_be_focused()

    console.field("Window of PD").fill("12")
    console.field("Term").select_option(label="One for all loans")
    console.field("Months of every loan").fill("48")
    console.field("Outcomes taken on").fill(AS_OF)
    console.leave_and_return()
    console.sees("PD will be the probability of default within 12 months.")
    console.sees("Before training, say how to count “sold”.")
    console.field("Count sold as").select_option("excluded")
    console.button("Train").click()
    console.sees(f"Version 1 of {name} is ready.")
    expected = TIMED_SPEC | {"good": ["repaid"], "running": ["open"], "exclude": ["sold"]}
    no_money = dict.fromkeys(("amount", "rate", "loss", "lgd"))
    expected |= {"window_months": 12, "loan": {"term": 48} | no_money}
    spec = spec_of(server, name, 1)
    assert {field: spec[field] for field in expected} == expected


def test_a_book_that_is_too_young_gets_its_remedy_in_the_forms_words(console, name):
    rows = timed_rows(1200, Shape(terms=(60,), history=16, hazard=0.02))
    console.sign_in("train")
    console.upload("File of past loans", f"{name}.csv", as_csv(rows))
    console.button("Train").click()
    expect(console.page.get_by_role("alert")).to_contain_text("set “Window of PD” to 12")
    console.field("Window of PD").fill("12")
    console.button("Train").click()
    console.follow("Open the report")
    console.sees("PD is the probability of default within 12 months.")
    console.sees("too young for a lifetime figure")
    console.settle()


def test_a_new_file_keeps_the_timed_spec_but_not_its_day(console, server, name):
    settings = {"good": ["repaid"], "running": ["open"], "default_lag_months": 1, "seed": 7}
    settings |= {"window_months": 18, "features": {"term": {"monotonic": "increasing"}}}
    first = server.train(name, timed_rows(600), **TIMED_SPEC | settings)["spec"]
    console.sign_in(f"models/{name}")
    console.follow("Train on a new file")
    console.upload("File of past loans", "later.csv", as_csv(timed_rows(600, seed=1)))
    console.button("Train").click()
    console.sees(f"Version 2 of {name} is ready.")
    assert spec_of(server, name, 2) == first | {"as_of": None}


def test_the_report_measures_by_age_and_marks_what_is_extrapolated(console, server, timed):
    grades = [{"name": "A", "below": 0.1}, {"name": "B", "below": 1}]
    report = ok(server.get(f"/v1/models/{timed}/versions/1/report"))
    figures = report["time_to_default"]
    year, long_term = figures["horizons"][0], figures["by_term"][-1]
    console.sign_in(f"models/{timed}/report")
    console.sees(WHOLE_LIFE)
    console.sees(f"Defaulted so far\n{report['defaults']:,}")
    console.sees(f"Still running\n{figures['running']:,}")
    expect(console.row("Measures by age", "12 months")).to_contain_text(
        f"{year['auc']:.3f}{year['brier']:.3f}{year['predicted']:.1%}{year['observed']:.1%}"
    )
    console.table("Curves by term").get_by_role("button", name="48 months").click()
    chart = console.page.get_by_role("img", name="Curves by term: 48 months")
    dashed = chart.locator(".guide.tone-blue polyline").get_attribute("points").split()
    assert len(dashed) == len(long_term["predicted"]) - long_term["extrapolated_from"] + 2
    expect(chart.locator(".cloud circle")).to_have_count(len(long_term["observed"]))
    console.sees(f"Extrapolated from month {long_term['extrapolated_from']}")
    expect(console.table("Curves by risk")).to_be_visible()
    expect(console.table("Curves by vintage")).to_be_visible()

    ok(server.put(f"/v1/models/{timed}/policy", json={"grades": grades}))
    console.leave_and_return()
    expect(console.table("Curves by grade").get_by_role("button")).to_have_text(["A", "B"])


def test_every_page_with_a_pd_says_what_it_is_a_probability_of(console, server, timed, model):
    decision = ok(server.post(f"/v1/models/{timed}/score?version=2", json={"applicant": APPLICANT}))
    server.batch(timed, [{"applicant": APPLICANT}])
    console.sign_in(f"decisions/{decision['decision_id']}")
    console.sees(f"{decision['pd']:.2%}\nwithin 12 months")
    console.sees(f"Default over the loan's life\n{decision['pd_lifetime']:.2%}")
    console.open(f"decisions?model={timed}")
    expect(console.row("Decisions", "v2")).to_contain_text("within 12 months")
    expect(console.row("Decisions", "v1").first).to_contain_text("whole life")
    for tab in ("policy", "strategy"):
        console.open(f"models/{timed}/{tab}")
        console.sees(WHOLE_LIFE)
    console.button("Simulate").click()
    console.sees("Defaults are expected over the loan's whole life")
    console.open(f"models/{model}/report")
    console.sees("PD is the probability of default as the outcome column defines it.")
    console.open(f"models/{timed}")
    expect(console.row("Versions", "Version 2")).to_contain_text("within 12 months")
    console.button("Promote").click()
    expect(console.page.get_by_role("dialog").locator(".notice.warn")).to_contain_text(
        "within 12 months. The champion's is that of default over the loan's whole life."
    )


def test_a_key_that_only_scores_sees_the_horizon_and_the_curve(console, server, timed):
    key = server.key("score")["Authorization"].removeprefix("Bearer ")
    console.sign_in(f"models/{timed}/try", key)
    console.field("term").fill("48")
    console.button("Decide").click()
    console.sees("over the loan's whole life")
    console.sees("Default within 12 months")
    curve = console.page.get_by_role("img", name="Probability of default by month")
    assert len(curve.locator("polyline").get_attribute("points").split()) > 48
