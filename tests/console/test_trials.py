"""Trying an applicant: typed numbers, stale results, and points that add up."""

from decimal import Decimal

import pytest

from tests.console.driver import expect
from tests.harness import RISKY, loans, ok
from tests.lending import applications, set_alias, train
from tests.traffic import give

READ = {
    "14.000,50": "14000.5",
    "14,000.50": "14000.5",
    "14 000": "14000",
    "1.400.000": "1400000",
    "0,35": "0.35",
    "0,350": "0.35",
    "−5": "-5",
}
REFUSED = {
    "14k": "“14k” is not a number",
    "14.000": "Write 14000 or 14",
    "14,000": "Write 14000 or 14",
    "1,4,0": "is not a number",
    "14.00,50": "is not a number",
    "1e999": "is not a number",
}


def trials(server, model):
    return ok(server.get("/v1/decisions", params={"model": model, "trial": True}))["decisions"]


@pytest.mark.parametrize("locale", ["en-US", "de-DE"])
def test_a_number_is_shown_as_it_was_read_or_refused(person, server, model, locale):
    console = person(locale=locale)
    console.sign_in(f"models/{model}/try")
    income, remark = console.field("income"), console.beside("income").locator(".remark")
    for typed, fault in REFUSED.items():
        income.fill(typed)
        expect(remark).to_contain_text(fault)
        console.button("Decide").click()
        expect(income).to_be_focused()
    for typed, number in READ.items():
        income.fill(typed)
        expect(remark).to_have_text(f"Read as {number}")
    income.fill("14.000,50")
    console.field("debt").fill("0,35")
    console.button("Decide").click()
    console.sees("Decided by version 1.")
    (trial,) = trials(server, model)
    assert trial["applicant"] == {"income": 14000.5, "debt": 0.35, "housing": None}


def test_a_result_says_that_it_is_stale(console, model):
    console.sign_in(f"models/{model}/try")
    income = console.field("income")
    income.fill("16000")
    console.button("Decide").click()
    console.sees("Decided by version 1.")
    console.field("housing").select_option("own")
    console.sees("This result is stale")
    console.button("Decide").click()
    console.misses("stale")

    def edit_meanwhile(route):
        income.fill("70000")
        route.continue_()

    income.fill("30000")
    console.page.route("**/score?*", edit_meanwhile, times=1)
    with console.page.expect_response("**/score?*"):
        console.button("Decide").click()
    expect(console.button("Decide")).not_to_have_attribute("aria-busy", "true")
    console.sees("This result is stale")
    income.fill("30000")
    console.misses("stale")


def test_the_printed_points_add_up_to_the_printed_score(console, server, model):
    decisions = server.batch(model, applications(loans(60, seed=4)))

    def rounds_apart(decision):
        parts = [decision["base_score"], *decision["contributions"].values()]
        return sum(Decimal(f"{part:.1f}") for part in parts) != Decimal(f"{decision['score']:.1f}")

    awkward = list(filter(rounds_apart, decisions))[:5]
    assert len(awkward) == 5
    console.sign_in()
    for decision in awkward:
        console.open(f"decisions/{decision['decision_id']}")
        names = console.table("Points").get_by_role("rowheader").all_inner_texts()
        cells = console.table("Points").locator("td.number").all_inner_texts()
        *steps, score = (Decimal(cell.replace("−", "-")) for cell in cells)
        assert sum(steps) == score == Decimal(f"{decision['score']:.1f}")
        for column, points in zip(names[1:-1], steps[1:], strict=True):
            assert float(points) == pytest.approx(decision["contributions"][column], abs=0.1)


def test_typed_values_outlive_the_view_but_not_the_session(console, server, model):
    train(server, model, [{"salary": row.pop("income"), **row} for row in loans(80)])
    console.sign_in(f"models/{model}/try")
    console.field("income").fill("14.000,50")
    console.field("housing").select_option("rent")
    console.field("Version").select_option("2")
    console.field("salary").fill("1")
    console.follow("Report")
    console.follow("Try an applicant")
    expect(console.field("income")).to_have_value("14.000,50")
    expect(console.field("housing")).to_have_value("rent")
    assert "14.000" not in str(console.page.evaluate("[{...sessionStorage}, {...localStorage}]"))
    console.button("Sign out").click()
    console.sign_in(f"models/{model}/try")
    expect(console.field("income")).to_have_value("")


def test_a_retired_versions_decision_is_tried_on_the_champion(console, server, model, model_file):
    decision = server.score(model, RISKY)["decision_id"]
    give(server, model, model_file)
    ok(set_alias(server, model, "champion", 2))
    ok(server.post(f"/v1/models/{model}/versions/1/retire"))
    console.sign_in(f"decisions/{decision}")
    console.follow("Try changes")
    console.sees("Version 1 is retired, so version 2 decides here.")
    console.button("Decide").click()
    console.sees("Decided by version 2.")
    assert trials(server, model)[0]["applicant"] == RISKY

    console.follow("Open the record")
    console.sees("This was a trial.")
    expect(console.button("Record override")).to_have_count(0)


def test_a_flag_that_was_sent_as_a_word_is_yes_or_no(console, server, name):
    train(server, name, [{"phone": ("yes", "no")[n % 2], **row} for n, row in enumerate(loans(80))])
    decision = server.score(name, RISKY | {"phone": "no"})["decision_id"]
    console.sign_in(f"models/{name}/try?from={decision}")
    expect(console.field("phone").locator("option")).to_have_text(["Not supplied", "Yes", "No"])
    expect(console.field("phone")).to_have_value("false")
