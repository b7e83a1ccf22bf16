"""The tuned recipe: many small blocks, weighted by the evidence. docs/method.md explains it."""

import numpy as np

from lendkern.errors import Fault, InvalidInput
from lendkern.model.arrays import Floats
from lendkern.model.book import Book
from lendkern.model.spec import Spec
from lendkern.training.parallel import each
from lendkern.training.recipe import (
    Fitted,
    Progress,
    Split,
    Splits,
    assemble,
    held_out_links,
    not_converged,
)
from lendkern.training.tuned.choice import choose
from lendkern.training.tuned.joint import ready_to_explain
from lendkern.training.tuned.stages import FEW_SEGMENTS, HINGE, LOCAL, VARIANTS, Stages, margins

REFINED_FROM_ROWS = 2_000  # a smaller book cannot tell a refinement's gain from luck
NEEDED_GAIN = 0.003  # of AUC, for a variant to displace the smooth model
LINK_WEIGHTS = [0.0, 0.03, 0.1, 0.3, 1.0, 3.0]
UNVALIDATED_LINK_WEIGHT = 0.1


def fit_tuned(book: Book, spec: Spec, splits: Splits | None, progress: Progress) -> Fitted:
    """The predictor on all rows, and out-of-sample margins for `splits.rows`."""
    _refuse_exact_settings(spec)
    names = VARIANTS if len(book) >= REFINED_FROM_ROWS else VARIANTS[:2]
    link_weights = _link_weights(book, spec, validated=splits is not None)
    variant, link, held_out, unlinked = 0, 0, None, None
    if splits is not None:
        progress(0.05, "Validating")
        trials = each(_trial, [(book, spec, pair, names, link_weights) for pair in splits.pairs])
        plain, linked = (np.hstack(found) for found in zip(*trials, strict=True))
        outcomes = book.bad[splits.rows], book.weight[splits.rows], splits.parts
        variant, unlinked = choose(plain, [NEEDED_GAIN] * len(names), *outcomes)
        link, held_out = choose(unlinked + linked, [0.0] * len(linked), *outcomes)

    progress(0.6, "Fitting on all rows")
    stages = Stages(book, spec)
    refined = stages.variant(names[variant])
    solver = stages.on_all_rows(refined or stages.smooth)
    rows, partition = stages.columns.rows, stages.columns.partition
    blocks = [ready_to_explain(block, rows, book.weight) for block in solver.blocks()]
    blocks += stages.link_blocks(solver, link_weights[link : link + 1])
    settings = {
        "variant": names[variant] if refined else names[0],
        "loss": HINGE if names[variant] == HINGE else "logistic",
        "lift": spec.kernel.lift,
        "C": spec.C or 1.0,
        "link_gamma": link_weights[link] if link_weights else None,
        "converged": solver.converged,
    }
    predictor = assemble(book, partition, rows, blocks, solver.b)
    return Fitted(
        predictor, held_out, unlinked, settings, [not_converged()] * (not solver.converged)
    )


def _trial(
    book: Book, spec: Spec, split: Split, names: tuple[str, ...], link_weights: list[float]
) -> tuple[Floats, Floats]:
    """The test rows' margins under each variant, and what each link weight adds to them."""
    stages = Stages(book.take(split[0]), spec)
    test = stages.columns.partition.rows(book.X[split[1]], held_out_links(book, split))
    solvers = {name: stages.variant(name) or stages.smooth for name in names if name != LOCAL}
    if LOCAL in names:
        promising = stages.has_local_structure(solvers[FEW_SEGMENTS])
        solvers[LOCAL] = (promising and stages.variant(LOCAL)) or stages.smooth
    final = {s: stages.on_all_rows(s) if spec.C else s for s in solvers.values()}
    found = {s: margins(done.blocks(), test) + done.b for s, done in final.items()}
    links = [margins([block], test) for block in stages.link_blocks(stages.smooth, link_weights)]
    nothing = np.zeros((max(len(link_weights), 1), len(test)))
    return np.array([found[solvers[name]] for name in names]), np.array(links) if links else nothing


def _link_weights(book: Book, spec: Spec, validated: bool) -> list[float]:
    """The weights to try, whatever unit the links' own weights are in."""
    if book.links is None:
        return []
    if spec.kernel.link_gamma is not None:
        return [spec.kernel.link_gamma]
    unit = 1 / float(book.links.weight.mean()) if len(book.links.weight) else 1.0
    return [unit * weight for weight in (LINK_WEIGHTS if validated else [UNVALIDATED_LINK_WEIGHT])]


def _refuse_exact_settings(spec: Spec) -> None:
    given = spec.kernel.model_dump(include={"s", "gamma", "standardize"}, exclude_defaults=True)
    faults = [Fault(f"kernel.{name}", "applies to the method exact only") for name in given]
    if faults:
        raise InvalidInput.of("invalid_spec", faults)
