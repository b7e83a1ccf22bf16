"""From a table and a spec to a loan book."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from lendkern.datasets.features import Column, read_column
from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.model.arrays import Bools, Floats, Ints, Texts
from lendkern.model.book import Book, Links
from lendkern.model.schema import LINKS, Notice, Schema
from lendkern.model.spec import FeatureSpec, Spec
from lendkern.model.values import EMPTY_WORDS, outcome_key
from lendkern.tables.columns import Distinct, NumberReader
from lendkern.tables.dates import read_dates
from lendkern.tables.table import Table

LARGEST_WEIGHT = 1e15


def expected_columns(spec: Spec) -> list[str]:
    return [*filter(None, (spec.target, spec.id, spec.weight, spec.date)), *spec.features]


def make_book(table: Table, spec: Spec, links: Table | None = None) -> Book:
    if not len(table):
        raise InvalidInput("no_rows", "There are no rows to train on.")
    roles = _roles(table, spec)
    table.require_whole()
    bad, known, warnings = _outcomes(table, roles["target"], spec)
    weight = _weights(table, roles.get("weight"), known, spec)
    ids = _ids(table, roles["id"]) if "id" in roles else None
    kept = known & (weight > 0)
    require_both_outcomes(bad[kept], spec)
    left_out = Counter(no_outcome=int((~known).sum()), zero_weight=int((known & ~kept).sum()))

    loans = table.only(kept)
    numbers = NumberReader(loans, spec.read.decimal)
    columns = list(_columns(loans, spec, set(roles.values()), numbers))
    scored = [column.values for column in columns if column.values is not None]
    schema = Schema(features=tuple(c.feature for c in columns), role_columns=tuple(roles.values()))
    _check_schema(schema, spec, has_links=links is not None)
    reading = {"decimal": numbers.decimal, "skipped": table.reading.skipped | dict(+left_out)}
    return Book(
        schema=schema,
        X=np.column_stack(scored),
        bad=bad[kept],
        weight=weight[kept],
        ids=None if ids is None else ids[kept],
        dates=read_dates(loans, roles["date"], spec.read.date_order) if "date" in roles else None,
        links=None if links is None else _links(links, ids, kept, spec),
        audit={c.feature.name: c.texts for c in columns if c.texts is not None},
        reading=table.reading.model_copy(update=reading),
        warnings=(*warnings, *(column.notice for column in columns if column.notice)),
    )


def require_both_outcomes(bad: Bools, spec: Spec) -> None:
    if bad.all() or not bad.any():
        cause = "Every loan" if bad.any() else "No loan"
        raise InvalidInput(
            "one_class",
            f"{cause} with an outcome and a weight has {spec.target} = {excerpt(spec.bad)!r}, so "
            "there is only one outcome class. Training needs both defaults and good loans.",
        )


def read_links(links: Table, decimal: str | None) -> tuple[Texts, Texts, Floats]:
    links.require_whole()
    a, b = (Distinct.of(links.columns[links.require(end, "links")]).ids() for end in "ab")
    if (own := links.find("weight")) is None:
        return a, b, np.ones(len(links))
    weight, unread = NumberReader(links, decimal).read(own)
    wrong = unread | (weight < 0) | (weight > LARGEST_WEIGHT)
    links.refuse("invalid_weight", own, wrong, "{} is negative or not a number")
    return a, b, np.nan_to_num(weight, nan=1.0)


def distinct_links(a: Ints, b: Ints, weight: Floats) -> Links | None:
    """A pair given twice, in either order, counts once with its greater weight."""
    pairs = pl.DataFrame({"a": np.minimum(a, b), "b": np.maximum(a, b), "weight": weight})
    pairs = pairs.filter((pl.col("a") != pl.col("b")) & (pl.col("a") >= 0) & (pl.col("weight") > 0))
    pairs = pairs.group_by("a", "b").max().sort("a", "b")
    return Links(*(column.to_numpy(writable=True) for column in pairs)) if len(pairs) else None


def _roles(table: Table, spec: Spec) -> dict[str, str]:
    roles = {"target": table.require(spec.target, "target", "unknown_target")}
    for role in ("id", "weight", "date"):
        if (name := getattr(spec, role)) is not None:
            if (own := table.require(name, role)) in roles.values():
                raise InvalidInput.of("invalid_spec", [Fault(role, f"{own} has another role")])
            roles[role] = own
    return roles


def _outcomes(table: Table, name: str, spec: Spec) -> tuple[Bools, Bools, list[Notice]]:
    entries, wanted = Distinct.of(table.columns[name]), outcome_key(spec.bad)
    keys = [outcome_key(text) for text in entries.texts]
    bad = np.array([key == wanted for key in keys])[entries.place]
    known = np.array([key not in EMPTY_WORDS for key in keys])[entries.place] | bad
    others = {
        k: t for k, t in zip(keys, entries.texts, strict=True) if k not in {wanted, *EMPTY_WORDS}
    }
    listed = excerpt(", ".join(repr(excerpt(text, 30)) for text in list(others.values())[:8]), 300)
    if not known.any():
        raise InvalidInput("no_rows", f"There are no rows with an outcome: {name} is always empty.")
    if not bad.any():
        raise InvalidInput(
            "one_class",
            f"No loan has {name} = {excerpt(spec.bad)!r}, the value given as bad, so there is only "
            f"one outcome class. The column holds {listed}.",
        )
    message = (
        f"{name} has {len(others)} values beside the bad one, and all count as good: {listed}."
    )
    return bad, known, [Notice(code="several_outcomes", message=message)] * (len(others) > 1)


def _weights(table: Table, name: str | None, needed: Bools, spec: Spec) -> Floats:
    if name is None:
        return np.ones(len(table))
    weight, _ = NumberReader(table, spec.read.decimal).read(name)
    wrong = needed & ~((weight >= 0) & (weight <= LARGEST_WEIGHT))
    table.refuse("invalid_weight", name, wrong, "{} is no weight: it is negative or not a number")
    return np.nan_to_num(weight)


def _ids(table: Table, name: str) -> Texts:
    ids = Distinct.of(table.columns[name]).ids()
    keys = pl.Series(ids.tolist(), dtype=pl.String)
    repeated = (~keys.is_first_distinct() & keys.is_not_null()).to_numpy()
    table.refuse("duplicate_id", name, repeated, "{} is a duplicate id; an earlier row has it too")
    return ids


def _columns(table: Table, spec: Spec, roles: set[str], numbers: NumberReader) -> Iterator[Column]:
    declared = {table.require(name, f"features.{excerpt(name)}"): name for name in spec.features}
    for own in roles & declared.keys():
        if spec.features[declared[own]].kind not in (None, "ignore"):
            fault = Fault(
                f"features.{own}", "is the outcome, id, weight or date, and is never scored"
            )
            raise InvalidInput.of("invalid_spec", [fault])
    names = [own for own in table.columns if own not in roles]
    for own in names:
        name = declared.get(own, own)
        options = spec.features.get(name, FeatureSpec())
        yield read_column(table, own, name, options, numbers, spare=len(names) > 1)


def _check_schema(schema: Schema, spec: Spec, has_links: bool) -> None:
    if not schema.scored:
        raise InvalidInput("no_features", "No column is left to score. Declare a column's kind.")
    if has_links and LINKS in schema.place:
        raise InvalidInput("invalid_spec", f"With links, no scored column may be named {LINKS!r}.")
    why = "is protected, and forbid_protected is set; give it the kind audit or ignore"
    faults = [Fault(feature.name, why) for feature in schema.scored if feature.protected]
    if spec.forbid_protected and faults:
        raise InvalidInput.of("protected_column", faults)


def _links(links: Table, ids: Texts | None, kept: Bools, spec: Spec) -> Links | None:
    """Links to rows that were left out go with them."""
    if not len(links):
        return None
    if ids is None:
        raise InvalidInput.of(
            "invalid_spec", [Fault("id", "links need the column of customer ids")]
        )
    rows = dict(zip(ids.tolist(), np.where(kept, kept.cumsum() - 1, -1).tolist(), strict=True))
    rows.pop(None, None)
    *named, weight = read_links(links, spec.read.decimal)
    a, b = (np.array([rows.get(customer, -2) for customer in end.tolist()]) for end in named)
    for end, found in (("a", a), ("b", b)):
        own = links.require(end, "links")
        links.refuse("unknown_link_id", own, found == -2, "a link names the unknown id {}")
    return distinct_links(a, b, weight)
