"""Referrals as a queue that several people work, and the export of the record."""

import csv
import io
import re

import pytest

from tests.console.driver import expect
from tests.harness import ADMIN_KEY, SAFE, Server, loans, ok
from tests.lending import (
    applications,
    days_ago,
    decide_earlier,
    erase,
    record,
    refer_everyone,
    train,
)
from tests.traffic import give


@pytest.fixture
def waiting(server, model):
    """Three referrals, of the applications MODEL-A0 to MODEL-A2."""
    refer_everyone(server, model)
    return server.batch(model, applications([SAFE] * 3, model))


def test_the_queue_has_its_total_and_each_cases_age(console, server, model):
    refer_everyone(server, model)
    server.batch(model, applications([SAFE] * 30, model))
    decide_earlier(server, model, applications([SAFE], f"{model}-old"), days_ago(3.2))
    server.batch(model, applications([SAFE]), trial=True)
    ok(erase(server, f"{model}-C0"), 201)
    console.sign_in(f"referrals?model={model}")
    console.sees("30 open referrals, oldest first.")
    rows = console.table("Decisions").get_by_role("row")
    expect(rows.nth(1)).to_contain_text(re.compile(f"3 days.*{model}-old-A0"))
    expect(rows.nth(2)).to_contain_text(re.compile(f"minutes?.*{model}-A1{model}-C1"))
    console.button("Show more").click()
    expect(rows.last).to_contain_text(f"{model}-A29")
    expect(rows).to_have_count(31)
    console.button("Next referral").click()
    top = console.page.locator("main section").first
    expect(top).to_contain_text(re.compile(f"{model}-old-C0.*{model}-old-A0.*Waiting3 days"))


def test_of_two_people_who_decide_one_case_the_second_is_told(person, server, model, waiting):
    anna, ben = person(), person()
    ben.tolerate("412")
    for console in (anna, ben):
        console.sign_in(f"referrals?model={model}")
        console.row("Decisions", f"{model}-A0").get_by_role("link").click()
        console.sees("Record override")
    ben.sees("A colleague opened this referral")
    anna.misses("A colleague")
    anna.override("approve", "Anna", "Pay slips seen")
    anna.sees("The override is recorded.")
    ben.override("decline", "Ben")
    ben.sees("Your override was not recorded. Anna already decided this case")
    ben.sees("Pay slips seen")
    expect(ben.field("Your decision")).to_have_value("")
    assert [own["by"] for own in record(server, waiting[0])["overrides"]] == ["Anna"]

    for console, following in ((anna, "A1"), (ben, "A2")):
        console.button("Next referral").click()
        console.sees(f"{model}-{following}")
    anna.override("approve", "Anna")
    anna.button("Next referral").click()
    anna.sees("Colleagues opened all of these")
    anna.sees("1 open referral,")


def test_the_keyboard_alone_works_the_queue_in_a_narrow_window(person, server, model, waiting):
    console = person(width=360)
    keys = console.page.keyboard
    console.page.goto(f"{console.url}/#/referrals?model={model}")
    expect(console.field("API key")).to_be_focused()
    keys.type(f"{ADMIN_KEY}\n")
    console.tab_to(console.button("Next referral"))
    for number, letter in enumerate("ADA"):
        keys.press("Enter")
        console.sees(f"{model}-A{number}")
        console.tab_to(console.field("Your decision"))
        keys.type(letter)
        if number == 0:  # the name is then remembered
            console.tab_to(console.field("Your name"))
            keys.type("Anna")
        console.tab_to(console.field("Reason"))
        keys.type("Checked")
        console.tab_to(console.button("Record override"))
        keys.press("Enter")
        expect(console.button("Next referral")).to_be_focused()
    made = [record(server, own)["overrides"][0] for own in waiting]
    assert [own["decision"] for own in made] == ["approve", "decline", "approve"]
    assert {own["by"] for own in made} == {"Anna"}


def test_the_next_referral_may_be_another_models(console, home, model_file):
    with Server(home, "--no-jobs") as server:
        for model in ("cards", "cars", "homes"):
            give(server, model, model_file)
            refer_everyone(server, model)
            server.batch(model, applications([SAFE], model))
        console.url = server.url
        console.sign_in("referrals?model=cards")
        console.button("Next referral").click()
        console.override("approve", "Anna")
        console.button("Next referral").click()
        console.sees("Other models have 2 open referrals.")
        console.follow("Show all models")
        for model in ("cars", "homes"):
            console.button("Next referral").click()
            console.sees(f"{model}-A0")
            console.override("approve", "Anna")
        console.button("Next referral").click()
        console.sees("0 open referrals")
        for model in ("cards", "cars", "homes"):
            ok(server.delete(f"/v1/models/{model}"))
        console.follow("Models")
        console.sees("No model is in service")


def test_signing_out_forgets_the_reviewer(console, waiting):
    first, second = (f"decisions/{own['decision_id']}" for own in waiting[:2])
    console.sign_in(first)
    console.override("approve", "Anna")
    console.sees("The override is recorded.")
    console.open(second)
    expect(console.field("Your name")).to_have_value("Anna")
    console.button("Sign out").click()
    console.sign_in(second)
    expect(console.field("Your name")).to_have_value("")


def test_audit_columns_are_hidden_from_the_person_who_decides(console, server, name):
    rows = [{"Birth Place": ("Atlantis", "Lemuria")[n % 2], **r} for n, r in enumerate(loans(80))]
    train(server, name, rows, features={"Birth Place": {"kind": "audit"}})
    decision = server.score(name, SAFE | {"birth_place": "Atlantis"})["decision_id"]
    console.sign_in(f"decisions/{decision}")
    console.sees("70000")
    console.misses("Atlantis")
    console.page.get_by_text("Show 1 hidden column").click()
    console.sees("Atlantis")
    console.follow("Try changes")
    expect(console.page.locator("form .field")).to_have_count(len(SAFE))


@pytest.mark.parametrize(("locale", "separator", "mark"), [("en-US", *",."), ("de-DE", *";,")])
def test_an_export_is_of_the_typed_search_and_suits_excel(
    person, server, model, waiting, locale, separator, mark
):
    override = {"decision": "approve", "by": "Zoë Müller", "reason": "=Geprüft"}
    found = ok(server.post(f"/v1/decisions/{waiting[1]['decision_id']}/override", json=override))
    console = person(locale=locale)
    console.sign_in("decisions")
    console.field("Customer id").fill(f"{model}-C1")
    text = console.download("Export CSV").decode()
    assert text.startswith("\ufeff")
    (row,) = csv.DictReader(io.StringIO(text[1:]), delimiter=separator)
    assert (row["overridden_by"], row["override_reason"]) == ("Zoë Müller", "'=Geprüft")
    assert row["overridden_at"] == found["overrides"][0]["at"]
    assert row["pd"] == str(found["pd"]).replace(".", mark)
    console.sees("1 decision shown")
