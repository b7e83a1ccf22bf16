import pytest

from tests.harness import SAFE, as_csv, ok, problem
from tests.lending import monitoring, record, train


def send(server, *outcomes, **query):
    return ok(server.post("/v1/outcomes", params=query, json={"outcomes": outcomes}))


def counts(receipt):
    return tuple(receipt[count] for count in ("recorded", "corrected", "unchanged"))


def test_a_repeat_is_harmless_and_a_correction_is_kept_as_one(server, model):
    decision = server.score(model, SAFE)
    good, bad = ({"decision_id": decision["decision_id"], "bad": flag} for flag in (False, True))
    assert record(server, decision)["bad"] is None
    assert counts(send(server, good)) == (1, 0, 0)
    assert counts(send(server, good)) == (0, 0, 1)
    assert counts(send(server, good, bad)) == (0, 1, 0)
    assert counts(send(server, good, bad)) == (0, 0, 1)
    found = record(server, decision)
    assert found["bad"] is True
    assert [(o["bad"], bool(o["replaced_at"])) for o in found["outcomes"]] == [(0, 1), (1, 0)]
    live = monitoring(server, model)["performance"]
    assert (live["outcomes"], live["defaults"]) == (1, 1)


def test_unknown_ids_are_reported_and_the_rest_is_kept(server, model):
    known = {"decision_id": server.score(model, SAFE)["decision_id"], "bad": True}
    receipt = send(server, {"decision_id": "x", "bad": 1}, known, {"application_id": -7, "bad": 0})
    assert (receipt["received"], receipt["recorded"]) == (3, 1)
    assert receipt["unknown"] == [
        {"row": 1, "decision_id": "x", "application_id": None},
        {"row": 3, "decision_id": None, "application_id": "-7"},
    ]


def test_an_application_means_its_latest_real_decision_by_each_model(server, model):
    other = f"{model}-other"
    train(server, other)
    first, latest, elsewhere = (
        server.score(name, SAFE, application_id=model) for name in (model, model, other)
    )
    [trial] = server.batch(model, [{"applicant": SAFE, "application_id": model}], trial=True)
    outcome = {"application_id": model, "bad": True}
    assert counts(send(server, outcome, model=other)) == (1, 0, 0)
    assert counts(send(server, outcome)) == (1, 0, 1)
    again = server.score(model, SAFE, application_id=model)
    assert counts(send(server, outcome)) == (0, 0, 2)
    told = [record(server, d)["bad"] for d in (first, latest, elsewhere, trial, again)]
    assert told == [None, True, True, None, None]


def test_outcomes_come_as_a_file(server, model):
    decisions = [server.score(model, SAFE, application_id=f"{model}-{n}") for n in range(3)]
    rows = [{"Application ID": f"{model}-{n}", "Bad": b} for n, b in enumerate(["yes", "0", ""])]
    assert ok(server.post("/v1/outcomes", files={"file": as_csv(rows)}))["recorded"] == 2
    assert [record(server, decision)["bad"] for decision in decisions] == [True, False, None]
    rows[1]["Bad"] = "perhaps"
    assert (
        "perhaps"
        in problem(server.post("/v1/outcomes", files={"file": as_csv(rows)}), 422)["detail"]
    )


@pytest.mark.parametrize(
    "faulty", [{"bad": True}, {"decision_id": "x"}, {"decision_id": "x", "bad": "perhaps"}, 7]
)
def test_a_malformed_outcome_refuses_the_request_and_names_its_row(server, faulty):
    body = {"outcomes": [{"decision_id": "x", "bad": True}, faulty]}
    assert problem(server.post("/v1/outcomes", json=body), 422)["errors"][0]["row"] == 2
