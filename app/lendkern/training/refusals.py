"""What a fit refuses, where that can be told without fitting."""

from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.errors import FieldError, InvalidInputError


def refuse_what_the_method_lacks(book: Book, spec: Spec) -> None:
    if spec.method == "exact":
        why = "a Gaussian over all columns cannot promise a direction; monotonic needs method tuned"
        code = "monotonic_needs_tuned"
        faults = [
            FieldError(feature.name, why) for feature in book.schema.scored if feature.monotonic
        ]
    else:
        given = spec.kernel.model_dump(include={"s", "gamma", "standardize"}, exclude_defaults=True)
        code = "invalid_spec"
        faults = [
            FieldError(f"kernel.{name}", "applies to the method exact only") for name in given
        ]
    if faults:
        raise InvalidInputError.of(code, faults)
