import csv
import io

import pytest

from tests.harness import RISKY, SAFE, ok, problem
from tests.in_process import ThreadServer
from tests.lending import erase, files_holding, record


def override(server, decision, verdict="decline", codes=()):
    body = {"decision": verdict, "by": "u7", "reason": "A review", "reason_codes": codes}
    return server.post(f"/v1/decisions/{decision['decision_id']}/override", json=body)


def test_an_approval_that_is_declined_has_reasons_to_send(server, model):
    wording = {"manual.documents": "Pay slips are missing", "income.too_low": "{value} is too low"}
    ok(server.put(f"/v1/models/{model}/reasons", json={"wording": wording}))
    decision = server.score(model, SAFE)
    found = ok(override(server, decision, codes=[*wording, "housing.category"]))
    texts = ["Pay slips are missing", "70000 is too low", "Housing is own"]
    assert [reason["text"] for reason in found["final_reasons"]] == texts
    assert (found["reasons"], found["overrides"][0]["reasons"]) == ([], found["final_reasons"])
    assert found["final_reasons"][1]["points"] == decision["contributions"]["income"]
    exported = server.get("/v1/decisions/export", params={"model": model}).text
    assert next(csv.DictReader(io.StringIO(exported)))["final_reasons"] == "; ".join(texts)


def test_the_final_reasons_follow_the_final_decision(server, model):
    decision = server.score(model, RISKY)
    assert record(server, decision)["final_reasons"] == decision["reasons"] != []
    assert ok(override(server, decision, "approve"))["final_reasons"] == []
    assert ok(override(server, decision))["final_reasons"] == decision["reasons"]


@pytest.mark.parametrize(
    ("verdict", "code", "cause"),
    [
        ("decline", "incme.too_low", "no reason code"),
        ("decline", "income.not_supplied", "not true of this applicant"),
        ("approve", "income.too_low", "go with a decline"),
    ],
)
def test_a_reason_that_is_unknown_or_untrue_is_refused(server, model, verdict, code, cause):
    decision = server.score(model, SAFE)
    assert cause in problem(override(server, decision, verdict, [code]), 422)["detail"]
    assert record(server, decision)["overrides"] == []


def test_erasure_reaches_an_override_s_reasons(home, model_file):
    with ThreadServer(home) as server:
        ok(server.post("/v1/models/m/import", content=model_file), 201)
        ok(server.put("/v1/models/m/reasons", json={"wording": {"income.too_low": "Only {value}"}}))
        decision = server.score("m", SAFE | {"income": 71234}, customer_id="Customer-1")
        ok(override(server, decision, codes=["income.too_low"]))
        assert files_holding(home, "Only 71234")
        ok(erase(server, "Customer-1"), 201)
        assert (files_holding(home, "Only 71234"), record(server, decision)["final_reasons"]) == (
            [],
            [],
        )
        problem(override(server, decision, codes=["income.too_low"]), 409, "inputs_erased")
