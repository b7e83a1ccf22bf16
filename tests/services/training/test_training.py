import json
import signal

import psutil
import pytest

from tests import needs
from tests.harness import RISKY, SAFE, SPEC, Server, as_csv, eventually, loans, ok, problem
from tests.in_process import ThreadServer

SLOW = {**SPEC, "method": "exact", "rows": loans(4500)}


def job_when(server, job, *statuses):
    def look():
        state = ok(server.get(f"/v1/jobs/{job['id']}"))
        return state["status"] in statuses and state

    return eventually(look)


def files_under(home):
    return {path for folder in ("versions", "uploads") for path in (home / folder).rglob("*.*")}


def test_a_job_is_followed_to_its_version(server, name):
    response = server.upload(name, as_csv(loans()), SPEC, wait=False)
    job = ok(response, 202)
    assert response.headers["location"] == f"/v1/jobs/{job['id']}"
    done = job_when(server, job, "succeeded", "failed")
    assert (done["progress"], done["result"]) == (1, {"model": name, "version": 1})
    version = ok(server.get(f"/v1/models/{name}/versions/1"))
    kinds = {column: feature["kind"] for column, feature in version["features"].items()}
    assert kinds == {"income": "numeric", "debt": "numeric", "housing": "categorical"}
    assert version["report"]["auc"] > 0.7
    assert server.score(name, RISKY)["decision"] == "decline"
    assert server.score(name, SAFE)["decision"] == "approve"
    eventually(lambda: not list(server.home.glob(f"uploads/{job['id']}*")))


def test_json_rows_and_a_csv_give_one_model(server, name):
    server.train(name)
    ok(server.upload(name, as_csv(loans()), SPEC), 201)
    assert server.score(name, RISKY, 1)["pd"] == server.score(name, RISKY, 2)["pd"]


@pytest.mark.slow
def test_six_customers_before_and_after_a_restart(home):
    reference = json.loads(needs.shared("cases/six-customers.json").read_text())

    def check(server):
        for case in reference["cases"]:
            name = case["name"]
            (block,) = ok(server.get(f"/v1/models/{name}/versions/1/spectrum"))["blocks"]
            assert block["eigenvalues"] == pytest.approx(case["eigenvalues"], abs=1e-6)
            for rows, margins in (("rows", "training_margins"), ("new", "new_margins")):
                found = [server.score(name, row)["margin"] for row in reference[rows]]
                assert found == pytest.approx(case[margins], abs=3e-3)
        assert server.score("flag", {"salary": 30000, "betting": 0})["decision"] == "approve"
        assert server.score("flag", {"salary": 30000, "betting": 1})["decision"] == "decline"

    with ThreadServer(home) as server:
        for case in reference["cases"]:
            server.train(case["name"], reference["rows"], **case["spec"])
        check(server)
        server.restart()
        check(server)


WITH_IDS = [{**row, "id": f"C{place}"} for place, row in enumerate(loans(40))]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rows": [{**row, "status": "repaid"} for row in loans(40)]}, "default"),
        ({"rows": []}, "no rows"),
        ({"target": "outcome"}, "outcome"),
        ({"id": "id", "rows": WITH_IDS, "links": [{"a": "C1", "b": "C99"}]}, "C99"),
        ({"good": ["repaid", "Default"]}, "both bad and good"),
        ({"metod": "exact"}, "metod"),
        ({"C": 1e308}, "C: is above"),
        ({"method": "exact", "features": {"debt": {"monotonic": "increasing"}}}, "monotonic"),
    ],
)
def test_a_bad_book_is_refused_by_cause_and_harms_nothing(server, model, changes, cause):
    before = server.score(model, RISKY)["pd"]
    body = {**SPEC, "rows": loans(40), **changes}
    refusal = problem(server.post(f"/v1/models/{model}/train?wait=true", json=body), 422)
    assert cause in refusal["detail"]
    assert len(ok(server.get(f"/v1/models/{model}"))["versions"]) == 1
    assert server.score(model, RISKY)["pd"] == before


def test_a_misspelt_part_is_refused(server, name):
    files = {"file": as_csv(loans()), "link": b"a,b\n"}
    response = server.post(f"/v1/models/{name}/train", files=files, data={"spec": json.dumps(SPEC)})
    assert problem(response, 422)["errors"][0]["field"] == "link"


def test_scoring_goes_on_during_a_job_and_the_job_can_be_cancelled(server, model):
    job = ok(server.post(f"/v1/models/{model}/train", json=SLOW), 202)
    job_when(server, job, "running")
    assert server.score(model, SAFE)["version"] == 1
    assert ok(server.delete(f"/v1/jobs/{job['id']}"))["status"] == "cancelled"
    assert server.train(model)["version"] == 2
    assert job_when(server, job, "cancelled")["result"] is None


@pytest.mark.slow
def test_a_job_cut_off_by_a_crash_is_taken_up_again(home):
    with Server(home, job_lease_seconds=2) as server:
        job = ok(server.post("/v1/models/retail/train", json={**SPEC, "rows": loans()}), 202)
        job_when(server, job, "running")
        children = eventually(psutil.Process(server.process.pid).children)
        server.restart(signal.SIGKILL)
        assert job_when(server, job, "succeeded", "failed")["result"]["version"] == 1
        eventually(lambda: not any(map(is_alive, children)))
        eventually(lambda: len(files_under(home)) == 2)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_job_that_keeps_killing_its_process_is_marked_failed(home):
    with Server(home) as server:
        job = ok(server.post("/v1/models/retail/train", json=SLOW), 202)

        def kill_and_look():
            for child in psutil.Process(server.process.pid).children():
                if is_alive(child) and child.nice() > psutil.Process().nice():
                    child.kill()
            return ok(server.get(f"/v1/jobs/{job['id']}"))["error"]

        assert eventually(kill_and_look)["code"] == "job_crashed"
        eventually(lambda: not files_under(home))
