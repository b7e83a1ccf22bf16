"""Read and write the model file, which docs/formats.md describes."""

from typing import Any, BinaryIO

import numpy as np
from pydantic import ValidationError

from lendkern.artifacts.archive import damaged_file_error, read_archive, write_archive
from lendkern.errors import InvalidInputError
from lendkern.model.model import Model
from lendkern.settings import Limits

FORMAT_VERSION = 3  # formats 1 and 2 lack only fields that have defaults


def write_model(model: Model, file: BinaryIO) -> None:
    arrays: dict[str, Any] = {}
    content = model.model_dump(mode="json", context=arrays)
    write_archive(file, "model", FORMAT_VERSION, content, arrays)


def read_model(file: BinaryIO, limits: Limits) -> Model:
    """Read a model file, and refuse it unless its parts fit and its margins are finite."""
    content, arrays = read_archive(file, "model", FORMAT_VERSION, limits)
    try:
        model = Model.model_validate(content, context=arrays)
    except ValidationError as error:
        raise damaged_file_error(
            "model", InvalidInputError.from_validation("", error).faults[0]
        ) from error
    if len(model.columns.features) > limits.max_columns:
        raise damaged_file_error("model", "it has more columns than LENDKERN_MAX_COLUMNS allows")
    with np.errstate(all="ignore"):  # this also folds the model, so its first decision is quick
        margins, shapley = model.predictor.explain(model.predictor.grid.T)
    if not (np.abs(np.column_stack([margins, shapley])) < 1e100).all():
        raise damaged_file_error("model", "its margins are not finite")
    return model
