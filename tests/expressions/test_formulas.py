"""Formulas on whole columns, against plain Python for one applicant at a time."""

import math
import operator
import random
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
import pytest

from lendkern.data.fields import Fields, sent_in
from lendkern.data.schema import Feature, Schema, resolver
from lendkern.expressions.parser import parse

NAMES, SPECIAL = ("x", "min", "round"), -999
SCHEMA = Schema(features=[Feature(name=n, kind="numeric", special=(SPECIAL,)) for n in NAMES])
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def computed(text, rows):
    fields = Fields(SCHEMA, np.array(rows, float), sent_in([]))
    values = fields.evaluate(parse(text, resolver(SCHEMA.features)).tree)
    return [None if math.isnan(value) else value for value in values.tolist()]


def spreadsheet_round(number, digits):
    shown, unit = Decimal(f"{number:.15g}"), Decimal(1).scaleb(-digits)
    return float(shown.quantize(unit, ROUND_HALF_UP, Context(prec=400)))


def random_formula(rng, depth):
    """Return a formula's text, and a function that computes it for one row."""
    if depth == 0 or rng.random() < 0.15:
        column, number = rng.randrange(len(NAMES)), rng.choice([0, 0.5, 3, 2.675])
        field = NAMES[column], lambda row: None if row[column] == SPECIAL else row[column]
        return field if rng.random() < 0.7 else (str(number), lambda row: number)
    sign, digits = rng.choice(list(OPERATORS)), rng.randint(-1, 3)
    template, function = rng.choice(
        [
            (f"({{}} {sign} {{}})", OPERATORS[sign]),
            (f"({{}} {sign} {{}})", OPERATORS[sign]),
            ("-{}", operator.neg),
            ("abs({})", abs),
            ("min({}, {})", min),
            ("max({}, {}, {})", max),
            (f"round({{}}, {digits})", lambda number: spreadsheet_round(number, digits)),
        ]
    )
    parts = [random_formula(rng, depth - 1) for _ in range(template.count("{}"))]

    def compute(row):
        arguments = [part(row) for _, part in parts]
        if None in arguments or (function is operator.truediv and arguments[1] == 0):
            return None
        return function(*arguments)

    return template.format(*(text for text, _ in parts)), compute


def test_random_formulas_give_what_python_gives():
    rng, seen = random.Random(0), set()
    choices = [None, SPECIAL, 0, 1, -2.5, 0.285, 1.005, 15, -45, 100]
    rows = [rng.choices(choices, k=len(NAMES)) for _ in range(40)]
    for _ in range(500):
        text, compute = random_formula(rng, 3)
        expected = list(map(compute, rows))
        assert computed(text, rows) == expected, text
        seen.update(expected)
    assert None in seen and len(seen) > 500


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round(2.675, 2)", 2.68),
        ("round(-2.675, 2)", -2.68),
        ("round(2.67499999999999, 2)", 2.67),
        ("round(2.5)", 3.0),
        ("round(-0.5)", -1.0),
        ("round(-0.4)", 0.0),
        ("round(0)", 0.0),
        ("round(0.285 * 100)", 29.0),
        ("round(12500, -3)", 13000.0),
        ("round(123456789012345.5)", 123456789012346.0),
        ("round(1e300, 15)", 1e300),
        ("round(5e-324, -15)", 0.0),
        ("min(3, 1, 2)", 1.0),
        ("max(1, 1 / 0)", None),
        ("max(x, 1)", None),
        ("min(1, min)", None),
        ("abs(x)", None),
        ("round(x)", None),
        ("max(" + "1," * 990 + "2)", 2.0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_functions_at_their_edges(text, expected):
    assert repr(computed(text, [[None, SPECIAL, 0]])) == repr([expected])


@pytest.mark.parametrize("digits", range(-15, 16))
def test_rounding_agrees_with_decimals_at_and_beside_each_half_and_keeps_the_order(digits):
    rng, numbers = random.Random(digits), []
    for _ in range(300):
        half = Decimal(f"{rng.randrange(10 ** rng.randint(0, 14))}.5").scaleb(-digits)
        context = Context(prec=15)
        numbers += map(float, [half, -half, half.next_minus(context), half.next_plus(context)])
    numbers.sort()
    rounded = computed(f"round(x, {digits})", [[number, 0, 0] for number in numbers])
    assert rounded == [spreadsheet_round(number, digits) for number in numbers]
    assert rounded == sorted(rounded)
