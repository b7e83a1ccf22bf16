import pytest
from sklearn.metrics import roc_auc_score

from tests.harness import SAFE, loans, ok, problem
from tests.lending import applications, lend, retrain, send_outcomes, set_alias, train


@pytest.fixture
def server(server_on, database_kind):
    return server_on(database_kind)


@pytest.fixture
def model(server, name):
    train(server, name)
    return name


def shifted(count, seed):
    """Loans of a later time, in which most mortgages default."""
    rows = loans(count, seed)
    return [
        row | {"status": "default"} if row["housing"] == "mortgage" and n % 5 else row
        for n, row in enumerate(rows)
    ]


def auc(server, model, version, rows):
    decisions = server.batch(model, applications(rows), version=version, trial=True)
    return roc_auc_score([r["status"] == "default" for r in rows], [d["pd"] for d in decisions])


def test_after_risk_shifts_the_retrained_version_wins_and_is_not_promoted(server, model):
    rows = shifted(600, seed=1)
    lend(server, model, rows)
    server.batch(model, applications(loans(70, seed=2)))
    version = retrain(server, model)
    assert (version["version"], version["origin"], version["parent"]) == (2, "retrained", 1)
    assert version["spec"] == ok(server.get(f"/v1/models/{model}/versions/1"))["spec"]
    assert server.score(model, SAFE)["version"] == 1

    told = version["retraining"]
    assert (told["added"], told["held_out"], told["without_outcome"]) == (480, 120, 70)
    assert version["rows"] == 300 + 480
    [warning] = [w for w in version["report"]["warnings"] if w["code"] == "biased_sample"]
    assert "70 without" in warning["message"]
    for side, number in (("champion", 1), ("retrained", 2)):
        expected = auc(server, model, number, rows[480:])
        assert told["comparison"][side]["auc"] == pytest.approx(expected)
    later = shifted(800, seed=3)
    assert auc(server, model, 2, later) > auc(server, model, 1, later) + 0.05


def test_retraining_a_retrained_champion_counts_nothing_twice(server, model):
    lend(server, model, loans(100, seed=1))
    trials = server.batch(model, applications(loans(10)), trial=True)
    send_outcomes(server, trials, loans(10))
    assert retrain(server, model)["rows"] == 300 + 80
    ok(set_alias(server, model, "champion", 2))
    lend(server, model, loans(30, seed=2))
    version = retrain(server, model)
    # The champion has not seen the 20 held out before, nor the 30 new ones.
    assert (version["rows"], version["retraining"]["held_out"]) == (300 + 120, 10)
    assert [w["code"] for w in version["report"]["warnings"]].count("biased_sample") == 1


def test_decisions_for_other_columns_are_left_out_and_counted(server, model):
    train(server, model, [{"income": r["income"], "status": r["status"]} for r in loans()])
    narrow = server.batch(model, [{"applicant": {"income": 1e4}}] * 2, version=2)
    send_outcomes(server, narrow, loans(2))
    lend(server, model, loans(3))
    told = retrain(server, model)["retraining"]
    assert (told["added"], told["unreadable"], told["comparison"]) == (3, 2, None)


def test_retraining_needs_outcomes_and_a_book(server, model):
    server.score(model, SAFE)
    problem(server.post(f"/v1/models/{model}/retrain"), 409, "no_outcomes")
    file = server.get(f"/v1/models/{model}/versions/1/export").content
    ok(server.post(f"/v1/models/{model}-copy/import", content=file), 201)
    problem(server.post(f"/v1/models/{model}-copy/retrain"), 409, "no_book")
