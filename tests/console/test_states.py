"""Signing in, keys that lack a scope, and what shows when there is nothing or something fails."""

import httpx

from tests.console.driver import expect
from tests.harness import SAFE, Server, as_csv, loans, ok


def new_key(server, *scopes):
    return ok(server.post("/v1/keys", json={"name": "<b>analyst</b>", "scopes": scopes}), 201)


def test_the_files_are_open_and_carry_a_strict_policy(server):
    for path, kind in {"/": "text/html", "/console/main.js": "text/javascript"}.items():
        response = httpx.get(server.url + path, trust_env=False)
        assert response.headers["content-type"].startswith(kind)
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


def test_a_key_can_ask_what_it_may_do(server):
    assert ok(server.get("/v1/keys/current"))["scopes"] == ["score", "train", "read", "admin"]
    assert ok(server.get("/v1/keys/current", headers=server.key("train")))["scopes"] == ["train"]


def test_signing_in_and_out(console, server):
    made = new_key(server, "read")
    console.tolerate("401")
    console.page.goto(console.url)
    expect(console.field("API key")).to_have_attribute("type", "password")
    expect(console.field("API key")).to_be_focused()
    for wrong, cause in {"wrong": "This key is unknown", "ключ": "This is not a key"}.items():
        console.field("API key").fill(wrong)
        console.button("Sign in").click()
        console.sees(cause)

    console.sign_in(key=made["key"])
    console.page.reload()
    console.sees("<b>analyst</b>")
    console.button("Sign out").click()
    assert made["key"] not in str(console.page.evaluate("[{...sessionStorage}, {...localStorage}]"))

    console.sign_in(key=made["key"])
    server.delete(f"/v1/keys/{made['id']}")
    console.follow("Decisions")
    console.sees("has been revoked")
    expect(console.field("API key")).to_be_visible()


def test_a_read_key_sees_all_and_changes_nothing(console, server, model):
    decision = server.score(model, SAFE)["decision_id"]
    console.sign_in(key=new_key(server, "read")["key"])
    for address, label in {
        f"models/{model}": "Retrain",
        f"models/{model}/policy": "Save policy",
        f"decisions/{decision}": "Record override",
    }.items():
        console.open(address)
        expect(console.button(label)).to_be_disabled()
    for address, scope in {"train": "train", f"models/{model}/try": "score"}.items():
        console.open(address)
        console.sees(f"Sign in with a key that has the scope “{scope}”.")


def test_a_score_key_can_only_try(console, server, model):
    console.sign_in(key=new_key(server, "score")["key"])
    console.misses("no access")
    console.follow("Try an applicant")
    console.field("Model").fill(model)
    console.page.keyboard.press("Enter")
    console.button("Decide").click()
    console.sees("Decided by version 1.")


def test_failures_name_their_cause_and_can_be_retried(console, model):
    console.tolerate("404", "422", "ERR_INTERNET_DISCONNECTED")
    console.sign_in("models/absent")
    console.sees("No model is named 'absent'.")
    console.open("constructor")
    console.sees("No such page")
    console.open("train")
    console.upload("File of past loans", "loans.csv", bytes(range(256)))
    console.sees("the file cannot be read")

    console.page.context.set_offline(True)
    console.open(f"models/{model}/policy")
    console.sees("The service cannot be reached.")
    console.page.context.set_offline(False)
    console.button("Try again").click()
    console.sees("What would change")


def fill_in_training(console):
    drop = """(zone, text) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "past loans.csv"));
        zone.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    console.page.locator(".drop").evaluate(drop, as_csv(loans(60)).decode())
    console.field("Outcome").select_option("status")
    console.field("Value that means default").select_option("default")


def test_a_failed_job_keeps_the_form(console):
    console.sign_in("train")
    fill_in_training(console)
    console.field("Kind of housing").select_option("numeric")
    console.button("Train").click()
    expect(console.page.get_by_role("alert")).to_contain_text("housing")
    expect(console.field("Kind of housing")).to_be_visible()
    expect(console.field("Outcome")).to_have_value("status")


def test_a_new_service_is_empty_and_a_job_can_be_cancelled(console, home):
    with Server(home, "--no-jobs") as idle:
        console.url = idle.url
        console.sign_in()
        console.sees("No models yet")
        console.follow("Decisions")
        console.sees("No decisions yet")
        console.follow("Train")
        fill_in_training(console)
        console.button("Train").click()
        console.sees("Waiting for a worker")
        console.button("Cancel").click()
        console.sees("The job was cancelled.")
        (job,) = ok(idle.get("/v1/jobs"))["jobs"]
        assert (job["model"], job["status"]) == ("past-loans", "cancelled")
        console.page.close()
