from tests.harness import SAFE, SPEC, loans, ok, problem


def make_key(server, headers=None, **body):
    body = {"name": "laptop", "scopes": ["admin"], **body}
    made = ok(server.post("/v1/keys", json=body, headers=headers), 201)
    return made["owner"], {"Authorization": f"Bearer {made['key']}"}


def test_a_key_belongs_to_whoever_made_it_unless_it_names_another(server):
    assert make_key(server)[0] == "admin"
    owner, first = make_key(server, owner=" risk-officer ")
    again, second = make_key(server, first)
    assert owner == again == ok(server.get("/v1/keys/current", headers=second))["owner"]
    assert owner == "risk-officer"
    problem(server.post("/v1/keys", json={"name": "k", "scopes": ["read"], "owner": " "}), 422)


def test_events_and_overrides_name_the_key_s_owner(server, name):
    _, key = make_key(server, owner="risk-officer")
    body = SPEC | {"rows": loans(60)}
    ok(server.post(f"/v1/models/{name}/train?wait=true", json=body, headers=key), 201)
    [event] = ok(server.get("/v1/events", params={"model": name}))["events"]
    assert (event["person"], event["key_name"]) == ("risk-officer", "laptop")
    path = f"/v1/decisions/{server.score(name, SAFE)['decision_id']}/override"
    body = {"decision": "decline", "by": "someone else", "reason": "A review"}
    [override] = ok(server.post(path, json=body, headers=key))["overrides"]
    assert (override["person"], override["by"]) == ("risk-officer", "someone else")
