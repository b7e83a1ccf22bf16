import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from lendkern import KernelCreditClassifier
from tests.books import EVERY_KIND, mixed
from tests.harness import ok

ROWS, LINKS = mixed(240)
FRAME = pd.DataFrame(ROWS).drop(columns="bad")
Y = np.array([row["bad"] for row in ROWS], int)


@parametrize_with_checks([KernelCreditClassifier()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_pandas_and_polars_give_one_model():
    with_gaps = FRAME.assign(job=FRAME["job"].mask(FRAME.index % 9 == 0))
    forms = [with_gaps, with_gaps.convert_dtypes(), with_gaps.astype({"job": "category"})]
    forms.append(
        pl.DataFrame(with_gaps.astype(object).where(with_gaps.notna(), None).to_dict("list"))
    )
    first, *others = (
        KernelCreditClassifier(**EVERY_KIND).fit(X, Y).predict_proba(X) for X in forms
    )
    assert all(np.array_equal(first, other) for other in others)


def test_the_second_column_belongs_to_the_second_class_whichever_is_bad():
    labels = np.where(Y, "default", "repaid")
    fitted = KernelCreditClassifier(**EVERY_KIND, bad="default").fit(FRAME, labels)
    repaid = fitted.predict_proba(FRAME)[:, 1]
    assert repaid[Y == 0].mean() > repaid[Y == 1].mean()
    assert np.array_equal(fitted.predict(FRAME) == "repaid", repaid > 0.5)
    assert fitted.report_["default_rate"] == pytest.approx(Y.mean())


def test_in_a_pipeline_a_search_and_a_dump(tmp_path):
    pipeline = make_pipeline(KernelCreditClassifier(**EVERY_KIND), LogisticRegression())
    grid = {"kernelcreditclassifier__C": [0.5, 1]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc").fit(FRAME, Y)
    assert search.best_score_ > 0.7
    joblib.dump(search, tmp_path / "search")
    restored = joblib.load(tmp_path / "search")
    assert np.array_equal(restored.predict_proba(FRAME), search.predict_proba(FRAME))


@pytest.mark.parametrize("method", ["exact", "tuned"])
def test_the_service_imports_a_saved_model_and_scores_identically(server, name, tmp_path, method):
    estimator = KernelCreditClassifier(**EVERY_KIND, method=method, kernel={"link_gamma": 0.5})
    estimator.fit(FRAME, Y, sample_weight=1 + Y, links=pd.DataFrame(LINKS)).save(tmp_path / "file")
    ok(server.post(f"/v1/models/{name}/import", content=(tmp_path / "file").read_bytes()), 201)
    new = FRAME[:20].assign(id=[f"N{n}" for n in range(20)], job="pilot")
    links = [{"a": f"N{n}", "b": LINKS[n]["a"], "weight": 2} for n in range(10)]
    applications = [
        {"applicant": row, "links": [{"to": link["b"], "weight": 2} for link in links[n : n + 1]]}
        for n, row in enumerate(new.astype(object).where(new.notna(), None).to_dict("records"))
    ]
    served = [result["pd"] for result in server.batch(name, applications)]
    assert served == pytest.approx(estimator.predict_proba(new, links)[:, 1], abs=1e-12)
    assert served != pytest.approx(estimator.predict_proba(new)[:, 1], abs=1e-3)


def test_serving_does_not_load_scikit_learn():
    code = "import sys, lendkern.api.app, lendkern.cli; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
