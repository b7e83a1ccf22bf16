"""The parts of the accuracy benchmark that need no peer. Its books are made up."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.targets import Targets, cpu_so_far
from lendkern import KernelCreditClassifier

RELEASE = "3c65467"
# Runs under either release: fits each table, then answers a table's name with the CPU seconds
# that 300 applicants take to decide on, one at a time.
DECIDER = """
import sys, time
from pathlib import Path
import numpy as np, pandas as pd
from lendkern import KernelCreditClassifier
is_first_release = Path("lendkern/credit/assess.py").exists()
if is_first_release:
    from lendkern.credit.assess import assess
    from lendkern.credit.policy import Policy
else:
    from lendkern.decisioning.assess import assess
    from lendkern.decisioning.policy import Policy
    from lendkern.decisioning.strategy import Strategy

fitted = {}
for line in sys.stdin:
    if line not in fitted:
        X = pd.read_csv(line.strip(), keep_default_na=False, na_values=[""])
        estimator = KernelCreditClassifier().fit(X.drop(columns="bad"), X["bad"])
        fitted[line] = estimator._model, estimator._encode(X[:300].drop(columns="bad"), None)[0]
    (model, rows), policy = fitted[line], Policy()
    given = lambda X: (model, policy, X)
    if not is_first_release:
        strategy = Strategy(model, policy)
        given = lambda X: (strategy, strategy.fields(X, None))
    started = time.process_time()
    for row in rows:
        assess(*given(row[None]), np.zeros(1), [[]])
    print(time.process_time() - started, flush=True)
"""


def loans(count: int) -> tuple[pd.DataFrame, Any]:
    """Most amounts are round. Risk rises with the burden, and sharply for large unsecured loans."""
    rng = np.random.default_rng(0)
    asked, unit = np.exp(rng.normal(9.2, 0.6, count)), rng.choice([1, 100, 1000, 1000, 5000], count)
    X = pd.DataFrame(rng.normal(size=(count, 5)), columns=list("abcde"))
    X["amount"] = np.maximum((asked / unit).round(), 1) * unit
    X["income"] = np.exp(rng.normal(10.6, 0.5, count)).round(-2)
    X["secured"] = rng.choice(["house", "car", "none"], count)
    risk = np.log(X["amount"] / X["income"]) + 0.6 * X["a"] - 0.3 * X["b"] - 0.5
    risk += 1.0 * ((X["amount"] > 12_500) & (X["secured"] == "none"))
    return X, rng.random(count) < expit(risk.to_numpy())


def round_amounts(targets: Targets) -> None:
    for count in (5_000, 30_000):
        X, y = loans(count + 5000)
        model, new = KernelCreditClassifier().fit(X[:count], y[:count]), X[count:]
        down, same, up = (
            model.explain(new.assign(amount=new["amount"] * factor)).sum(axis=1)
            for factor in (0.998, 1, 1.002)
        )
        jump = np.quantile(np.maximum(abs(down - same), abs(up - same)), 0.99)
        targets.judge(f"Points moved by 0.2% of the amount, p99, {count:,} loans", jump, high=2)


def cost_of_links(targets: Targets) -> None:
    """Three random links a customer."""
    for count in (4_000, 40_000):
        X, y = loans(count)
        X["id"] = ids = np.char.add("C", np.arange(count).astype(str))
        others = (
            np.arange(count) + np.random.default_rng(0).integers(1, count, (3, count))
        ) % count
        links, seconds = pd.DataFrame({"a": np.tile(ids, 3), "b": ids[others.ravel()]}), []
        for given in (None, links):
            started = cpu_so_far()
            KernelCreditClassifier(id="id").fit(X, y, links=given)
            seconds.append(cpu_so_far() - started)
        print(f"{count:,} customers: {seconds[0]:.1f} CPU s alone, {seconds[1]:.1f} with links")
        targets.judge("CPU with links, to CPU without", seconds[1] / seconds[0], high=1.5)


def cost_of_a_decision(targets: Targets, paths: list[Path]) -> None:
    """Today's code and models against the first release's, which git supplies, in turns."""
    root = Path(__file__).parents[1]
    with TemporaryDirectory() as folder:
        source = subprocess.check_output(["git", "archive", RELEASE, "app"], cwd=root)
        subprocess.run(["tar", "-x", "-C", folder], input=source, check=True)
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        command, ratios = [sys.executable, "-c", DECIDER], {}
        with start(command, cwd=root / "app") as now, start(command, cwd=f"{folder}/app") as then:
            for path in paths:
                _ask([now, then], path)
                turns = [[_ask([decider], path)[0] for decider in (now, then)] for _ in range(5)]
                ratios[path.stem] = float(np.divide(*np.min(turns, axis=0)))
    print("CPU a decision, to the release's:", {name: round(r, 2) for name, r in ratios.items()})
    targets.judge("As a geometric mean", np.exp(np.log([*ratios.values()]).mean()), high=1.1)


def _ask(deciders: list[Any], path: Path) -> list[float]:
    for decider in deciders:
        print(path.resolve(), file=decider.stdin, flush=True)
    return [float(decider.stdout.readline()) for decider in deciders]
