"""Seeing how a file would be read, before any training."""

from pathlib import Path
from typing import Any

from lendkern.datasets.inspection import Inspection, inspect_table
from lendkern.datasets.loans import expected_columns
from lendkern.model.spec import ReadOptions, Spec
from lendkern.services.parsing import validated
from lendkern.settings import Limits
from lendkern.tables.formats import read_table


def inspect_file(source: Path | bytes, given: Any, limits: Limits) -> Inspection:
    """`given` is a whole spec, or only its `read` options while the outcome is still unknown."""
    if isinstance(given, dict) and given.keys() <= {"read"}:
        options = validated(ReadOptions, given.get("read", {}), "invalid_spec")
        return inspect_table(read_table(source, [], options, limits), None, options.decimal)
    spec = validated(Spec, given, "invalid_spec")
    return inspect_table(
        read_table(source, expected_columns(spec), spec.read, limits), spec, spec.read.decimal
    )
