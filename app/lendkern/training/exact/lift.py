"""The Nyström lift of one kernel on one book, and the SVM on it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lendkern.arrays import Floats, chunks
from lendkern.model.cells import KernelInput
from lendkern.model.lift import KernelBlock
from lendkern.model.predictor import Predictor
from lendkern.training.exact.kernel import Hyperparameters, Prepared
from lendkern.training.exact.svm import Solution, solve_dual, solve_primal
from lendkern.training.recipe import assemble, signs
from lendkern.training.spectra import positive_spectrum

ROUGH, FINE = 1e-3, 1e-6  # solver tolerances: for validation, and for the final model


class Lifted:
    """The Nyström lift φ(x) = Λ^−½·Vᵀ·k(x), where V·Λ·Vᵀ is the (m, m) kernel of the references.

    With every row a reference it is exact: Φ = V·Λ^½ and Φ·Φᵀ = K (Williams and Seeger, 2001).
    """

    def __init__(self, prepared: Prepared, settings: Hyperparameters) -> None:
        self._prepared = prepared
        self._kernel = prepared.kernel(settings)
        self._is_random = prepared.spec.kernel.lift == "random"
        # With every row a reference point the dual solver takes K itself, and needs no lift.
        self._design = self.design(prepared.rows)

    def design(self, rows: KernelInput) -> Floats:
        """What `solve`'s coefficients multiply: kernel rows if all rows are references, else Φ."""
        parts = (self._kernel.rows(rows[part]) for part in chunks(len(rows), 1024))
        if self._prepared.is_full or self._is_random:
            return np.vstack(list(parts))
        values, vectors = self._spectrum
        return np.vstack([part @ vectors / np.sqrt(values) for part in parts])

    def solve(self, C: float, tolerance: float = ROUGH) -> Solution:
        """The SVM at cost C: α∘y, (n,), if every row is a reference, and otherwise w, (m,)."""
        book = self._prepared.book
        solver = solve_dual if self._prepared.is_full else solve_primal
        return solver(self._design, signs(book), C * book.weight * book.independence(), tolerance)

    def predictor(self, solution: Solution) -> Predictor:
        """One block that stores V, Λ and w, for the margin w·φ(x) + b."""
        prepared = self._prepared
        values, vectors = self._spectrum
        if prepared.is_full:  # w = Φᵀ(α∘y), with Φ = V·Λ^½
            w = solution.coefficients @ vectors * np.sqrt(values)
            solution = replace(solution, coefficients=w)
        block = KernelBlock(
            name="composite",
            weight=1.0,
            kernel=self._kernel.with_means(prepared.rows, prepared.book.weight),
            eigenvalues=values,
            eigenvectors=None if self._is_random else vectors,
            w=solution.coefficients,
        )
        book, partition = prepared.book, prepared.partition
        return assemble(book, partition, prepared.rows, [block], solution.intercept)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        if self._is_random:  # ΦᵀΦ has the eigenvalues of ΦΦᵀ
            return positive_spectrum(self._design.T @ self._design)
        if self._prepared.is_full:
            return positive_spectrum(self._design)
        return positive_spectrum(self._kernel.rows(self._prepared.rows[self._prepared.references]))
