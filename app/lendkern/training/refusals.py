"""What a fit refuses, where that can be told without fitting."""

from lendkern.errors import Fault, InvalidInput
from lendkern.model.book import Book
from lendkern.model.spec import Spec


def refuse_what_the_method_lacks(book: Book, spec: Spec) -> None:
    if spec.method == "exact":
        why = "a Gaussian over all columns cannot promise a direction; monotonic needs method tuned"
        code = "monotonic_needs_tuned"
        faults = [Fault(feature.name, why) for feature in book.schema.scored if feature.monotonic]
    else:
        given = spec.kernel.model_dump(include={"s", "gamma", "standardize"}, exclude_defaults=True)
        code = "invalid_spec"
        faults = [Fault(f"kernel.{name}", "applies to the method exact only") for name in given]
    if faults:
        raise InvalidInput.of(code, faults)
