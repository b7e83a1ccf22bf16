"""Open the estimator dumps of releases 0.1.0 and 0.2.0, which pickled the model's own classes.

Later dumps hold the bytes of a model file, and name no class but the estimator.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from lendkern.model.model import Model

# Every class that those dumps name, by its module in `lendkern.model` at the time.
PICKLED_CLASSES = {
    "bins": "Baseline Bins",
    "blocks": "Block Composite",
    "cells": "Cuts Partition Rows",
    "columnwise": "Coincidence Curve",
    "coverage": "Coverage",
    "expressions": "Expression",
    "folded": "Folded",
    "joint": "Coordinates Fourier Gaussian ProductTerm",
    "links": "LinkKernel",
    "model": "Calibration Model",
    "predictor": "Predictor",
    "products": "GaussianTerm ProductTerm",
    "report": "Audit Benchmark BlockWeight CalibrationBin ColumnEffect Cutoff EffectPoint Group "
    "Incumbent LinkGain PeriodStability Proxy Report RocPoint RowsUsed ScoreBand Shift SwapSet "
    "Vintage WithoutProxy",
    "schema": "Feature Notice OutcomeCount Reading Schema",
    "segments": "Segments SegmentTerm",
    "spec": "FeatureSpec KernelSpec ReadOptions Scaling Spec",
}


class _Unpickled:
    """Stands in for a class that has moved or gone, and only keeps its pickled state."""

    def __setstate__(self, state: Any) -> None:
        self.state = state


def register_old_classes() -> None:
    """Let pickle find each old class. A dump names the estimator first, whose module calls this."""
    for name, classes in PICKLED_CLASSES.items():
        path = f"lendkern.model.{name}"
        try:
            module = import_module(path)
        except ModuleNotFoundError:
            module = sys.modules[path] = ModuleType(path)
        for class_name in classes.split():
            vars(module).setdefault(class_name, _Unpickled)


def rebuild_model(unpickled: object) -> Model:
    """Make today's model from the one in an old dump, with the checks that a model file gets."""
    return Model.model_validate(_fields_of(unpickled))


def _fields_of(value: Any) -> Any:
    """Turn records into dictionaries of the fields that were set, without what they had cached."""
    if isinstance(value, _Unpickled | BaseModel):
        state = value.state if isinstance(value, _Unpickled) else value.__getstate__()
        names = {*state["__pydantic_fields_set__"], "kind"}  # a kernel's kind is never set
        return {name: _fields_of(v) for name, v in state["__dict__"].items() if name in names}
    if isinstance(value, dict):
        return {key: _fields_of(entry) for key, entry in value.items()}
    return [_fields_of(entry) for entry in value] if isinstance(value, list | tuple) else value
