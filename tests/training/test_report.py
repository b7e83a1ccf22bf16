import numpy as np
import pytest

from lendkern.render.report_page import report_page
from tests.books import EVERY_KIND, mixed, model_of, rows_of

RNG = np.random.default_rng(0)
X, AGE = RNG.normal(size=1500), RNG.integers(18, 80, 1500)
GROUP = np.where(X + RNG.normal(size=1500) > 0, "<b>north</b>", "south")
ROWS = rows_of(1.5 * X - 1, **{"<script>x": X, "age": AGE, "group": GROUP})
AUDITED = {"age": {"kind": "audit"}, "group": {"kind": "audit"}}


@pytest.fixture(scope="module")
def report():
    return model_of(ROWS, features=AUDITED).report


def codes(report):
    return {warning.code for warning in report.warnings}


def test_the_figures_agree_with_each_other(report):
    assert report.auc_interval[0] < report.auc < report.auc_interval[1]
    assert report.gini == pytest.approx(2 * report.auc - 1)
    goods, bads = np.array([(p.goods_declined, p.bads_declined) for p in report.roc]).T
    assert np.trapezoid(bads, goods) == pytest.approx(report.auc, abs=0.002)
    everyone = report.cutoffs[-1]
    assert (everyone.approval_rate, everyone.default_rate) == pytest.approx(
        (1, report.default_rate)
    )
    assert max(abs(point.predicted - point.actual) for point in report.calibration) < 0.1
    assert ("logistic_is_better" in codes(report)) == (report.logistic.auc > report.auc)
    points = [point.points for point in report.columns[0].effect]
    assert points == sorted(points, reverse=True)


def test_audit_columns_get_group_figures_and_never_touch_a_score(report):
    north, south = report.groups["group"]
    assert (south.approval_ratio, north.rows + south.rows) == (1, 1500)
    assert north.approval_ratio == pytest.approx(north.approval_rate / south.approval_rate)
    assert north.approval_ratio < 0.6
    assert len(report.groups["age"]) == 5
    without = model_of([{"<script>x": row["<script>x"], "bad": row["bad"]} for row in ROWS]).report
    assert (without.auc, without.data_hash) == (report.auc, report.data_hash)


def test_a_column_that_gives_the_outcome_away_is_named():
    rows = [{**row, "written_off": 500.5 * row["bad"]} for row in ROWS[:300]]
    leaks = [w.feature for w in model_of(rows).report.warnings if w.code == "possible_leak"]
    assert leaks == ["written_off"]


def test_the_page_stands_alone_and_keeps_text_as_text(report):
    page = report_page("<i>retail</i>", report)
    assert "&lt;script&gt;x" in page
    assert report.data_hash in page
    assert not any(found in page for found in ("<script", "<b>north", "<i>", "http", "src="))


def test_a_tiny_book_has_no_auc_and_says_why():
    report = model_of(*mixed(12, seed=1), **EVERY_KIND).report
    assert (report.auc, report.validation) == (None, None)
    assert "too_small_to_validate" in codes(report)
    assert "too small" in report_page("tiny", report)
