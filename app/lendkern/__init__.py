"""Credit scoring on a composite kernel. `KernelCreditClassifier` is the whole public API."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lendkern.estimator import KernelCreditClassifier

__all__ = ["KernelCreditClassifier"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that a serving process does not load scikit-learn."""
    if name == "KernelCreditClassifier":
        from lendkern.estimator import KernelCreditClassifier

        return KernelCreditClassifier
    raise AttributeError(f"module 'lendkern' has no attribute {name!r}")
