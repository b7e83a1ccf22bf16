"""A spec's derived columns: checked, and computed by the code that computes them at scoring."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lendkern.data.fields import Fields
from lendkern.data.schema import Feature, Schema, resolver
from lendkern.data.spec import FeatureSpec, Spec
from lendkern.datasets.features import LARGEST_VALUE, FeatureColumn, with_range
from lendkern.errors import FieldError, InvalidInputError, excerpt
from lendkern.expressions.grammar import ExpressionError
from lendkern.expressions.parser import Expression, Tree, parse
from lendkern.readers.columns import EncodedColumn, NumberReader
from lendkern.readers.table import Table
from lendkern.values import name_key

Sign = int | None  # +1 for never negative, −1 for never positive, 0 for zero; None if unknown

_DIRECTIONS = {"increasing": 1, "decreasing": -1, None: None}


def derived_columns(
    table: Table,
    spec: Spec,
    columns: list[FeatureColumn],
    roles: dict[str, str],
    numbers: NumberReader,
) -> Iterator[FeatureColumn]:
    if not spec.derived:
        return
    sources = [column.feature for column in columns]
    made = [_feature(name, spec, table, sources, roles) for name in spec.derived]
    if len({name_key(feature.name) for feature in made}) < len(made):
        raise _invalid("derived", "names one column twice")
    schema = Schema(features=(*sources, *made))

    def sent(name: str) -> Sequence[Any]:
        own = table.require(name, "derived")
        if schema.readable_fields[name].kind != "numeric":
            return list(EncodedColumn.of(table.columns[own]).map(str).tolist())
        values, unread = numbers.read(own)
        table.refuse("not_a_number", own, unread, "{} is not a number, and a formula reads it")
        return list(values.tolist())

    read = {name for expression in schema.derived.values() for name in expression.reads}
    table.require_intact_rows({table.require(name, "derived") for name in read})
    X = np.full((len(schema.scored), len(table)), np.nan)
    for column in columns:
        if column.values is not None and column.feature.name in read:
            X[schema.column_index[column.feature.name]] = column.values
    fields = Fields(schema, X.T, sent)
    fields.derive()
    for feature in made:
        _check_directions(feature, fields)
        values = X[schema.column_index[feature.name]].clip(-LARGEST_VALUE, LARGEST_VALUE)
        if np.isnan(values).all():
            raise _invalid(f"derived.{feature.name}", "cannot be computed for any loan")
        yield FeatureColumn(with_range(feature, values), values)


def _feature(
    name: str, spec: Spec, table: Table, sources: list[Feature], roles: dict[str, str]
) -> Feature:
    field, allowed = f"derived.{excerpt(name)}", set(map(name_key, spec.allow_columns))
    if table.find(name) is not None:
        raise _invalid(field, "is a column of the table already; remove it there, or rename this")
    guarded = [f.name for f in sources if f.kind == "audit" or f.protected]
    refusals = dict.fromkeys(spec.derived, "is derived itself, so write its formula out")
    refusals |= {own: f"is the {role} column, which is never read" for role, own in roles.items()}
    refusals |= {f.name: "is a benchmark, never scored" for f in sources if f.kind == "benchmark"}
    why = "is audited or protected, and is read only if allow_columns names it"
    refusals |= {own: why for own in guarded if name_key(own) not in allowed}
    try:
        expression = parse(spec.derived[name], resolver(sources, refusals))
    except ExpressionError as error:
        raise _invalid(field, str(error)) from None
    given = (own for key, own in spec.features.items() if name_key(key) == name_key(name))
    options = next(given, FeatureSpec())
    unfit = options.model_dump(exclude_defaults=True, exclude={"monotonic", "protected", "kind"})
    if unfit or options.kind not in (None, expression.type):
        raise _invalid(f"features.{name}", "is derived, and takes only monotonic and protected")
    return Feature(
        name=name,
        kind=expression.type,
        monotonic=options.monotonic,
        protected=options.protected or bool(expression.reads.keys() & set(guarded)),
        expression=spec.derived[name],
    )


def _check_directions(made: Feature, fields: Fields) -> None:
    """A source's direction survives if the derived column moves with it, and risk with that."""
    expression: Expression = fields.schema.derived[made.name]
    for source in (f for f in fields.schema.scored if f.monotonic and f.name in expression.reads):
        _, trend = _signs(expression.tree, source.name, fields)
        needed = _times(trend, _DIRECTIONS[source.monotonic])
        if trend != 0 and (needed is None or needed != _DIRECTIONS[made.monotonic]):
            way = "increasing" if needed == 1 else "decreasing"
            remedy = f"Declare {made.name} monotonic {way}" if needed else "Use a simpler formula"
            why = (
                f"could undo the direction of {source.name}. {remedy}, or leave {source.name} free"
            )
            raise _invalid(f"derived.{made.name}", why)


def _signs(tree: Tree, source: str, fields: Fields) -> tuple[Sign, Sign]:
    """Find the sign of a formula's value, and that of its change as `source` grows.

    A field is taken to keep the sign that it has in the book.
    """
    operation, *operands = tree
    if operation == "number":
        return int(np.sign(operands[0])), 0
    if operation in ("code", "quantity", "flag"):
        values = fields.evaluate(("quantity" if operation == "code" else operation, operands[0]))
        sign = 1 if not (values < 0).any() else -1 if not (values > 0).any() else None
        return sign, int(operands[0] == source)
    if operation in ("null", "among", "same"):  # being empty is a state outside the order
        return 1, None if operation != "null" and source in operands else 0
    subtrees = operands[:1] if operation in ("in", "round") else operands
    signs, trends = zip(*(_signs(subtree, source, fields) for subtree in subtrees), strict=True)
    if operation in ("min", "max"):
        return _extreme(signs, 1 if operation == "max" else -1), reduce(_plus, trends)
    a, da = signs[0], trends[0]
    if operation == "round":
        return a, da
    if operation == "abs":
        return 1, _times(a, da)
    if operation in ("not", "in"):
        return 1, _times(da, -1 if operation == "not" else None)
    b, db = signs[1], trends[1]
    if operation in ("+", "and", "or"):
        return _plus(a, b), _plus(da, db)
    if operation in ("*", "/"):
        change = _plus(_times(da, b), _times(_times(a, db), 1 if operation == "*" else -1))
        return _times(a, b), None if operation == "/" and b is None and db != 0 else change
    gap = _plus(da, _times(db, -1))
    if operation == "-":
        return _plus(a, _times(b, -1)), gap
    return 1, _times(gap, {">": 1, "<": -1, "=": None}[operation[0]])


def _extreme(signs: Sequence[Sign], side: int) -> Sign:
    """Find the sign of a maximum (`side` is +1) or of a minimum (−1), from its arguments' signs."""
    if side in signs or 0 in signs:
        return side
    return None if None in signs else -side


def _times(a: Sign, b: Sign) -> Sign:
    return 0 if 0 in (a, b) else None if a is None or b is None else a * b


def _plus(a: Sign, b: Sign) -> Sign:
    return b if a == 0 else a if b in (0, a) else None


def _invalid(field: str, why: str) -> InvalidInputError:
    return InvalidInputError.of("invalid_spec", [FieldError(field, why)])
