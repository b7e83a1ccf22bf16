"""The value of a condition or formula for many applicants at once, in floating point."""

from functools import reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lendkern.expressions.parser import SIGNIFICANT_DIGITS, Tree

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_EXTREMES = {"min": np.minimum, "max": np.maximum}


class FieldSource(Protocol):
    """The fields of n applicants, each as an array of length n."""

    def __len__(self) -> int: ...

    def is_null(self, name: str) -> Any:
        """Tell for each applicant whether the field is not supplied."""

    def read(self, reader: str, name: str) -> Any:
        """Return a field as `code`, `quantity` or `flag` (see `Tree`), or as category `keys`."""


def evaluate(tree: Tree, applicants: FieldSource) -> NDArray[np.float64]:
    """Compute an expression for each applicant.

    Returns n numbers, with 1 for true and 0 for false, and NaN where it cannot be evaluated.
    """
    with np.errstate(all="ignore"):
        values = _value(tree, applicants)
    return np.asarray(values if np.ndim(values) else np.full(len(applicants), values))


def _value(tree: Tree, applicants: FieldSource) -> Any:
    """Compute one node. Adding 0·x to a result makes it NaN wherever x is NaN or infinite."""
    operation, *operands = tree
    match operation:
        case "number":
            return np.float64(operands[0])
        case "code" | "quantity" | "flag":
            return applicants.read(operation, operands[0])
        case "null":
            return 1.0 * applicants.is_null(operands[0])
        case "among":
            name, listed = operands
            matches = map(listed.__contains__, applicants.read("keys", name).tolist())
            return np.fromiter(matches, float, len(applicants)) * ~applicants.is_null(name)
        case "same":
            one, other = (applicants.read("keys", name) for name in operands)
            return 1.0 * ((one == other) & (one != ""))
        case "in":
            member = _value(operands[0], applicants)
            return np.equal.outer(member, operands[1]).any(axis=-1) + _failed(operands[0], member)
        case "not":
            return 1 - _value(operands[0], applicants)
    left = _value(operands[0], applicants)
    if operation in _ARITHMETIC:
        result = _ARITHMETIC[operation](left, _value(operands[1], applicants))
    elif operation in _EXTREMES:
        others = (_value(operand, applicants) for operand in operands[1:])
        result = reduce(_EXTREMES[operation], others, left)
    elif operation == "abs":
        result = np.abs(left)
    elif operation == "round":
        result = _round_half_away(left, operands[1])
    else:
        right = _value(operands[1], applicants)
        if operation in _ORDERINGS:
            return _ORDERINGS[operation](left, right) + (0 * left + 0 * right)
        if operation == "==":
            return (left == right) + (_failed(operands[0], left) + _failed(operands[1], right))
        return np.where(left == (operation == "and"), right, left)
    return result + 0 * result


def _failed(tree: Tree, values: Any) -> Any:
    """Return NaN where a computation failed, and else 0. A null field just equals nothing."""
    return 0.0 if tree[0] == "code" else 0 * values


def _round_half_away(values: Any, digits: int) -> Any:
    """Round as a spreadsheet does: to 15 significant digits first, then halves away from zero.

    So 2.675 goes to 2.68, though the nearest float lies just below the half.
    """
    up, down = float(10 ** max(digits, 0)), float(10 ** max(-digits, 0))
    scaled = np.abs(values) * up / down
    last_digit = 10.0 ** (np.floor(np.log10(scaled)) + 1 - SIGNIFICANT_DIGITS)
    half = np.where(last_digit < 0.5, 0.5 - last_digit / 2, 0.5)
    whole = np.floor(scaled)
    rounded = np.copysign((whole + (scaled - whole >= half)) * down / up, values)
    return np.where(scaled < 10.0**SIGNIFICANT_DIGITS, rounded, values) + 0.0  # never −0
