"""Checks of a spec against its training method, which need no fitting."""

from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.errors import FieldError, InvalidInputError


def check_method_options(book: Book, spec: Spec) -> None:
    """Refuse options that the spec's training method does not support."""
    if spec.method == "exact":
        reason = (
            "a Gaussian over all columns cannot promise a direction; monotonic needs method tuned"
        )
        code = "monotonic_needs_tuned"
        errors = [
            FieldError(feature.name, reason) for feature in book.schema.scored if feature.monotonic
        ]
    else:
        exact_options = spec.kernel.model_dump(
            include={"s", "gamma", "standardize"}, exclude_defaults=True
        )
        code = "invalid_spec"
        errors = [
            FieldError(f"kernel.{name}", "applies to the method exact only")
            for name in exact_options
        ]
    if errors:
        raise InvalidInputError.of(code, errors)
