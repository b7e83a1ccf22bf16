"""The Nyström lift of one kernel on one book, and the SVM on it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lendkern.arrays import Floats, chunks
from lendkern.model.cells import KernelInput
from lendkern.model.lift import KernelBlock
from lendkern.model.predictor import Predictor
from lendkern.training.exact.kernel import Hyperparameters, KernelBuilder
from lendkern.training.exact.svm import SvmSolution, solve_dual, solve_primal
from lendkern.training.recipe import assemble_predictor, signed_labels
from lendkern.training.spectra import positive_spectrum

ROUGH, FINE = 1e-3, 1e-6  # solver tolerances: for validation, and for the final model


class NystromLift:
    """The Nyström lift φ(x) = Λ^−½·Vᵀ·k(x), which makes the kernel SVM a linear one.

    V·Λ·Vᵀ is the eigendecomposition of K among the m reference points, and k(x) holds K between x
    and each of them. With every row a reference point the lift is exact: Φ = V·Λ^½ and Φ·Φᵀ = K
    (Williams and Seeger, 2001).
    """

    def __init__(self, builder: KernelBuilder, settings: Hyperparameters) -> None:
        self._builder = builder
        self._kernel = builder.kernel(settings)
        self._is_random = builder.spec.kernel.lift == "random"
        # With every row a reference point the dual solver takes K itself, and needs no lift.
        self._design = self.design(builder.rows)

    def design(self, rows: KernelInput) -> Floats:
        """Return the matrix that the SVM's coefficients multiply.

        That is Φ = k(x)·V·Λ^−½, or the rows of K itself if every row is a reference point.
        """
        parts = (self._kernel.rows(rows[part]) for part in chunks(len(rows), 1024))
        if self._builder.is_full or self._is_random:
            return np.vstack(list(parts))
        eigenvalues, eigenvectors = self._spectrum
        return np.vstack([part @ eigenvectors / np.sqrt(eigenvalues) for part in parts])

    def solve(self, C: float, tolerance: float = ROUGH) -> SvmSolution:
        """Solve the SVM at cost C: for α∘y, (n,), if all rows are references, else for w, (m,)."""
        book = self._builder.book
        solver = solve_dual if self._builder.is_full else solve_primal
        return solver(
            self._design,
            signed_labels(book),
            C * book.outcome_weight * book.independence(),
            tolerance,
        )

    def predictor(self, solution: SvmSolution) -> Predictor:
        """Build the predictor w·φ(x) + b, as one block that stores V, Λ and w."""
        builder = self._builder
        eigenvalues, eigenvectors = self._spectrum
        if builder.is_full:  # w = Φᵀ(α∘y), with Φ = V·Λ^½
            w = solution.coefficients @ eigenvectors * np.sqrt(eigenvalues)
            solution = replace(solution, coefficients=w)
        block = KernelBlock(
            name="composite",
            weight=1.0,
            kernel=self._kernel.with_means(builder.rows, builder.book.weight),
            eigenvalues=eigenvalues,
            eigenvectors=None if self._is_random else eigenvectors,
            w=solution.coefficients,
        )
        book, partition = builder.book, builder.partition
        return assemble_predictor(book, partition, builder.rows, [block], solution.intercept)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """Λ and V of K = V·Λ·Vᵀ on the reference points."""
        if self._is_random:  # ΦᵀΦ has the eigenvalues of ΦΦᵀ
            return positive_spectrum(self._design.T @ self._design)
        if self._builder.is_full:
            return positive_spectrum(self._design)
        return positive_spectrum(self._kernel.rows(self._builder.rows[self._builder.references]))
