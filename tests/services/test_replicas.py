"""Several servers on one PostgreSQL database."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.harness import RISKY, Server, eventually, ok, problem
from tests.traffic import Traffic, finished, give, submit_long


@pytest.fixture(scope="module")
def pair(postgres, tmp_path_factory):
    """Two replicas that meet an empty database at the same moment."""
    home, url = tmp_path_factory.mktemp("replicas") / "home", postgres.new_database()
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(Server(home, database_url=url))) for _ in range(2)]
        for server in servers:
            server.launch()
            stack.callback(server.stop)
        eventually(lambda: all(server.is_ready() for server in servers))
        yield servers


def test_a_promotion_and_a_policy_reach_the_other_replica(pair, name, model_file):
    one, other = pair
    give(one, name, model_file)
    give(other, name, model_file)
    assert other.score(name, RISKY)["version"] == 1
    assert other.score(name, RISKY)["decision"] == "decline"

    ok(one.put(f"/v1/models/{name}/aliases/champion", json={"version": 2}))
    eventually(lambda: other.score(name, RISKY)["version"] == 2)
    ok(one.put(f"/v1/models/{name}/policy", json={"approve_below": 1, "decline_from": 1}))
    eventually(lambda: other.score(name, RISKY)["decision"] == "approve")


def test_a_new_key_works_everywhere_at_once_and_a_revoked_one_nowhere(pair):
    one, other = pair
    made = ok(one.post("/v1/keys", json={"name": "analyst", "scopes": ["read"]}), 201)
    headers = {"Authorization": f"Bearer {made['key']}"}
    ok(other.get("/v1/models", headers=headers))

    assert one.delete(f"/v1/keys/{made['id']}").is_success
    eventually(lambda: other.get("/v1/models", headers=headers).status_code == 401)


def test_retries_that_race_on_both_replicas_decide_once(pair, name, model_file):
    give(pair[0], name, model_file)

    def ask(turn, applicant=RISKY):
        headers = {"Idempotency-Key": f"{name}-{turn // 4}"}
        body = {"applicant": applicant}
        return pair[turn % 2].post(f"/v1/models/{name}/score", json=body, headers=headers)

    with ThreadPoolExecutor(8) as pool:
        ids = [ok(reply)["decision_id"] for reply in pool.map(ask, range(120))]
    assert ids == [first for first in ids[::4] for _ in range(4)]
    assert len(set(ids)) == 30
    problem(ask(1, {**RISKY, "debt": 0.1}), 422, "idempotency_key_reused")


def test_a_batch_that_races_on_both_replicas_is_decided_once(pair, name, model_file):
    give(pair[0], name, model_file)

    def ask(server):
        body, headers = {"applications": [{"applicant": RISKY}] * 700}, {"Idempotency-Key": name}
        return ok(server.post(f"/v1/models/{name}/score/batch", json=body, headers=headers))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(ask, pair)
    assert first == second
    assert len({result["decision_id"] for result in first["results"]}) == 700


def test_a_replica_killed_under_load_loses_no_answer(pair, name, model_file):
    victim, survivor = pair
    give(victim, name, model_file)
    with Traffic(pair, name) as traffic:
        traffic.flow()
        victim.stop(signal.SIGKILL)
        traffic.flow()
        victim.start()
        traffic.flow()
    assert traffic.refusals
    traffic.assert_recorded_once(survivor)


def test_a_killed_database_costs_no_answer_and_no_job(pair, postgres, name, model_file):
    give(pair[0], name, model_file)
    with Traffic(pair, name) as traffic:
        job_id = submit_long(pair[0], name)
        traffic.flow(10)
        postgres.kill()
        try:
            for server in pair:
                problem(server.get("/health/ready"), 503, "database_unavailable")
                ok(server.get("/health/live"))
                refusal = server.post(f"/v1/models/{name}/score", json={"applicant": RISKY})
                problem(refusal, 503, "database_unavailable")
                assert "Retry-After" in refusal.headers
        finally:
            postgres.start()
        eventually(lambda: all(server.is_ready() for server in pair))
        traffic.flow()
    traffic.assert_recorded_once(pair[1])
    assert finished(pair[1], job_id)["result"]["version"] == 2


def test_a_database_that_takes_no_writes_is_not_ready(replica, postgres, database_url):
    database = database_url.rpartition("/")[2]

    def set_read_only(value):
        postgres.run(f"ALTER DATABASE {database} SET default_transaction_read_only = {value}")
        sessions = f"pg_stat_activity WHERE datname = '{database}'"
        postgres.run(f"SELECT pg_terminate_backend(pid, 60000) FROM {sessions}")

    with replica("--no-jobs") as server:
        set_read_only("on")
        assert "read-only" in problem(server.get("/health/ready"), 503)["detail"]
        set_read_only("off")
        assert server.is_ready()


def test_a_replica_without_the_model_files_is_not_ready(
    replica, database_url, tmp_path, model_file
):
    with replica() as server, Server(tmp_path / "other", database_url=database_url) as stray:
        give(server, "retail", model_file)
        refusal = problem(stray.get("/health/ready"), 503, "storage_unavailable")
        assert "LENDKERN_HOME" in refusal["detail"]
        assert server.is_ready()
