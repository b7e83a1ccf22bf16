"""The outcome definition: which loans count as bad, which as good, and which are excluded."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lendkern.arrays import Bools, Floats
from lendkern.data.schema import OutcomeCount, WarningMessage
from lendkern.data.spec import Outcomes, Spec, outcome_list
from lendkern.errors import InvalidInputError, excerpt
from lendkern.readers.columns import EncodedColumn
from lendkern.readers.table import Table
from lendkern.values import EMPTY_WORDS, outcome_key

Counted = Literal["bad", "good", "running", "excluded"]

MAX_LISTED = 50
MANY_BLANKS = 0.1
MOSTLY = 2 / 3


@dataclass(frozen=True)
class OutcomeLabels:
    """Each row's outcome, and how each value of the outcome column was counted."""

    bad: Bools
    known: Bools  # bad, good or running
    running: Bools
    blank: Bools
    counts: tuple[OutcomeCount, ...]  # the commonest first
    absent: list[str]  # values that the spec names, and no row has
    unmapped: list[str]  # values that rows have, and the spec does not name


def read_outcomes(table: Table, name: str, spec: Spec) -> OutcomeLabels:
    """Label each row as bad, good, running or excluded, by the spec's outcome values.

    A spelling of empty is a blank, unless the spec names it, or it is the - beside a +.
    """
    sides: dict[Counted, Outcomes] = {
        "bad": outcome_list(spec.bad),
        "good": outcome_list(spec.good),
        "running": outcome_list(spec.running),
        "excluded": outcome_list(spec.exclude),
    }
    named = {
        None if value is None else outcome_key(value): side
        for side, values in sides.items()
        for value in values
    }
    entries = EncodedColumn.of(table.columns[name])
    empty = EMPTY_WORDS - named.keys() - ({"-"} if "+" in entries.texts else set())
    keys = [None if key in empty else key for key in map(outcome_key, entries.texts)]
    other: Counted = "good" if spec.good is None else "excluded"
    counted = [named.get(key, "excluded" if key is None else other) for key in keys]

    rows: Counter[str | None] = Counter()
    described: dict[str | None, tuple[str | None, Counted]] = {}
    sizes = np.bincount(entries.codes, minlength=len(keys))
    for index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        key = keys[index]
        rows[key] += int(sizes[index])
        text = excerpt(entries.texts[index]) if key else None
        described.setdefault(key, (text, counted[index]))
    counts: Counter[tuple[str | None, Counted]] = Counter()
    for rank, (key, size) in enumerate(rows.most_common()):
        value, side = described[key]
        counts[value if rank < MAX_LISTED else "(others)", side] += size

    declared = [v for side in ("bad", "good", "running") for v in sides[side] if v is not None]
    return OutcomeLabels(
        bad=(np.array(counted) == "bad")[entries.codes],
        known=(np.array(counted) != "excluded")[entries.codes],
        running=(np.array(counted) == "running")[entries.codes],
        blank=np.array([key is None for key in keys])[entries.codes],
        counts=tuple(OutcomeCount(value=v, rows=n, counted_as=s) for (v, s), n in counts.items()),
        absent=[str(value) for value in declared if outcome_key(value) not in rows],
        unmapped=[str(described[key][0]) for key in rows if key is not None and key not in named],
    )


def require_a_default(outcomes: OutcomeLabels, spec: Spec) -> None:
    if outcomes.blank.all() and not outcomes.known.any():
        detail = f"There are no rows with an outcome: {spec.target} is always empty."
        raise InvalidInputError("no_rows", detail)
    if not outcomes.bad.any():
        values = _quoted(count.value for count in outcomes.counts)
        raise InvalidInputError(
            "one_class",
            f"No loan has {spec.target} = {_bad_values(spec)}, the value given as bad, so there is "
            f"only one outcome class. The column holds {values}.",
        )


def require_every_status(outcomes: OutcomeLabels, spec: Spec) -> None:
    """Refuse a timed book with a status of no given meaning, other than the one for "repaid".

    Leaving out running loans, or counting them as repaid, would bend every curve.
    """
    if spec.is_timed and len(outcomes.unmapped) > (spec.good is None):
        values = ", ".join(map(repr, outcomes.unmapped[:MAX_LISTED]))
        raise InvalidInputError(
            "unmapped_outcomes",
            f"{spec.target} has values whose meaning is not given: {values}. List each under bad, "
            "good, running or exclude.",
        )


def require_both_outcomes(bad: Bools, spec: Spec) -> None:
    if bad.all() or not bad.any():
        cause = "Every loan" if bad.any() else "No loan"
        raise InvalidInputError(
            "one_class",
            f"{cause} with an outcome and a weight has {spec.target} = {_bad_values(spec)}, so "
            "there is only one outcome class. Training needs both defaults and good loans. "
            "If a blank, or a text such as - or NA, stands for one, list it in good or bad.",
        )


def outcome_warnings(
    outcomes: OutcomeLabels, included: Bools, weight: Floats, spec: Spec
) -> Iterator[WarningMessage]:
    """Warn of signs that the outcome is defined wrongly. `included` marks the training rows."""
    name, bad = spec.target, outcomes.bad[included]
    if min(bad.mean(), np.average(bad, weights=weight[included])) > MOSTLY:
        yield WarningMessage(
            code="mostly_bad",
            message=f"{bad.mean():.1%} of the loans count as defaults, so the outcome is probably "
            f"inverted. Check that {name} = {_bad_values(spec)} really means default, and train "
            "again if it does not.",
        )
    good = [count.value for count in outcomes.counts if count.counted_as == "good"]
    if spec.good is None and len(good) > 1:
        yield WarningMessage(
            code="several_outcomes",
            message=f"{name} has {len(good)} values beside the bad, and all count as good: "
            f"{_quoted(good)}. List every default under bad, the repaid under good, and loans "
            "that are still open under running.",
        )
    if outcomes.absent:
        yield WarningMessage(
            code="outcome_not_found",
            message=f"No loan has {name} = {_quoted(outcomes.absent)}. Check the spelling in bad, "
            "good and running: "
            f"the column holds {_quoted(count.value for count in outcomes.counts)}.",
        )
    if (blank := outcomes.blank & ~outcomes.known).mean() >= MANY_BLANKS:
        yield WarningMessage(
            code="blank_outcomes",
            message=f"{name} is blank in {blank.sum():,} rows ({blank.mean():.0%}), which are left "
            "out. If a blank means default or repaid, add null to bad or to good.",
        )


def _bad_values(spec: Spec) -> str:
    return _quoted(
        (None if value is None else str(value) for value in outcome_list(spec.bad)), " or "
    )


def _quoted(values: Iterable[str | None], between: str = ", ") -> str:
    shown = ("a blank" if text is None else repr(excerpt(text, 30)) for text in list(values)[:8])
    return excerpt(between.join(shown), 300)
