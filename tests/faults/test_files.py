"""A damaged model or book costs what needs it, and no more."""

import pytest

from tests.faults.causes import damage, stored_file
from tests.harness import SAFE, Server, eventually, ok, problem
from tests.lending import erase, record, set_alias, train, train_on_customers
from tests.traffic import cli, give


def retire(server, model, version, **more):
    return server.post(f"/v1/models/{model}/versions/{version}/retire", **more)


def test_the_champion_stands_in_for_a_damaged_challenger(home, model_file):
    with Server(home) as server:
        for _ in range(2):
            give(server, "retail", model_file)
        ok(set_alias(server, "retail", "challenger", 2, share=0.5))
        requests = [{"customer_id": f"C{n}", "applicant": SAFE} for n in range(20)]
        sides = [decision["version"] for decision in server.batch("retail", requests)]
        assert set(sides) == {1, 2}
        server.stop()
        sound = damage(file := stored_file(server, "retail", 2))
        server.start()

        records = [record(server, decision) for decision in server.batch("retail", requests)]
        assert {(found["version"], found["alias"]) for found in records} == {(1, "champion")}
        expected = [{1: None, 2: "challenger_unavailable"}[side] for side in sides]
        assert [found["fallback"] for found in records] == expected
        assert '"event":"challenger_unavailable"' in server.log.read_text()
        counted = 'lendkern_fallbacks_total{cause="challenger_unavailable",model="retail"} '
        assert f"{counted}{sides.count(2)}" in server.get("/metrics").text
        (warning,) = ok(server.get("/v1/models/retail"))["warnings"]
        assert (warning["code"], "damaged" in warning["message"]) == (
            "challenger_unavailable",
            True,
        )

        file.write_bytes(sound)
        eventually(lambda: [d["version"] for d in server.batch("retail", requests)] == sides)


def test_a_damaged_champion_stops_its_own_model_until_another_is_promoted(home, model_file):
    with Server(home) as server:
        for name in ("retail", "retail", "cards"):
            give(server, name, model_file)
        server.stop()
        damage(stored_file(server, "retail", 1))
        server.start()
        refused = server.post("/v1/models/retail/score", json={"applicant": SAFE})
        assert "damaged" in problem(refused, 503, "storage_unavailable")["detail"]
        server.score("cards", SAFE)
        ok(set_alias(server, "retail", "champion", 2))
        assert server.score("retail", SAFE)["version"] == 2


@pytest.mark.parametrize("harm", [damage, lambda path: path.unlink()], ids=["damaged", "missing"])
def test_an_erasure_goes_past_a_book_it_cannot_read_and_names_it(home, harm):
    with Server(home) as server:
        customer = train_on_customers(server, "retail")[5]
        train(server, "cards")
        train(server, "cards")
        decision = server.score("retail", SAFE, customer_id=customer)
        harm(stored_file(server, "cards", 2, "book"))
        receipt = ok(erase(server, customer), 201)
        assert receipt["erased_decisions"] == [decision["decision_id"]]
        assert [(v["model"], v["replaced_by"]) for v in receipt["retired_versions"]] == [
            ("retail", 2)
        ]
        named = {"model": "cards", "version": 2, "cause": "damaged"}
        assert named in receipt["unsearched_versions"]
        ok(retire(server, "cards", 2))
        assert named not in ok(erase(server, customer), 201)["unsearched_versions"]


def test_a_retired_version_loses_its_files_and_keeps_its_record(server, model, model_file):
    give(server, model, model_file)
    decision, file = server.score(model, SAFE, version=2), stored_file(server, model, 2)
    problem(retire(server, model, 1), 409, "version_in_service")
    problem(retire(server, model, 2, headers=server.key("train")), 403)
    retired_at = ok(retire(server, model, 2))["retired_at"]
    assert retired_at and not file.exists()
    assert ok(retire(server, model, 2))["retired_at"] == retired_at
    assert record(server, decision)["applicant"] == SAFE
    ok(server.get(f"/v1/models/{model}/versions/2/report"))
    pinned = server.post(f"/v1/models/{model}/score?version=2", json={"applicant": SAFE})
    problem(pinned, 409, "version_retired")
    problem(set_alias(server, model, "champion", 2), 409, "version_retired")


@pytest.mark.parametrize("kind", ["model", "book"])
def test_a_backup_fails_on_a_damaged_file_until_its_version_is_retired(home, kind, tmp_path):
    with Server(home) as server:
        train(server, "retail")
        train(server, "retail")
    damage(file := stored_file(server, "retail", 2, kind))
    status, said = cli(home, "backup", backup := tmp_path / "backup.zip")
    assert (status, file.name in said, "damaged" in said, backup.exists()) == (1, True, True, False)
    assert cli(home, "retire", "retail", 2)[0] == 0
    assert cli(home, "backup", backup)[0] == 0
