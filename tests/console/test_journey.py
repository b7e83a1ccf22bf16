"""The whole way from upload to override, with a column and a category named like HTML."""

import csv
import io

from tests.console.driver import CATEGORY, COLUMN, expect, odd_loans
from tests.harness import as_csv, ok


def test_from_upload_to_override(console, server, name):
    console.sign_in()
    train(console, server, name)
    read_the_report(console)
    refer_nearly_everyone(console, server, name)
    try_an_applicant(console, server, name)
    work_a_referral(console, server, name)


def train(console, server, name):
    rows = odd_loans()
    links = [
        {"a": a["customer"], "b": b["customer"]}
        for a, b in zip(rows[:40], rows[40:80], strict=True)
    ]
    console.page.get_by_role("navigation", name="Sections").get_by_text("Train").click()
    console.settle()
    console.upload("File of past loans", "<b>loans.csv", as_csv(rows))
    expect(console.row("Columns", COLUMN)).to_contain_text(CATEGORY)
    expect(console.field(f"Kind of {COLUMN}")).to_have_value("categorical")
    console.field("Outcome").select_option("status")
    console.field("Value that means default").select_option("default")
    console.field("Customer id").select_option("customer")
    console.field("Kind of region").select_option("audit")
    console.field("Special codes of debt").fill("-999, -1")
    console.field("Direction of income").select_option("decreasing")
    console.upload("Customer links", "links.csv", as_csv(links))
    console.field("Name").fill(name)
    console.button("Check first").click()
    console.sees("300 loans are ready for training.")
    console.settle()
    console.button("Train").click()
    console.sees(f"Version 1 of {name} is ready. It is the champion.")

    version = ok(server.get(f"/v1/models/{name}/versions/1"))
    features = version["features"]
    assert (version["spec"]["id"], version["report"]["links"]["links"]) == ("customer", 40)
    assert (features["region"]["kind"], features["income"]["monotonic"]) == ("audit", "decreasing")
    assert sorted(features["debt"]["special"]) == [-999, -1]


def read_the_report(console):
    console.follow("Open the report")
    for chart in ("ROC curve", "Calibration", "Scores by outcome", "Spectrum"):
        expect(console.page.get_by_role("img", name=chart).locator("g > *").first).to_be_attached()
    lift = console.page.get_by_role("img", name="Customers in the lift")
    expect(lift.locator("circle")).to_have_count(300)
    console.table("Columns").get_by_role("button", name=COLUMN).click()
    expect(console.table(f"Effect of {COLUMN}")).to_contain_text(CATEGORY)
    expect(console.row("Groups by region", "<b>south</b>")).to_contain_text("150")
    assert b"&lt;img src=x" in console.download("Download report")
    console.settle()


def refer_nearly_everyone(console, server, name):
    console.follow("Policy")
    console.field("Approve below (%)").fill("0")
    console.field("Decline from (%)").fill("100")
    expect(console.row("What would change", "Referral rate")).to_contain_text("100.0%")
    assert ok(server.get(f"/v1/models/{name}/policy"))["default_cutoffs"]
    console.button("Save policy").click()
    console.confirm("Put in force")
    console.sees("Policy 2 has been in force")
    policy = ok(server.get(f"/v1/models/{name}/policy"))
    assert (policy["approve_below"], policy["decline_from"]) == (0, 1)


def try_an_applicant(console, server, name):
    console.follow("Try an applicant")
    console.field(COLUMN).select_option(CATEGORY)
    console.field("income").fill("16000")
    console.field("Linked customers").fill("C-0-1\n")
    console.button("Decide").click()
    expect(console.table("Points")).to_contain_text(COLUMN)
    (trial,) = ok(server.get("/v1/decisions", params={"model": name}))["decisions"]
    assert trial["trial"]
    assert trial["links"] == [{"to": "C-0-1", "weight": 1}]
    assert trial["applicant"] == {COLUMN: CATEGORY, "income": 16000, "debt": None}
    expect(console.table("Points").get_by_role("row").last).to_contain_text(f"{trial['score']:.1f}")
    console.settle()
    console.follow("Monitoring")
    console.sees("No decisions to monitor")


def work_a_referral(console, server, name):
    applicant = {COLUMN: CATEGORY, "income": 30000, "debt": 0.5}
    referred = server.score(name, applicant, application_id="<b>A-1</b>")["decision_id"]
    console.follow("Referrals")
    console.field("Model").select_option(name)
    console.sees("1 decision shown")
    console.row("Decisions", "<b>A-1</b>").get_by_role("link").click()
    console.sees(CATEGORY)
    console.button("Replay").click()
    console.sees("The replay matches")
    console.field("Your decision").select_option("approve")
    console.field("Your name").fill("<b>underwriter</b>")
    console.field("Reason").fill(COLUMN)
    console.button("Record override").click()
    console.sees("The model said refer")
    console.settle()
    (override,) = ok(server.get(f"/v1/decisions/{referred}"))["overrides"]
    assert (override["decision"], override["reason"]) == ("approve", COLUMN)
    console.button("Next referral").click()
    console.sees("No open referrals")

    console.follow("Decisions")
    console.field("Application id").fill("<b>A-1</b>")
    console.page.keyboard.press("Enter")
    console.sees("1 decision shown")
    (exported,) = csv.DictReader(io.StringIO(console.download("Export CSV").decode("utf-8-sig")))
    assert (exported["decision_id"], exported["final_decision"]) == (referred, "approve")
