"""The grade and its terms, as fields that conditions read: `grade` and `terms.NAME`."""

import numpy as np

from lendkern.arrays import Floats, Texts
from lendkern.decisioning.policy import Policy
from lendkern.errors import excerpt
from lendkern.expressions.parser import Type
from lendkern.values import category_key

GRADE, TERMS = "grade", "terms."
_TYPES: dict[type, Type] = {bool: "flag", int: "numeric", float: "numeric", str: "categorical"}


def term_type(policy: Policy, name: str) -> Type:
    """Find what one of the terms holds, or raise ValueError unless the grades agree on that."""
    values = (grade.term(name) for grade in policy.grades)
    types = {_TYPES.get(type(value)) for value in values if value is not None}
    if not types:
        raise ValueError(f"no grade has {excerpt(name)} among its terms")
    if len(types) > 1 or (kind := types.pop()) is None:
        raise ValueError(f"{excerpt(name)} must be a number in every grade, or a text, or a flag")
    return kind


def by_grade(policy: Policy, field: str) -> tuple[Floats, Texts]:
    """Return a field's number and its category key for each grade, and last for no grade."""
    name = field.removeprefix(TERMS)
    values = [*(g.name if field == GRADE else g.term(name) for g in policy.grades), None]
    numbers = [0 if isinstance(value, str) else value for value in values]
    keys = [category_key(value) if isinstance(value, str) else "" for value in values]
    return np.array(numbers, float), np.array(keys, object)
