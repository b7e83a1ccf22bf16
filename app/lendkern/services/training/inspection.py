"""Seeing how a file would be read, before any training."""

from functools import partial
from pathlib import Path
from typing import Any

from lendkern.data.book import Book
from lendkern.data.spec import ReadOptions, Spec
from lendkern.datasets.inspection import Inspection, inspect_table
from lendkern.datasets.loans import expected_columns, make_book, read_link_table
from lendkern.readers.formats import read_table
from lendkern.readers.table import Table
from lendkern.services.common.parsing import validate_as
from lendkern.settings import Limits
from lendkern.survival.exposure import defaults_within
from lendkern.survival.imputation import with_known_lives
from lendkern.survival.support import supported_months
from lendkern.training.refusals import check_method_options


def inspect_file(
    source: Path | bytes, spec_json: Any, limits: Limits, links: Path | bytes | None = None
) -> Inspection:
    """Show how a file would be read.

    `spec_json` is a whole spec, or only its `read` options while the outcome is still unknown.
    """
    if isinstance(spec_json, dict) and spec_json.keys() <= {"read"}:
        options = validate_as(ReadOptions, spec_json.get("read", {}), "invalid_spec")
        return inspect_table(read_table(source, [], options, limits), None, options.decimal)
    spec = validate_as(Spec, spec_json, "invalid_spec")
    table = read_table(source, expected_columns(spec), spec.read, limits)
    return inspect_table(table, spec, spec.read.decimal, partial(_trainable_book, links, limits))


def _trainable_book(links: Path | bytes | None, limits: Limits, table: Table, spec: Spec) -> Book:
    """Build the loan book, and raise what training on it would."""
    book = make_book(table, spec, None if links is None else read_link_table(links, spec, limits))
    supported_months(book, spec)
    if spec.validate_from is not None:  # scikit-learn takes a second to import
        from lendkern.training.fit import deduplicate
        from lendkern.training.splits import out_of_time_split

        loans = deduplicate(with_known_lives(book, spec.seed), spec).book
        out_of_time_split(defaults_within(loans, spec.window_months), spec)
    check_method_options(book, spec)
    return book
