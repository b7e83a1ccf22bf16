"""The stages of the tuned recipe on one set of training rows."""

from functools import cached_property

import numpy as np

from lendkern.model.arrays import Floats
from lendkern.model.blocks import Block
from lendkern.model.book import Book
from lendkern.model.cells import Rows, chunks
from lendkern.model.spec import Spec
from lendkern.training.losses import logistic, squared_hinge
from lendkern.training.recipe import evidence, signs
from lendkern.training.spectra import link_kernel
from lendkern.training.tuned.columns import describe_columns
from lendkern.training.tuned.design import Design
from lendkern.training.tuned.joint import coordinates, joint_block, neighbours_agree
from lendkern.training.tuned.solver import Solver
from lendkern.training.tuned.trees import segment_blocks

SMOOTH, HINGE = "smooth", "squared hinge"
FEW_SEGMENTS, MANY_SEGMENTS, LOCAL = "few segments", "many segments", "local"
VARIANTS = (SMOOTH, HINGE, FEW_SEGMENTS, MANY_SEGMENTS, LOCAL)

LEARNING_ROWS = 80_000  # weights, landmarks and segments are chosen on at most this many rows
FIRST_WEIGHT, FIRST_JOINT_WEIGHT = 0.15, 1.0
SEGMENT_WEIGHTS = {FEW_SEGMENTS: 0.03, MANY_SEGMENTS: 0.06}
LOCAL_WEIGHT, LOCAL_LANDMARKS = 100.0, 1_300


class Stages:
    """Each stage builds on the one before, and runs when it is first needed."""

    def __init__(self, book: Book, spec: Spec) -> None:
        self.book, self.spec = book, spec
        self.columns = describe_columns(book)
        self._y, self._weight = signs(book), evidence(book)
        self._sample = self._random(0).permutation(len(book))[:LEARNING_ROWS]
        self._rows = self.columns.rows[self._sample]

    @cached_property
    def additive(self) -> Solver:
        """A few blocks for each column, with their weights learned from the evidence."""
        y, weight = self._y[self._sample], self._weight[self._sample]
        solver = Solver(Design(self.columns.partition, self._rows), y, weight, logistic)
        solver.add(self.columns.blocks, FIRST_WEIGHT)
        solver.start_from(
            solver.w, float(np.log((weight @ (y > 0) + 0.5) / (weight @ (y < 0) + 0.5)))
        )
        for turn in range(6):
            if turn in (0, 1, 3):
                solver.refresh()
            solver.descend(4)
            solver.reweigh()
        solver.solve(refresh=False)
        return solver

    @cached_property
    def smooth(self) -> Solver:
        """Adds a Gaussian over all columns, in which strong columns weigh more."""
        solver = self.additive.fork()
        where = coordinates(self.book, self.columns, self._effects, 0.5)
        if where is not None:
            count = self.spec.kernel.landmarks or int(np.clip(len(self._rows) // 4, 50, 500))
            sharpness = float(
                np.clip(np.sqrt(len(self._rows) / 4000), 1, 3)
            )  # more rows, more detail
            lift, rng = self.spec.kernel.lift, self._random(1)
            block = joint_block(
                "joint", where, self._rows, self._misfit, count, sharpness, 2, lift, rng
            )
            solver.add([block], FIRST_JOINT_WEIGHT)
            solver.refresh()
            for _ in range(3):
                solver.descend(4)
                solver.reweigh(slice(-1, None), pooled=False)
            solver.solve(refresh=False)
        return solver

    def variant(self, name: str) -> Solver | None:
        """The smooth model or one refinement of it; None where the book offers no such thing."""
        solver = self.smooth.fork()
        if name == HINGE:
            solver.loss = squared_hinge
            solver.solve(refresh=False)
        elif name != SMOOTH:
            if (block := self._local() if name == LOCAL else self._segments.get(name)) is None:
                return None
            solver.add([block], SEGMENT_WEIGHTS.get(name, LOCAL_WEIGHT))
            solver.solve()
        return solver

    def has_local_structure(self, solver: Solver) -> bool:
        """A cheap test of whether the local kernel, which is costly, is worth a trial."""
        where = coordinates(self.book, self.columns, self._effects, 0)
        return where is not None and neighbours_agree(where, self._rows, solver.residual())

    def on_all_rows(self, learned: Solver) -> Solver:
        """The same blocks and weights, solved on every row in order, at the spec's C."""
        C = self.spec.C or 1.0
        if len(self._rows) == len(self.book) and C == 1:
            return learned
        design = Design(self.columns.partition, self.columns.rows)
        solver = Solver(design, self._y, C * self._weight, learned.loss)
        solver.add(learned.design.blocks, learned.v)
        solver.start_from(learned.w, learned.b)
        solver.borrow_hessian(learned)
        solver.solve(refresh=False)
        return solver

    def link_blocks(self, base: Solver, weights: list[float]) -> list[Block]:
        """For each weight, the link block that explains what `base` leaves over."""
        if (found := link_kernel(self.book)) is None:
            return []
        kernel, values = found
        block = Block(
            name="links", weight=1, kernel=kernel, eigenvalues=np.sort(values)[::-1], w=0 * values
        )
        rows = Rows(self.book.X, self.columns.rows.cells, self.book.adjacency())
        offset = margins(base.blocks(), rows) + base.b
        solver = Solver(
            Design(self.columns.partition, rows), self._y, self._weight, base.loss, offset
        )
        solver.add([block], 1.0)
        blocks = []
        for weight in weights:
            solver.v[0] = max(weight, 1e-12)
            solver.solve()
            blocks += solver.blocks() if weight else [block.model_copy(update={"weight": 0.0})]
        return blocks

    @cached_property
    def _effects(self) -> Floats:
        return self.additive.design.cell_effects(self.additive.w)

    @cached_property
    def _misfit(self) -> Floats:
        return np.abs(self.additive.residual())

    @cached_property
    def _segments(self) -> dict[str, Block]:
        found = segment_blocks(
            self.book, self.columns, self._effects, self.additive, self._random(2)
        )
        return dict(zip(SEGMENT_WEIGHTS, found or (), strict=False))

    def _local(self) -> Block | None:
        """A narrow, rough kernel in which all columns weigh alike. It needs reference rows."""
        where = coordinates(self.book, self.columns, self._effects, 0)
        if where is None or self.spec.kernel.lift == "random":
            return None
        count, rng = self.spec.kernel.landmarks or LOCAL_LANDMARKS, self._random(3)
        return joint_block("local", where, self._rows, self._misfit, count, 3.5, 1, "nystrom", rng)

    def _random(self, stage: int) -> np.random.Generator:
        return np.random.default_rng([self.spec.seed, stage])


def margins(blocks: list[Block], rows: Rows) -> Floats:
    """(n,): Σ_blocks w·φ(x), the blocks' share of the margin."""
    total = np.full(len(rows), sum(block.offset() for block in blocks), float)
    for block in blocks:
        beta = block.beta()
        for part in chunks(len(rows), 8192):
            total[part] += block.kernel.rows(rows[part]) @ beta
    return total
