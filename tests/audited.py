"""Made-up loans with audit columns, in which women and the young earn less."""

import numpy as np

from tests.harness import loans, ok

AUDITED = {"sex": {"kind": "audit"}, "age": {"kind": "audit", "bands": [30, 50]}}


def audited_loans(count=300, seed=0):
    rng, rows = np.random.default_rng([seed, 3]), loans(count, seed)
    for row in rows:
        is_poor = row["income"] < 36_000
        sex = "female" if rng.random() < (0.75 if is_poor else 0.25) else "male"
        row["sex"] = None if rng.random() < 0.1 else sex
        row["age"] = int(rng.integers(18, 60) + 10 * (not is_poor))
    return rows


def fairness(server, model, **query):
    return ok(server.get(f"/v1/models/{model}/fairness", params=query))
