"""Ranking, calibration and fit time beside the peers; the cost of monotonicity; the gain of links.

python -m benchmarks.accuracy DATA_FOLDER
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.peers import MODELS, Predict, lendkern
from lendkern import KernelCreditClassifier

TABLES = ("german", "crx", "credit_data", "hmeq", "taiwan", "credit_risk")
ONE_FOLD_ABOVE = 20_000
# The directions that a lender would declare: risk rises with the first, and falls with the second.
DIRECTIONS = {
    "german": (["duration_in_month"], []),
    "credit_data": (["Amount", "Expenses"], ["Income", "Seniority", "Assets"]),
    "hmeq": (["DEROG", "DELINQ", "NINQ"], ["CLAGE"]),
    "taiwan": ([], ["LIMIT_BAL", "PAY_AMT1", "PAY_AMT2"]),
    "credit_risk": (["loan_percent_income"], ["person_income"]),
}


def load(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def folds(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Any, pd.DataFrame, Any]]:
    X, y = table.drop(columns="bad"), table["bad"].to_numpy()
    pairs = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for train, test in pairs[:1] if len(X) > ONE_FOLD_ABOVE else pairs:
        yield X.iloc[train], y[train], X.iloc[test], y[test]


def measure(model: Callable[..., Predict | None], table: pd.DataFrame) -> list[float]:
    """Mean AUC, Brier score and seconds a fit."""
    found = []
    for X, y, new, truth in folds(table):
        started = time.perf_counter()
        if (predict := model(X, y)) is None:
            return [np.nan] * 3
        seconds, risk = time.perf_counter() - started, predict(new)
        found.append((roc_auc_score(truth, risk), brier_score_loss(truth, risk), seconds))
    return list(np.mean(found, axis=0))


def compare(tables: dict[str, pd.DataFrame], names: list[str]) -> pd.DataFrame:
    """Prints a table for each figure, and returns the AUCs."""
    first = next(iter(tables.values()))
    figures = {}
    for name in names:
        next(MODELS[name](X[:200], y[:200]) for X, y, _, _ in folds(first))  # imports are not timed
        figures[name] = [measure(MODELS[name], table) for table in tables.values()]
        print(name, np.round(figures[name], 4).tolist(), flush=True)
    auc, brier, seconds = (
        pd.DataFrame(figure, names, list(tables))
        for figure in np.moveaxis([*figures.values()], 2, 0)
    )
    for title, frame in (("AUC", auc), ("Brier score", brier)):
        print(f"\n{title}\n{frame.assign(mean=frame.mean(axis=1, skipna=False)).round(4)}")
    if "catboost" in names:
        ratios = np.log(seconds / seconds.loc["catboost"]).mean(axis=1, skipna=False)
        seconds = seconds.assign(geometric_mean_to_catboost=np.exp(ratios))
    print(f"\nSeconds a fit\n{seconds.round(2)}", flush=True)
    return auc


def monotone_cost(name: str, table: pd.DataFrame, free: float) -> None:
    rising, falling = DIRECTIONS[name]
    features = {column: {"monotonic": "increasing"} for column in rising}
    features |= {column: {"monotonic": "decreasing"} for column in falling}
    bound = measure(partial(lendkern, features=features), table)[0]
    print(f"{name}: AUC {bound:.4f} with {len(features)} monotone columns, {bound - free:+.4f}")


def link_gain(data: Path) -> None:
    links, found = load(data / "sme_links.csv"), []
    for X, y, new, truth in folds(load(data / "sme_firms.csv")):
        known = links[links["a"].isin(X["firm_id"]) & links["b"].isin(X["firm_id"])]
        models = (KernelCreditClassifier(id="firm_id").fit(X, y, links=t) for t in (None, known))
        found.append([roc_auc_score(truth, m.decision_function(new, links)) for m in models])
    plain, linked = np.mean(found, axis=0)
    print(f"sme_firms: AUC {plain:.4f} alone, {linked:.4f} with links, {linked - plain:+.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--only-peers", action="store_true", help="skip monotonicity and links")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    pd.set_option("display.width", 200, "display.max_columns", None)
    tables = {name: load(arguments.data / f"{name}.csv") for name in arguments.tables}
    auc = compare(tables, arguments.models)
    if "lendkern" in arguments.models and not arguments.only_peers:
        print()
        for name in (name for name in tables if name in DIRECTIONS):
            monotone_cost(name, tables[name], auc.loc["lendkern", name])
        link_gain(arguments.data)


if __name__ == "__main__":
    main()
