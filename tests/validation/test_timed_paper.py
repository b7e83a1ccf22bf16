"""A timed model's report as people read it: under a policy, on paper and in a terminal."""

import html
import re

import numpy as np
import pytest

from tests.harness import ok
from tests.in_process import run_command
from tests.timed_books import SHAPES, TIMED_SPEC, timed_book, timed_rows

NAME, PATH = "timed-paper", "/v1/models/timed-paper/versions/1/report"
LOANS, SHAPE = 3000, SHAPES["fast growth"]
GRADES = [{"name": "A", "below": 0.12}, {"name": "B", "below": 1}]


@pytest.fixture(scope="module")
def report(server):
    features = {"housing": {"kind": "audit"}}
    server.train(NAME, timed_rows(LOANS, SHAPE), **TIMED_SPEC, features=features, C=1)
    rule = {"code": "debt", "when": "debt > 0.5", "action": "refer", "text": "Debt"}
    policy = {"grades": GRADES, "rules": [rule], "approve_below": 0.999, "decline_from": 1}
    ok(server.put(f"/v1/models/{NAME}/policy", json=policy))
    return ok(server.get(PATH, params={"policy": 2}))


def test_default_rates_under_a_policy_are_those_of_the_loans_whole_life(report):
    export, truth = timed_book(LOANS, SHAPE)
    under, indebted = report["policy"], export["debt"] > 0.5
    assert report["defaults"] / LOANS < 0.6 * truth["bad"].mean()
    (rule,) = under["rules"]
    assert rule["fired"] == pytest.approx(indebted.mean())
    assert rule["default_rate"] == pytest.approx(truth["bad"][indebted].mean(), rel=0.2)
    verdicts, tested = (
        under["verdicts"],
        export["granted"].rank() > LOANS - report["validation_rows"],
    )
    assert verdicts["referral_rate"] == pytest.approx(indebted[tested].mean(), abs=0.01)
    for group, stored in zip(under["groups"]["housing"], report["groups"]["housing"], strict=True):
        assert group["default_rate"] == pytest.approx(stored["default_rate"])
    assert sum(grade["share"] * verdicts["rows"] for grade in under["grades"]) == pytest.approx(
        report["validation_rows"]
    )
    assert all(0.001 < grade["p_value"] < 0.999 for grade in under["grades"])


def test_each_grade_has_a_predicted_and_an_observed_curve(report):
    safe, risky = curves = report["policy"]["curves"]
    assert [curve["label"] for curve in curves] == ["A", "B"]
    assert safe["loans"] + risky["loans"] == LOANS
    assert safe["predicted"][-1] < 0.12 < risky["predicted"][-1]
    for curve in curves:
        assert np.allclose(curve["observed"][:12], curve["predicted"][:12], atol=0.02)


def paper(server, name):
    """The page's markup, and its words."""
    page = server.get(f"/v1/models/{name}/versions/1/report.html").text
    return page, " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_the_paper_leads_with_twelve_months_and_tells_estimates_from_counts(server, report):
    summary, rest = paper(server, NAME)[1].split("Signature")
    timed, rate = report["time_to_default"], report["default_rate"]
    year = timed["horizons"][0]
    for words in (
        "pd is the probability of default over the loan's whole life.",
        f"{report['defaults']} have defaulted so far, {timed['repaid']} were repaid and "
        f"{timed['running']:,} are still running",
        f"{rate:.1%} (lifetime estimate)",
        "as of 2024-06-30",
        f"Ranking AUC at 12 months {year['auc']:.3f}",
        f"Brier score at 12 months {year['brier']:.3f}",
    ):
        assert words in summary
    for row in timed["horizons"]:
        assert f"{row['months']} months {'yes' if row['out_of_time'] else 'no'} " in rest
    for words in ("End of a loan ended", "Default rate so far", "Actual (lifetime estimate)"):
        assert words in rest


def test_the_paper_dashes_each_curve_from_the_month_in_which_it_is_extrapolated(server, report):
    (page, words), timed = paper(server, NAME), report["time_to_default"]
    curves = [*timed["by_term"], *report["policy"]["curves"], *timed["by_vintage"]]
    dashed = [curve for curve in curves if curve["extrapolated_from"]]
    lines = re.findall(r'class="line extrapolated" points="([^"]*)"', page)
    assert dashed
    assert [len(line.split()) - 1 for line in lines] == [
        len(curve["predicted"]) - curve["extrapolated_from"] + 1 for curve in dashed
    ]
    assert page.count('<circle class="bad"') == sum(len(curve["observed"]) for curve in curves)
    assert f"from month {dashed[0]['extrapolated_from']} for terms of {dashed[0]['label']}" in words


@pytest.mark.slow
def test_the_paper_names_the_age_at_which_two_versions_are_compared(server, name):
    for seed in (1, 0):
        server.train(name, timed_rows(400, seed=seed), **TIMED_SPEC, method="exact", C=1)
    page = server.get(f"/v1/models/{name}/versions/2/report.html").text
    assert "judged on default within 12 months." in page
    assert re.search(r"defaulted within 12 months</th>.*<th>Actual</th>", page)


@pytest.mark.slow
def test_the_paper_says_that_timing_is_inferred(server, name):
    rows = [row | {"ended": None} for row in timed_rows(600)]
    spec = TIMED_SPEC | {"end": None, "window_months": 18, "method": "exact", "C": 1}
    server.train(name, rows, **spec)
    summary = paper(server, name)[1].split("Signature")[0]
    assert "pd is the probability of default within 18 months." in summary
    assert "▲ Timing of defaults Inferred: the book does not say when loans ended" in summary
    assert "(18-month estimate)" in summary


def test_without_timing_a_window_is_called_a_least_age(server, name):
    spec = {"target": "status", "bad": "defaulted", "good": "repaid", "exclude": "open"}
    spec |= {"date": "granted", "window_months": 12, "features": {"ended": {"kind": "ignore"}}}
    server.train(name, timed_rows(400), **spec, method="exact", C=1)
    summary, rest = paper(server, name)[1].split("Signature")
    assert "as the outcome column defines it. The window of 12 months is a least age" in summary
    assert "Least age 12 months" in rest
    assert not re.search("Outcome window|estimate\\)|so far", summary + rest)


def test_the_terminal_summary_gives_the_horizon_and_the_figures_by_age(server, report, tmp_path):
    (tmp_path / "model.lkm").write_bytes(server.get(f"/v1/models/{NAME}/versions/1/export").content)
    home, year = tmp_path / "home", report["time_to_default"]["horizons"][0]
    done = run_command(home, "import", "model.lkm", "--model", "copy", cwd=tmp_path)
    printed = " ".join(done.stdout.split())
    assert "pd is the probability of default over the loan's whole life" in printed
    assert f"AUC at 12 months {year['auc']:.3f}" in printed
    assert f"{year['predicted']:.1%} {year['observed']:.1%}" in printed
    assert "Default rate so far" in printed
