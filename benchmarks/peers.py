"""The models that the accuracy benchmark compares, each on its defaults.

Each takes a training frame and its outcomes, and returns a function from a frame to `pd`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from lendkern import KernelCreditClassifier

Predict = Callable[[pd.DataFrame], Any]

SVC_ROWS = 10_000


def lendkern(X: pd.DataFrame, y: Any, **options: Any) -> Predict:
    model = KernelCreditClassifier(**options).fit(X, y)
    return lambda new: model.predict_proba(new)[:, 1]


def catboost(X: pd.DataFrame, y: Any) -> Predict:
    from catboost import CatBoostClassifier

    blanks = dict.fromkeys(_categories(X), "")
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=list(blanks))
    model.fit(X.fillna(blanks), y)
    return lambda new: model.predict_proba(new.fillna(blanks))[:, 1]


def lightgbm(X: pd.DataFrame, y: Any) -> Predict:
    from lightgbm import LGBMClassifier

    kinds = dict.fromkeys(_categories(X), "category")
    model = LGBMClassifier(verbose=-1).fit(X.astype(kinds), y)
    return lambda new: model.predict_proba(new.astype(kinds))[:, 1]


def ebm(X: pd.DataFrame, y: Any) -> Predict:
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(n_jobs=-1).fit(_with_objects(X), y)
    return lambda new: model.predict_proba(_with_objects(new))[:, 1]


def scorecard(X: pd.DataFrame, y: Any) -> Predict:
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    binning = BinningProcess(list(X.columns), categorical_variables=_categories(X))
    model = Scorecard(binning, LogisticRegression(max_iter=1000))
    model.fit(_with_objects(X), y, metric_missing="empirical")
    return lambda new: model.predict_proba(_with_objects(new))[:, 1]


def svc(X: pd.DataFrame, y: Any) -> Predict | None:
    """A plain RBF SVM, calibrated in three folds. None where it would take too long."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn.svm import SVC

    if len(X) > SVC_ROWS:
        return None
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), _categories(X)),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    model = make_pipeline(columns, CalibratedClassifierCV(SVC(), cv=3, ensemble=False)).fit(X, y)
    return lambda new: model.predict_proba(new)[:, 1]


MODELS = {model.__name__: model for model in (lendkern, catboost, lightgbm, ebm, scorecard, svc)}


def _categories(X: pd.DataFrame) -> list[str]:
    return [name for name in X.columns if not pd.api.types.is_numeric_dtype(X[name])]


def _with_objects(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype(dict.fromkeys(_categories(X), object)).fillna(np.nan)
