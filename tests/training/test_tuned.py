import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from lendkern.credit.performance import auc
from lendkern.errors import InvalidInput
from lendkern.training.fit import fit
from lendkern.training.tuned import design, stages
from lendkern.training.tuned.choice import choose
from tests.books import EVERY_KIND, book_of, decide, file_of, mixed, model_of, rows_of, sharp


def held_out_auc(model, rows):
    return auc(
        np.array([r["bad"] for r in rows]), np.array([d["pd"] for d in decide(model, *rows)])
    )


def test_the_solver_reaches_the_minimum_of_its_objective():
    book, spec = book_of(mixed(150)[0], **EVERY_KIND)
    solver = stages.Stages(book, spec).smooth
    lift = np.hstack([design.dense(block.lift(solver.design.rows)) for block in solver.blocks()])

    def objective(x):
        return np.logaddexp(0, -solver.y * (lift @ x[1:] + x[0])).sum() + x[1:] @ x[1:] / 2

    ours = np.concatenate([[solver.b], *(block.w for block in solver.blocks())])
    assert objective(ours) == pytest.approx(minimize(objective, 0 * ours).fun, abs=0.05)


def test_folded_and_lifted_margins_agree():
    book, spec = book_of(*mixed(200), **EVERY_KIND, kernel={"link_gamma": 0.5})
    predictor = fit(book, spec).predictor
    w = np.concatenate([block.w for block in predictor.blocks])
    lifted = predictor.lift(book.X, book.adjacency()) @ w + predictor.intercept
    assert predictor.margin(book.X, book.adjacency()) == pytest.approx(lifted, abs=1e-9)
    assert predictor.blocks[-1].name == "links"


def test_the_evidence_weighs_a_signal_above_noise():
    signal, noise = np.random.default_rng(0).normal(size=(2, 1500))
    blocks = model_of(rows_of(2 * signal, signal=signal, noise=noise)).report.blocks
    weight = {block.name: block.weight for block in blocks}
    assert weight["signal: wide"] > 5 * weight["noise: wide"]


def test_sharp_interactions_bring_segments():
    model = model_of(sharp(), kernel={"lift": "random"})
    assert "segments" in model.report.settings["variant"]
    assert held_out_auc(model, sharp(seed=1)) > 0.94


def test_customers_who_resemble_each_other_bring_the_local_kernel():
    rng = np.random.default_rng(0)
    family = rng.integers(0, 400, 3000)
    X = rng.normal(size=(400, 8))[family] + rng.normal(0, 0.05, (3000, 8))
    rows = rows_of(rng.choice([-4, -4, 4], 400)[family], **dict(zip("abcdefgh", X.T, strict=True)))
    model = model_of(rows[:2400], kernel={"landmarks": 400})
    assert model.report.settings["variant"] == "local"
    assert held_out_auc(model, rows[2400:]) > 0.85


def test_the_model_does_not_depend_on_the_number_of_workers(monkeypatch):
    monkeypatch.setattr(design, "CHUNK_ROWS", 256)
    book, spec = book_of(sharp())
    assert file_of(fit(book, spec, workers=1)) == file_of(fit(book, spec, workers=3))


def test_a_large_book_is_learned_on_a_sample_and_solved_on_all_rows(monkeypatch):
    book, spec = book_of(mixed(1500)[0], **EVERY_KIND)
    monkeypatch.setattr(stages, "LEARNING_ROWS", 500)
    cached = fit(book, spec).predictor.margin(book.X)
    monkeypatch.setattr(design, "CACHED_ENTRIES", 0)
    streamed = fit(book, spec).predictor.margin(book.X)
    assert streamed == pytest.approx(cached, abs=0.01)
    # At the optimum over all rows, the unpenalised intercept makes their residuals cancel.
    assert np.mean(1 / (1 + np.exp(streamed))) == pytest.approx(book.bad.mean(), abs=0.002)


def test_thousands_of_levels_are_all_kept():
    rng = np.random.default_rng(0)
    postcode, income = rng.integers(0, 2000, 14_000), rng.normal(size=14_000)
    risk = rng.normal(0, 2, 2000)[postcode] - 0.3 * income
    rows = rows_of(risk, postcode=[f"P{n}" for n in postcode], income=income)
    model = model_of(rows[:12_000])
    assert max(block.size for block in model.report.blocks) > 1900
    assert held_out_auc(model, rows[12_000:]) > 0.78


def test_a_wide_book_with_rare_defaults_and_useless_columns_trains():
    X = np.random.default_rng(0).normal(size=(200, 1000)).round(1)
    columns = {f"x{n}": x for n, x in enumerate(X)} | {"same": [7] * 1000, "none": [None] * 1000}
    model = model_of(rows_of(3 * X[0] - 7.5, **columns), features={"none": {"kind": "numeric"}})
    assert model.report.default_rate < 0.03
    assert model.report.auc > 0.8
    assert model.report.columns[0].name == "x0"


@pytest.mark.parametrize("method", ["exact", "tuned"])
def test_a_book_of_constants_gives_everyone_its_default_rate(method):
    model = model_of(
        [{"x": 1.5, "job": "clerk", "bad": n % 4 == 0} for n in range(80)], method=method
    )
    assert decide(model, {"x": 1.5, "job": "clerk"})[0]["pd"] == pytest.approx(0.25, abs=0.02)


@settings(max_examples=6)
@given(st.integers(0, 10_000), st.sampled_from(["increasing", "decreasing"]), st.booleans())
def test_a_monotone_column_never_reverses(seed, direction, random_lift):
    rng = np.random.default_rng(seed)
    x, other = rng.normal(size=(2, 2200 if seed % 2 else 300))
    flag = rng.random(len(x)) < 0.4
    risk = np.sin(3 * x) + 2 * x * np.sign(other) + rng.normal() * x + rng.normal() * flag
    features = {"x": {"monotonic": direction}, "flag": {"kind": "flag", "monotonic": direction}}
    rows = rows_of(risk, seed, x=x, other=other, third=rng.normal(size=len(x)), flag=flag)
    model = model_of(
        rows, features=features, kernel={"lift": "random" if random_lift else "nystrom"}
    )
    sign = 1 if direction == "increasing" else -1
    for column, values in (("x", [-1e9, *np.linspace(-6, 6, 60), 1e9]), ("flag", [False, True])):
        for row in [*rows[:4], {**rows[0], "other": None}]:
            pd = [d["pd"] for d in decide(model, *({**row, column: value} for value in values))]
            assert (sign * np.diff(pd)).min() > -1e-12


def test_a_monotone_column_still_learns_its_effect():
    x, other = np.random.default_rng(0).normal(size=(2, 1000))
    rows = rows_of(2 * x + other, x=x, other=other)
    free, bound = (
        model_of(rows, features={"x": o}).report.auc for o in ({}, {"monotonic": "increasing"})
    )
    assert bound > free - 0.005


@pytest.mark.parametrize("method", ["exact", "tuned"])
def test_noise_is_reported_as_noise(method):
    X = np.random.default_rng(3).normal(size=(10, 600))
    report = model_of(
        rows_of(0 * X[0], **{f"x{n}": x for n, x in enumerate(X)}), method=method
    ).report
    assert report.auc < 0.56
    assert "no_better_than_chance" in {warning.code for warning in report.warnings}


def test_choosing_among_many_candidates_does_not_flatter_the_margins():
    rng = np.random.default_rng(0)
    bad, candidates, weight = rng.random(400) < 0.5, rng.normal(size=(300, 400)), np.ones(400)
    best, margins = choose(candidates, [0] * 300, bad, weight, np.arange(400) % 5)
    assert auc(bad, -candidates[best]) > 0.57 > auc(bad, -margins) + 0.02


def test_with_dates_the_latest_rows_are_held_out():
    x = np.random.default_rng(0).normal(size=1000)
    days = np.datetime64("2024-01-01") + np.arange(1000)
    rows = rows_of(np.where(np.arange(1000) < 800, 3 * x, -3 * x), x=x, day=days.astype(str))
    report = model_of(rows[::-1], date="day").report
    assert (report.validation, report.validation_rows) == ("latest rows", 200)
    assert report.auc < 0.2


def test_settings_of_the_other_method_are_refused():
    with pytest.raises(InvalidInput, match=r"kernel\.gamma"):
        model_of(mixed()[0], kernel={"gamma": 1})


@pytest.mark.parametrize("lift", ["nystrom", "random"])
@pytest.mark.parametrize("method", ["exact", "tuned"])
def test_a_book_without_numbers_trains(method, lift):
    job, region = np.random.default_rng(0).choice(["a", "b", "c"], (2, 150))
    rows = rows_of(4 * (job == "a") - 2, job=job, region=region)
    model = model_of(rows, method=method, kernel={"lift": lift, "landmarks": 40})
    risky, safe = decide(model, *({"job": job, "region": "b"} for job in "ab"))
    assert (risky["reasons"][0]["text"], safe["decision"]) == ("Job is a", "approve")
