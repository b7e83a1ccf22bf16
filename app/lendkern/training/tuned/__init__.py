"""The tuned recipe: many small blocks, weighted by the evidence. docs/method.md explains it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.json_types import JsonObject
from lendkern.training.parallel import parallel_map
from lendkern.training.recipe import (
    Fitted,
    Progress,
    Split,
    Splits,
    assemble,
    effective_sample_weight,
    held_out_links,
    not_converged,
    signs,
)
from lendkern.training.refusals import refuse_what_the_method_lacks
from lendkern.training.tuned.blend import Blender
from lendkern.training.tuned.choice import choose
from lendkern.training.tuned.joint import ready_to_explain
from lendkern.training.tuned.members import Member, combine
from lendkern.training.tuned.network import Linking, Network, linkings
from lendkern.training.tuned.stages import Stages
from lendkern.training.tuned.tree_stages import TreeStages

PORTIONS = (0.25, 0.5, 1.0)  # of the forest's trees; each is a member
MEMBERS = ("additive", "smooth", "rules", "local", "forest", "forest", "forest")
USUAL_SHARES = (0.3, 0.5, 0.0, 0.0, 0.0, 0.1, 0.1)
REFINEMENTS = ([3], [2], [6], [4, 5, 6])  # local, rules, the whole forest, and any of it
LOCAL_FROM_ROWS = 2_000  # a smaller book cannot tell the local kernel's gain from luck
NEEDED_LINK_GAIN = 0.001  # of AUC


@dataclass(frozen=True)
class _Trial:
    """One fold's test rows."""

    margins: Floats  # (members, rows); a member that the fold lacks has those of a plainer one
    offered: list[bool]  # for each member
    links: Floats  # (linkings, rows): what each adds to the margins


def fit_tuned(book: Book, spec: Spec, splits: Splits | None, progress: Progress) -> Fitted:
    """The predictor on all rows, and out-of-sample margins for `splits.rows`."""
    refuse_what_the_method_lacks(book, spec)
    stages, links = Stages.of(book, spec), linkings(book, spec, validated=splits is not None)
    shares = np.array([name == "smooth" for name in MEMBERS], float)
    link, held_out, unlinked = 0, None, None
    if splits is not None:
        progress(0.05, "Validating")
        # Several folds share the book's cells and knots. A single one may be a test out of time.
        shared = stages if len(splits.pairs) > 1 else None
        trials = parallel_map(_trial, [(book, spec, shared, pair, links) for pair in splits.pairs])
        shares, unlinked = _blend(trials, book, splits)
        candidates = unlinked + np.hstack([trial.links for trial in trials])
        outcomes = book.bad[splits.rows], book.weight[splits.rows], _parts(book, splits)
        link, held_out = choose(candidates, [NEEDED_LINK_GAIN] * len(candidates), *outcomes)

    progress(0.6, "Fitting on all rows")
    members = _members(stages, shares)
    rows, partition = stages.columns.rows, stages.columns.partition
    blocks, intercept = combine([(share, member) for _, share, member in members], rows)
    blocks = [ready_to_explain(block, stages.columns, book.weight) for block in blocks]
    if links:
        blocks.append(Network(book, stages.additive.margins(rows)).block(links[link]))
    named = {name: sum(s for n, s, _ in members if n == name) for name, _, _ in members}
    converged = all(member.converged for _, _, member in members)
    settings: JsonObject = {
        "variant": _variant(named),
        "shares": {name: round(share, 4) for name, share in named.items()},
        "loss": "logistic",
        "lift": spec.kernel.lift,
        "C": spec.C or 1.0,
        "link_gamma": links[link].weight if links else None,
        "link_reach": links[link].reach if links else None,
        "converged": converged,
    }
    predictor = assemble(book, partition, rows, blocks, intercept)
    return Fitted(predictor, held_out, unlinked, settings, [not_converged()] * (not converged))


def _trial(
    book: Book, spec: Spec, shared: Stages | None, split: Split, links: list[Linking]
) -> _Trial:
    stages = shared.on(split[0]) if shared else Stages.of(book.take(split[0]), spec)
    test = stages.columns.partition.rows(book.X[split[1]])
    grown = TreeStages(stages)
    forest = grown.forest(1.0)
    promising = len(book) >= LOCAL_FROM_ROWS and stages.has_local_structure(grown.rules, forest)
    local = stages.local if promising else None
    found = [stages.additive, stages.smooth, grown.rules, local]
    margins = [
        member.margins(test) for member in (stages.additive, stages.smooth or stages.additive)
    ]
    margins += [member.margins(test) if member else margins[1] for member in found[2:]]
    margins += forest.staged_margins(test, PORTIONS) if forest else [margins[1]] * len(PORTIONS)
    added = np.zeros((max(len(links), 1), len(test)))
    if links and (vectors := held_out_links(book, split)) is not None:
        network = Network(stages.book, stages.additive.margins(stages.columns.rows))
        added = np.array([vectors @ network.effects(linking) for linking in links])
    offered = [member is not None for member in (*found, *[forest] * len(PORTIONS))]
    return _Trial(np.array(margins), offered, added)


def _blend(trials: list[_Trial], book: Book, splits: Splits) -> tuple[Floats, Floats]:
    """Each member's share, and the blended margins. A member needs most folds to offer it."""
    offered = np.mean([trial.offered for trial in trials], axis=0) > 0.5
    usual, places = np.array(USUAL_SHARES)[offered], np.flatnonzero(offered)
    refinements = [np.flatnonzero(np.isin(places, members)).tolist() for members in REFINEMENTS]
    blender = Blender(usual / usual.sum(), refinements)
    margins = np.hstack([trial.margins[offered] for trial in trials])
    y, weight = signs(book)[splits.rows], effective_sample_weight(book)[splits.rows]
    shares = np.zeros(len(MEMBERS))
    shares[offered], blended = blender.blend(margins, y, weight, _parts(book, splits))
    return shares, blended


def _parts(book: Book, splits: Splits) -> Ints:
    """Each held-out row's part. A single holdout is dealt out a customer at a time."""
    if book.groups is None or len(splits.pairs) > 1:
        return splits.parts
    return np.unique(book.groups[splits.rows], return_inverse=True)[1] % 4


def _members(stages: Stages, shares: Floats) -> list[tuple[str, float, Member]]:
    """Those with a share, fitted on all rows. A plainer one stands in for any that is lacking."""
    grown = TreeStages(stages)
    fitters: list[Callable[[], Member | None]] = [
        lambda: stages.additive,
        lambda: stages.smooth,
        lambda: grown.rules,
        lambda: stages.local,
        *(partial(grown.forest, portion) for portion in PORTIONS),
    ]
    members = []
    for wanted in np.flatnonzero(shares).tolist():
        place, member = next((p, found) for p in (wanted, 1, 0) if (found := fitters[p]()))
        members.append((MEMBERS[place], float(shares[wanted]), member))
    return members


def _variant(shares: dict[str, float]) -> str:
    """One name for the blend, after its costliest member."""
    if "local" in shares:
        return "local"
    if shares.get("forest", 0) >= 0.5:
        return "many segments"
    if shares.keys() & {"rules", "forest"}:
        return "few segments"
    return "smooth" if "smooth" in shares else "additive"
