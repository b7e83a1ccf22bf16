"""What must hold on every view. They are found through the navigation and the tabs."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests import needs
from tests.console.driver import COLUMN, expect, odd_loans
from tests.harness import Server, as_csv, ok
from tests.lending import applications, erase, send_outcomes, set_alias, train
from tests.strategies import put, rule
from tests.timed_books import TIMED_SPEC, timed_rows

DECISIONS = 100_000
MAX_REQUESTS, MAX_ROWS, MAX_REPLY_BYTES = 12, 200, 500_000


def book(count, seed):
    return [
        {"day": f"{2018 + n % 5}-03-01", "old_score": round(700 - 90 * row["debt"]), **row}
        for n, row in enumerate(odd_loans(count, seed))
    ]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """A service with something to show everywhere, and the addresses that no menu leads to."""
    with Server(tmp_path_factory.mktemp("bank") / "home") as server:
        features = {"region": {"kind": "audit"}, "old_score": {"kind": "benchmark"}}
        for seed in (0, 1):
            train(server, "retail", book(300, seed), id="customer", date="day", features=features)
        grades = [{"name": "A", "below": 0.1, "terms": {"rate": 6.9}}, {"name": "B", "below": 1}]
        cutoffs = {"approve_below": 0.1, "decline_from": 0.4}
        ok(put(server, "retail", rules=[rule("debt", "debt > 0.8")], grades=grades, **cutoffs))
        later = book(400, 2)
        sent = [{k: v for k, v in row.items() if k != "customer"} for row in later]
        decisions = server.batch("retail", applications(sent, "loan"))
        send_outcomes(server, decisions, later)
        ok(server.post("/v1/holds", json={"customer_id": "loan-C1", "reason": "A dispute"}), 201)
        server.key("read")
        ok(erase(server, "loan-C0"), 201)
        ok(set_alias(server, "retail", "shadow", 2))
        referral = next(own for own in decisions[2:] if own["decision"] == "refer")
        further = [f"decisions/{own['decision_id']}" for own in (decisions[0], referral)]
        further += [f"jobs/{job['id']}" for job in ok(server.get("/v1/jobs?limit=2"))["jobs"]]
        server.train("timed", timed_rows(), **TIMED_SPEC)
        further += ["models/timed/report"]
        yield SimpleNamespace(server=server, further=further)


def views(console, bank):
    """Signs in, and gives every view's address."""
    console.url = bank.server.url
    console.sign_in("models/retail")
    links = console.page.locator("nav a").evaluate_all("(all) => all.map(({ hash }) => hash)")
    assert len(links) >= 15
    return [link.removeprefix("#/") for link in links] + bank.further


def visit(console, address):
    console.open(address)
    expect(console.page.locator(".notice.bad[role=alert]")).to_have_count(0)


def screens(console, bank):
    """Shows each view in turn, and then what only an action brings up."""
    console.page.goto(bank.server.url)
    expect(console.field("API key")).to_be_visible()
    yield "signing in"
    for address in views(console, bank):
        visit(console, address)
        yield address
    console.open("train")
    console.choose_loans(as_csv(book(60, 0)))
    console.field("Kind of old_score").select_option("audit")
    console.field("Special codes of debt").fill("99,999")
    console.page.get_by_text("Reading options").click()
    yield "the training form"
    console.open("train?model=timed")
    console.upload("File of past loans", "export.csv", as_csv(timed_rows(200)))
    expect(console.field("Window of PD")).to_be_visible()
    yield "the training form of a timed model"
    console.open("models/timed/try")
    console.field("term").fill("24")
    console.button("Decide").click()
    console.sees("Probability of default by month")
    yield "a timed trial"
    console.open("models/retail/try")
    console.button("Decide").click()
    expect(console.table("Points")).to_contain_text(COLUMN)
    console.field("income").fill("14k")
    yield "a stale trial"
    console.open("models/retail/versions")
    console.button("Start challenger").click()
    expect(console.page.get_by_role("dialog")).to_be_visible()
    yield "a dialog"


def test_axe_finds_no_serious_fault(console, bank):
    axe = needs.module("axe_playwright_python.sync_playwright").Axe()
    faults = [
        (screen, fault["id"], [node["html"][:200] for node in fault["nodes"][:3]])
        for screen in screens(console, bank)
        for fault in axe.run(console.page).response["violations"]
        if fault["impact"] in ("serious", "critical")
    ]
    assert faults == []


def test_no_view_is_wider_than_a_phone(person, bank):
    console = person(width=360)
    width = "document.documentElement.scrollWidth"
    assert [own for own in screens(console, bank) if console.page.evaluate(width) > 360] == []


def multiply_decisions(server, total):
    """Copy the recorded decisions, which is far quicker than making as many."""
    with closing(sqlite3.connect(server.home / "lendkern.db", timeout=60)) as database, database:
        (count,) = database.execute("SELECT count(*) FROM decisions").fetchone()
        database.execute("CREATE TEMP TABLE copies (tail)")
        tails = [(f"{number:06x}",) for number in range(total // count)]
        database.executemany("INSERT INTO copies VALUES (?)", tails)
        for table in ("decisions", "decision_bodies", "outcomes", "second_opinions"):
            key = "id" if table == "decisions" else "decision_id"
            new_id = f"substr({key}, 1, 26) || tail"
            changed = {"id": "NULL", key: new_id, "reply": f"replace(reply, {key}, {new_id})"}
            names = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(name, name) for name in names)
            database.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, copies")


def test_a_first_screen_stays_small_beside_many_decisions(console, bank):
    addresses = views(console, bank)
    multiply_decisions(bank.server, DECISIONS)
    assert ok(bank.server.get("/v1/decisions?count=true&limit=1"))["total"] >= DECISIONS
    replies = []
    console.page.on("response", lambda reply: "/v1/" in reply.url and replies.append(reply))
    for address in addresses:
        replies.clear()
        visit(console, address)
        assert len(replies) <= MAX_REQUESTS, address
        assert sum(len(reply.body()) for reply in replies) <= MAX_REPLY_BYTES, address
        assert console.page.get_by_role("row").count() <= MAX_ROWS, address
