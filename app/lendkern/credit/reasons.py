"""Why an applicant was not approved, in words that are true of this applicant."""

import math
from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from lendkern.model.arrays import Floats
from lendkern.model.model import Model
from lendkern.model.schema import LINKS, UNSEEN, Feature, Notice
from lendkern.model.values import number_text

MAX_REASONS = 4
NEGLIGIBLE_POINTS = 1e-6
# A direction is claimed only if nothing against it reaches this share of the gain along it.
CONTRARY_SHARE = 0.25


class Reason(TypedDict):
    code: str
    feature: str | None
    text: str
    points: float


_TEXTS = {
    "not_supplied": "{name} was not supplied",
    "too_low": "{name} is too low",
    "too_high": "{name} is too high",
    "higher_risk": "{name} is in a range with higher risk",
    "special": "{name} has the special code {value}",
    "out_of_range": "{name} is far outside the range of past loans",
    "category": "{name} is {value}",
    "unseen_category": "{name} is a category not seen in past loans",
    "yes": "{name}: yes",
    "no": "{name}: no",
}
_KINDS = {
    "numeric": ("not_supplied", "too_low", "too_high", "higher_risk", "special", "out_of_range"),
    "categorical": ("not_supplied", "category", "unseen_category"),
    "flag": ("not_supplied", "yes", "no", "unseen_category"),
}
_GENERAL = {
    LINKS: "Links to other customers point to higher risk",
    "overall_risk": "The overall risk of default is above the limit for approval",
}


def reason_catalogue(model: Model) -> dict[str, str]:
    """Every code with its built-in text. `{value}` stands for the category or the special code."""
    return _GENERAL | {
        f"{feature.name}.{kind}": _built_in(feature.name, kind)
        for feature in model.columns.scored
        for kind in _KINDS[feature.kind]
        if kind != "special" or feature.special
    }


def find_reasons(
    model: Model,
    wording: dict[str, str],
    X: Floats,
    margins: Floats,
    points: Floats,
    warnings: list[list[Notice]],
) -> list[list[Reason]]:
    """For each row: the warnings that made it a referral, then the columns that cost it most.

    `points` has a last column for links if the model has them; `margins` are without links.
    """
    features, values = model.columns.scored, X.tolist()
    worst = np.argsort(points, axis=1, kind="stable")[:, :MAX_REASONS].tolist()
    costs = points.tolist()
    picked = [[c for c in cs if costs[row][c] < -NEGLIGIBLE_POINTS] for row, cs in enumerate(worst)]
    kinds = {
        (row, column): _state(features[column], values[row][column])
        for row, columns in enumerate(picked)
        for column in columns
        if column < len(features)
    }
    if numbers := [pair for pair, kind in kinds.items() if kind is None]:
        kinds.update(zip(numbers, _directions(model, X, margins, numbers), strict=True))

    def general(code: str, feature: str | None, cost: float) -> Reason:
        text = wording.get(code) or _GENERAL[code]
        return {"code": code, "feature": feature, "text": text, "points": cost}

    def about(row: int, column: int, kind: str | None) -> Reason:
        feature, value = features[column], values[row][column]
        code = f"{feature.name}.{kind}"
        text = wording.get(code) or _built_in(feature.name, str(kind))
        if kind in ("category", "special"):
            shown = feature.levels[int(value)] if kind == "category" else number_text(value)
            text = text.replace("{value}", shown)
        return {"code": code, "feature": feature.name, "text": text, "points": costs[row][column]}

    def of(row: int) -> Iterator[Reason]:
        warned = {model.columns.place[str(w.feature)]: w.code for w in warnings[row]}
        yield from (about(row, column, kind) for column, kind in warned.items())
        for column in picked[row]:
            if column == len(features):
                yield general(LINKS, LINKS, costs[row][column])
            elif column not in warned:
                yield about(row, column, kinds[row, column])

    found = (list(of(row))[:MAX_REASONS] for row in range(len(X)))
    return [reasons or [general("overall_risk", None, 0.0)] for reasons in found]


def _built_in(name: str, kind: str) -> str:
    words = name.replace("_", " ").strip()
    return _TEXTS[kind].replace("{name}", words[:1].upper() + words[1:])


def _state(feature: Feature, value: float) -> str | None:
    """None for a quantity, whose direction the model must tell."""
    if math.isnan(value):
        return "not_supplied"
    if feature.kind == "numeric":
        return "special" if value in feature.special else None
    if value == UNSEEN:
        return "unseen_category"
    return "category" if feature.kind == "categorical" else "yes" if value else "no"


def _directions(
    model: Model, X: Floats, margins: Floats, pairs: list[tuple[int, int]]
) -> Iterator[str]:
    """Try other values in each column, with the rest of the application as it is."""
    rows, columns = np.array(pairs).T
    gains = model.predictor.sweep(X, rows, columns) - margins[rows, None]
    grids = model.predictor.grid[columns].tolist()
    for value, grid, gain in zip(X[rows, columns].tolist(), grids, gains.tolist(), strict=True):
        up = [g for point, g in zip(grid, gain, strict=True) if point > value]
        down = [g for point, g in zip(grid, gain, strict=True) if point < value][::-1]
        yield "too_low" if _helps(up, down) else "too_high" if _helps(down, up) else "higher_risk"


def _helps(along: list[float], against: list[float]) -> bool:
    """Whether one way improves the score, without a dip first, and the other way does not."""
    best = max(along, default=0.0)
    if best <= 1e-9:
        return False
    dip = min(along[: along.index(best)], default=0.0)
    return max(-dip, sum(against) / max(len(against), 1)) <= CONTRARY_SHARE * best
