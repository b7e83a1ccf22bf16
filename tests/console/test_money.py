"""From an export with money to a priced decision and a provision."""

import io

import numpy as np
import pandas as pd

from tests.console.driver import expect
from tests.harness import ok
from tests.timed_books import AS_OF, Shape, timed_book


def export():
    loans, rng = timed_book(700, Shape(terms=(12, 24), hazard=0.02))[0], np.random.default_rng(0)
    loans["amount"] = rng.integers(10, 200, len(loans)) * 100
    loans["rate"] = rng.uniform(6, 18, len(loans)).round(1)
    loans["loss"] = (loans["status"] == "defaulted") * loans["amount"] * 0.4
    return loans


def csv_of(loans):
    return loans.to_csv(index=False).encode()


def train(console, server, name, loans):
    console.sign_in("train")
    console.upload("File of past loans", f"{name}.csv", csv_of(loans))
    expect(console.field("Loss on a default")).to_have_value("loss")
    expect(console.field("Kind of rate")).to_have_value("ignore")
    console.field("Loss on a default").select_option(label="One share of the balance")
    expect(console.field("Kind of loss")).not_to_have_value("ignore")
    console.field("Loss on a default").select_option(label="A formula")
    console.field("Loss formula").fill("min(loss, amount)")
    console.leave_and_return()
    expect(console.field("Kind of loss")).to_have_value("ignore")
    console.button("Train").click()
    console.follow("Open the report")
    expect(console.table("Profit at each cut-off")).to_be_visible()
    console.settle()
    spec = ok(server.get(f"/v1/models/{name}/versions/1"))["spec"]
    loan = {"term": "term", "amount": "amount", "rate": "rate", "loss": "min(loss, amount)"}
    assert loan.items() <= spec["loan"].items()
    assert not spec["features"]


def save_strategy(console, server, name):
    console.button("Save strategy").click()
    console.confirm("Put in force")
    console.settle()
    return ok(server.get(f"/v1/models/{name}/policy"))["pricing"]


def price(console, server, name):
    console.open(f"models/{name}/strategy")
    console.page.get_by_label("Price each loan").check()
    console.field("Funding rate (%)").fill("4")
    console.field("Margin (%)").fill("2,5")
    assert save_strategy(console, server, name)["margin"] == 2.5
    console.field("Allowed columns").fill("housing")
    assert save_strategy(console, server, name)["funding_rate"] == 4

    console.open(f"models/{name}/try")
    for column, value in {"bureau": "760", "debt": "0.1", "term": "24", "amount": "5000"}.items():
        console.field(column).fill(value)
    console.field("housing").select_option("own")
    expect(console.beside("rate")).to_contain_text("Leave it empty for the policy's rate.")
    console.button("Decide").click()
    console.sees(" a month")
    console.sees("Break-even rate")


def provide(console, name, loans):
    console.open(f"models/{name}/provisions")
    loans["late"] = np.where(loans.index % 10 == 0, 45, 0)
    console.upload("File of running loans", "<b>book.csv", csv_of(loans))
    console.field("Valuation day").fill(AS_OF)
    console.field("Days past due column").fill("late")
    console.button("Value the loans").click()
    expect(console.page.get_by_role("alert")).to_contain_text("arrears")
    console.button("Add arrears row").click()
    console.field("From days past due").fill("31")
    console.field("Least PD (%)").fill("55")
    console.leave_and_return()
    console.button("Value the loans").click()
    console.sees("the chance of default within 12 months is at least 55.0%")
    expect(console.table("Valuations")).to_be_visible()
    console.follow(AS_OF)
    console.sees("All valuations")
    console.settle()
    valued = pd.read_csv(io.BytesIO(console.download("Download loans")))
    assert len(valued) == len(loans)
    console.sees(f"{valued['provision'].sum():,.0f}")
    assert b"<table" in console.download("Download page to print")
    console.button("Delete loans").click()
    console.confirm("Delete")


def test_an_export_with_money_gets_a_price_and_a_provision(console, server, name):
    loans = export()
    train(console, server, name, loans)
    price(console, server, name)
    provide(console, name, loans)

    console.open(f"models/{name}/strategy")
    console.page.get_by_label("Price each loan").uncheck()
    applicants = loans[["bureau", "debt", "housing", "term", "amount"]].head(40)
    console.upload("Or a file of applicants", "applicants.csv", csv_of(applicants))
    console.button("Simulate").click()
    expect(console.table("In money")).to_contain_text("Expected profit")
    assert save_strategy(console, server, name) is None
    console.open(f"models/{name}")
    console.sees("Pricing: none")
    console.sees("Version 1 valued a running book.")
    console.sees("The loans of a valuation were deleted.")

    console.follow("Train on a new file")
    console.upload("File of past loans", "later.csv", csv_of(export()))
    console.button("Train").click()
    console.sees(f"Version 2 of {name} is ready.")
    first, second = (ok(server.get(f"/v1/models/{name}/versions/{n}"))["spec"] for n in (1, 2))
    assert (second["loan"], second["features"]) == (first["loan"], first["features"])
