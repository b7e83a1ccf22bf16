"""An analyst's whole loop, with the record in PostgreSQL and the files in S3."""

from tests.console.driver import expect
from tests.harness import Server, as_csv, loans, ok
from tests.lending import applications, record


def test_training_promotion_policy_and_referrals(person, home, database_url, bucket):
    anna, ben = person(), person(locale="de-DE")
    with Server(home, database_url=database_url, storage_url=bucket) as server:
        anna.url = ben.url = server.url
        anna.sign_in("train")
        anna.choose_loans(as_csv(loans(120)), "retail.csv")
        anna.button("Train").click()
        anna.sees("Version 1 of retail is ready. It is the champion.")
        anna.follow("Compare versions")
        anna.follow("Train on a new file")
        anna.upload("File of past loans", "later.csv", as_csv(loans(120, seed=1)))
        anna.button("Train").click()
        anna.follow("Compare versions")
        anna.button("Promote").click()
        anna.confirm("Promote")

        ben.tolerate("412")
        ben.sign_in("models/retail/policy")
        anna.follow("Policy")
        for console, cutoffs in ((anna, ("0", "100")), (ben, ("0,5", "50"))):
            console.field("Approve below (%)").fill(cutoffs[0])
            console.field("Decline from (%)").fill(cutoffs[1])
            console.button("Save policy").click()
            console.confirm("Put in force")
        expect(ben.row("Differences", "Decline from")).to_contain_text("100.00%")

        decisions = server.batch("retail", applications(loans(2), "loan"))
        for number, console in enumerate((anna, ben)):
            console.follow("Referrals")
            console.sees("2 open referrals")
            console.button("Next referral").click()
            console.sees(f"loan-C{number}")
        for console, verdict in ((anna, "approve"), (ben, "decline")):
            console.override(verdict, "underwriter")
            console.sees("The override is recorded.")
        anna.button("Next referral").click()
        anna.sees("No open referrals")

        records = [record(server, own) for own in decisions]
        assert [own["final_decision"] for own in records] == ["approve", "decline"]
        assert {(own["version"], own["policy_version"]) for own in records} == {(2, 2)}
        assert ok(server.get("/v1/models/retail"))["aliases"] == {"champion": 2}
    assert not [*home.rglob("*.lendkern"), *home.rglob("*.db")]
