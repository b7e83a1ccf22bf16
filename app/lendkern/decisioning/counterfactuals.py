"""The smallest changes to an applicant that a strategy approves, found by trying many."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.field_reader import FieldReader, range_problems
from lendkern.data.fields import Fields
from lendkern.data.schema import Feature
from lendkern.decisioning.policy import Changeable
from lendkern.decisioning.strategy import APPROVE, Strategy
from lendkern.values import category_key, name_key

POINTS = 3000  # tried along one field, evenly in ratio; and a third as many, evenly in amount
JOINT_POINTS = 30_000  # shared out among all combinations of fields
MOST_FIELDS = 3

Changes = dict[str, Any]


@dataclass(frozen=True)
class _Axis:
    """The values that one field may take in place of its own, with the size of each change."""

    feature: Feature
    values: list[Any]
    codes: Floats  # as they stand in X
    sizes: Floats  # relative to the applicant's own value, and negative for less


Choice = dict[int, int]  # by axis, the place of its value


def find_counterfactuals(
    strategy: Strategy, applicant: Fields, link_margin: float, changeable: Mapping[str, Changeable]
) -> list[Changes]:
    """Fewest fields first, then the least change. None holds another's changes, and more.

    One field alone may stand twice: with less, and with more.
    """
    sent = {name_key(feature.name): feature for feature in applicant.schema.sent_fields}
    every = (_axis(strategy, applicant, sent[name_key(n)], own) for n, own in changeable.items())
    axes = [axis for axis in every if axis.values]

    def approved(places: Mapping[int, Ints]) -> Bools:
        changed = _changed(strategy, applicant, [(axes[a], own) for a, own in places.items()])
        margins = strategy.model.predictor.margin(changed.X) + link_margin
        return np.asarray(strategy.evaluate(changed, margins).verdict == APPROVE)

    def size(choice: Choice) -> float:
        return float(sum(abs(axes[a].sizes[place]) for a, place in choice.items()))

    found: list[Choice] = []
    for a, axis in enumerate(axes):
        passes = approved({a: np.arange(len(axis.values))})
        for side in (passes & (axis.sizes < 0), passes & (axis.sizes > 0)):
            found += (
                [{a: int(np.where(side, abs(axis.sizes), np.inf).argmin())}] if side.any() else []
            )
    groups = [own for n in range(2, MOST_FIELDS + 1) for own in combinations(range(len(axes)), n)]
    for group in groups:
        found += _together(axes, group, found, approved, JOINT_POINTS // len(groups))
    found.sort(key=lambda choice: (len(choice), size(choice)))
    return [{axes[a].feature.name: axes[a].values[p] for a, p in own.items()} for own in found]


def _together(
    axes: list[_Axis],
    group: tuple[int, ...],
    found: list[Choice],
    approved: Callable[[Mapping[int, Ints]], Bools],
    budget: int,
) -> list[Choice]:
    """The best on a coarse grid, and then each field as near to its own value as the rest allow."""

    def best(places: dict[int, Ints]) -> Choice | None:
        is_new = np.ones(len(places[group[0]]), bool)
        for other in (choice for choice in found if choice.keys() < set(group)):
            reaches = [axes[a].sizes[places[a]] / axes[a].sizes[p] >= 1 for a, p in other.items()]
            is_new &= ~np.logical_and.reduce(reaches)
        places = {a: own[is_new] for a, own in places.items()}
        if not is_new.any() or not (passes := approved(places)).any():
            return None
        sizes = sum(abs(axes[a].sizes[own]) for a, own in places.items())
        return {a: int(own[np.where(passes, sizes, np.inf).argmin()]) for a, own in places.items()}

    coarse = {}
    for done, a in enumerate(sorted(group, key=lambda a: len(axes[a].values))):
        count = min(len(axes[a].values), int(budget ** (1 / (len(group) - done))))
        coarse[a], budget = (
            np.linspace(0, len(axes[a].values) - 1, count).astype(int),
            budget // count,
        )
    mesh = np.meshgrid(*(coarse[a] for a in group))
    choice = best({a: own.ravel() for a, own in zip(group, mesh, strict=True)})
    for a in group:
        if choice is not None:
            (line,) = np.nonzero(abs(axes[a].sizes) <= abs(axes[a].sizes[choice[a]]))
            choice = best({b: line if b == a else np.full(len(line), choice[b]) for b in group})
    return [] if choice is None else [choice]


def _changed(strategy: Strategy, applicant: Fields, moves: list[tuple[_Axis, Ints]]) -> Fields:
    count, named = len(moves[0][1]), {axis.feature.name: (axis, own) for axis, own in moves}

    def sent(name: str) -> Sequence[Any]:
        if name not in named:
            return [applicant.sent(name)[0]] * count
        axis, places = named[name]
        return [axis.values[place] for place in places.tolist()]

    changed = strategy.fields(applicant.X.repeat(count, axis=0), sent)
    for name, (axis, places) in named.items():
        if name in applicant.schema.column_index:
            changed.X[:, applicant.schema.column_index[name]] = axis.codes[places]
    changed.derive()
    return changed


def _axis(strategy: Strategy, applicant: Fields, feature: Feature, allowed: Changeable) -> _Axis:
    reader = FieldReader(feature, strategy.model.report.reading.decimal)
    (given,) = applicant.sent(feature.name)
    own = reader.read_or_nan(given)
    values: list[Any] = allowed.values or _numbers(strategy, feature, allowed, own)
    codes = np.array([reader.read_or_nan(value) for value in values])
    if feature.kind == "numeric" and np.isfinite(own) and own not in feature.special:
        sizes = (codes - own) / (abs(own) or np.abs(codes).max(initial=1e-9))
    elif feature.kind == "numeric":  # from no value, the nearer to nothing the smaller
        sizes = 1 + np.abs(codes) / np.abs(codes).max(initial=1e-9)
    elif feature.kind == "flag":
        sizes = 1.0 * (codes != own)
    else:
        sizes = np.array(
            [float(given is None or category_key(v) != category_key(given)) for v in values]
        )
    (kept,) = np.nonzero((sizes != 0) & ~np.isnan(codes))
    return _Axis(feature, [values[place] for place in kept.tolist()], codes[kept], sizes[kept])


def _numbers(strategy: Strategy, feature: Feature, allowed: Changeable, own: float) -> list[float]:
    """Ascending. Without bounds: the training book's range, or for an input ten times `own`."""
    reach = 10 * abs(np.nan_to_num(own)) or 1.0
    low = next(end for end in (allowed.min, feature.low, min(own, 0) * 10) if end is not None)
    high = next(end for end in (allowed.max, feature.high, reach) if end is not None)
    low = float(np.nan_to_num(low))
    low, high = (min(low, high), high) if allowed.min is None else (low, max(low, high))
    points = np.concatenate([*_trials(strategy, feature, low, high)])
    if allowed.step:
        origin, step = allowed.min or 0.0, allowed.step
        first, last = np.ceil((low - origin) / step - 1e-9), np.floor((high - origin) / step + 1e-9)
        steps = (points - origin) / step
        steps = np.concatenate([np.floor(steps), np.ceil(steps)]).clip(first, last)
        points = origin + step * (np.arange(first, last + 1) if last - first <= POINTS else steps)
    elif own % 1 == 0 and high - low >= 20:
        points = np.append(points.round(), [low, high])
    digits = 12 if allowed.step or high - low >= 1000 else 5
    points = np.unique(
        [*(float(f"{x:.{digits}g}") for x in np.unique(points)), *[low, high] * (not allowed.step)]
    )
    refused = [outside for outside, _ in range_problems(feature, points)]
    refused += [points < low, points > high, np.isin(points, feature.special)]
    return [int(x) if x % 1 == 0 else x for x in points[~np.any(refused, axis=0)].tolist()]


def _trials(strategy: Strategy, feature: Feature, low: float, high: float) -> Iterator[Floats]:
    yield np.linspace(low, high, POINTS // 3)
    if high > 0:
        yield np.geomspace(max(low, high / 10_000), high, POINTS)
    if (column := strategy.model.columns.column_index.get(feature.name)) is not None:
        edges = strategy.model.predictor.partition.columns[column].edges
        yield (edges[1:] + edges[:-1]) / 2  # no cell is passed over, however narrow
    conditions = strategy.conditions
    reading = (e for e in (*conditions.rules, *conditions.segments) if feature.name in e.reads)
    yield np.array([number for expression in reading for number in _constants(expression.tree)])


def _constants(tree: Any) -> Iterator[float]:
    if isinstance(tree, float):
        yield tree
    for part in tree if isinstance(tree, tuple) else ():
        yield from _constants(part)
