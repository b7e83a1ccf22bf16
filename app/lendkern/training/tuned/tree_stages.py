"""The members of the blend that trees find: a forest, and a few rules from its nodes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from lendkern.arrays import Floats
from lendkern.model.kernels.segments import MAX_CONDITIONS
from lendkern.training.losses import logistic
from lendkern.training.tuned.boosting import Booster, Ranking
from lendkern.training.tuned.joint import strengths, thin_columns
from lendkern.training.tuned.leaves import segment_block
from lendkern.training.tuned.members import Member
from lendkern.training.tuned.rules import missed_rules
from lendkern.training.tuned.stages import Stages
from lendkern.training.tuned.trees import Tree, TreeLimits

MAX_COLUMNS = 100  # the strongest
FOREST_TREES = (20, 200)  # the fewest and the most
RULES_PORTION = 0.5  # of the forest, whose nodes are candidates
FIRST_RULES_WEIGHT = 0.5
PROBES, PROBE_RATE, PROBE_LIMITS = 30, 0.4, TreeLimits(MAX_CONDITIONS, 8)
STRONG_GAIN, PATIENCE = 25.0, 3  # probes in a row without such a split, before they are given up


class TreeStages:
    """Each member is fitted when it is first needed. None means that the book offers no such."""

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._ranking = Ranking.of(stages.book, stages.columns, stages.effects)
        self._grown: list[Tree] = []
        self._thin = thin_columns(stages.book)
        strength = strengths(stages.columns, stages.effects) * ~self._thin
        strongest = np.argsort(-strength, kind="stable")[:MAX_COLUMNS]
        self._usable = strongest[strength[strongest] > 0]

    def forest(self, portion: float) -> Member | None:
        """A `portion` of the trees that the book calls for. Each is grown only once."""
        if self._growth is None:
            return None
        start, count, trees = self._growth
        count = int(portion * count)
        self._grown += islice(trees, max(count - len(self._grown), 0))
        return replace(start, ranking=self._ranking, trees=self._grown[:count])

    @cached_property
    def rules(self) -> Member | None:
        """The smooth model, solved again with the segments that the additive one misjudges most.

        The Gaussian has half learned a rule, so its own residual would show only the rule's edges.
        Their weights keep no direction, so no monotone column is among their conditions.
        """
        if (forest := self.forest(RULES_PORTION)) is None:
            return None
        stages, ranking = self._stages, self._ranking
        rows = stages.columns.rows[stages.sample]
        y, weight = stages.y[stages.sample], stages.weight[stages.sample]
        margins, ranked = stages.additive.margins(rows), ranking.ranked(rows)
        slope, curvature = logistic(y * margins)
        probes = self._probes(Booster(ranking, ranked, self._usable, y, weight), margins)
        g, h = -weight * y * slope, weight * curvature
        rules = missed_rules([*forest.trees, *probes], ranked, g, h, ranking.signs != 0)
        if not rules:
            return None
        block = segment_block("rules", dict.fromkeys(rules, 0.0), ranking.ranks, rows)
        return stages.smooth_with(block, FIRST_RULES_WEIGHT)

    def _probes(self, booster: Booster, margins: Floats) -> list[Tree]:
        """Deep trees on the residual, for interactions of columns that show nothing alone."""
        probes, last_strong = list[Tree](), 0
        for tree in booster.trees(margins, PROBE_RATE, PROBE_LIMITS, self._stages.random(4)):
            probes.append(tree)
            last_strong = len(probes) if tree.gain > STRONG_GAIN else last_strong
            if len(probes) >= min(PATIENCE + 2 * last_strong, PROBES):
                break
        return probes if last_strong else []

    @cached_property
    def _growth(self) -> tuple[Member, int, Iterator[Tree]] | None:
        """Trees start from nothing but the effects of the thin columns, which they leave out."""
        if not len(self._usable):
            return None
        stages = self._stages
        y, weight, rows = stages.y, stages.weight, stages.columns.rows
        start = stages.additive.only(self._thin)
        margins = start.margins(rows)
        prior = np.log((weight @ (y > 0) + 0.5) / (weight @ (y < 0) + 0.5))
        shift = float(prior - margins.mean())
        fitted = stages.additive.margins(rows)
        left, whole = (weight @ np.logaddexp(0, -y * m) for m in (fitted, prior))
        count, rate, limits = _plan(len(rows), max(float(1 - left / whole), 0.0))
        ranked = self._ranking.ranked(rows)
        booster = Booster(self._ranking, ranked, self._usable, y, min(stages.C, 1) * weight)
        trees = booster.trees(margins + shift, rate, limits, stages.random(3))
        return replace(start, b=start.b + shift), count, trees


def _plan(rows: int, explained: float) -> tuple[int, float, TreeLimits]:
    """How many trees, their rate and their size.

    `explained` is the share of the loss that the additive model removes. The greater it is, and
    the more rows there are, the less of a tree is noise.
    """
    count = int(np.clip((0.5 + 2.5 * explained) * (rows**0.5 - 5), *FOREST_TREES))
    depth, breadth = (4, 3) if rows < 2_500 else (5, 3) if rows < 12_000 else (MAX_CONDITIONS, 5)
    return count, 0.08 + 0.15 * explained, TreeLimits(depth, breadth)
