"""The scikit-learn face of the same `fit` that the service runs."""

import warnings
from dataclasses import replace
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from lendkern.arrays import Floats, Matrix, chunks
from lendkern.artifacts.model_file import read_model, write_model
from lendkern.artifacts.old_dumps import rebuild_model, register_old_classes
from lendkern.data.schema import LINKS
from lendkern.data.spec import Spec
from lendkern.datasets.applications import feature_matrix
from lendkern.datasets.loans import make_book, read_links
from lendkern.errors import InvalidInputError
from lendkern.files.folder import Folder
from lendkern.model.model import Model
from lendkern.model.points import points_per_log_odds, score_from_log_odds
from lendkern.pipeline import fit
from lendkern.readers.columns import Distinct
from lendkern.readers.frames import NO_LIMITS, series_of, table_from_frame
from lendkern.readers.table import Table, table_from_rows
from lendkern.settings import Limits

register_old_classes()


class KernelCreditClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A composite-kernel model with calibrated probabilities, for two classes.

    It takes pandas and polars frames with text and empty cells as they are, and arrays. The
    parameters are the fields of the service's training spec, and these:

    bad: the class that means default; `classes_[1]` if left out.
    n_jobs: how many threads fit, as in joblib. The model does not depend on it.

    After `fit`, `report_` is the validation report and `features_` describes each column.
    """

    _is_loaded = False  # from a model file, which knows its columns by name and not by place

    def __init__(
        self,
        *,
        method: str = "tuned",
        features: dict[str, dict[str, Any]] | None = None,
        derived: dict[str, str] | None = None,
        allow_columns: list[str] | None = None,
        kernel: dict[str, Any] | None = None,
        C: float | None = None,
        id: str | None = None,
        date: str | None = None,
        validate_from: Any = None,
        window_months: int | None = None,
        as_of: Any = None,
        bad: Any = None,
        scaling: dict[str, float] | None = None,
        forbid_protected: bool = False,
        seed: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.method = method
        self.features = features
        self.derived = derived
        self.allow_columns = allow_columns
        self.kernel = kernel
        self.C = C
        self.id = id
        self.date = date
        self.validate_from = validate_from
        self.window_months = window_months
        self.as_of = as_of
        self.bad = bad
        self.scaling = scaling
        self.forbid_protected = forbid_protected
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, links: Any = None) -> Self:
        """`links` is a frame or a list of dicts, with the ids `a` and `b` and optional `weight`.

        Links to ids that are not in X are left out with a warning, so a fold may be given them all.
        """
        self._is_loaded = False
        table = self._table(X, reset=True)
        outcome = self._outcome(y)
        check_consistent_length(table.lines, outcome)
        label = getattr(y, "name", None)
        target = _unused(label if isinstance(label, str) and label else "outcome", table)
        columns, weight = table.columns | {target: pl.Series(outcome)}, None
        if sample_weight is not None:
            weight = _unused("sample_weight", table)
            columns[weight] = series_of(weight, _weights(sample_weight, len(table)))
        asked = self.get_params() | {
            "target": target,
            "bad": True,
            "weight": weight,
            "n_jobs": None,
        }
        try:
            spec = Spec(**{name: value for name, value in asked.items() if value is not None})
        except ValidationError as error:
            raise InvalidInputError.from_validation("invalid_spec", error) from error
        book = make_book(replace(table, columns=columns), spec, _links_among(table, spec, links))
        return self._holding(fit(book, spec, workers=self.n_jobs or 1))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a model file, from `save` or the service. Its classes are 0, and 1 for default."""
        limits = NO_LIMITS.model_copy(update={"max_unpacked_bytes": Limits().max_unpacked_bytes})
        with Path(path).open("rb") as file:
            model = read_model(file, limits)
        shared = cls().get_params().keys() - {"bad"}
        loaded = cls(**model.spec.model_dump(mode="json", include=shared, exclude_defaults=True))
        loaded.classes_, loaded._bad_place, loaded._is_loaded = np.array([0, 1]), 1, True
        return loaded._holding(model)

    def decision_function(self, X: Any, links: Any = None) -> Floats:
        """The log-odds of `classes_[1]`. `links` ties ids in X to ids of the training rows."""
        margins = self._margins(X, links)
        return self._model.calibration.log_odds(margins) * (-1 if self._bad_place else 1)

    def predict_proba(self, X: Any, links: Any = None) -> Floats:
        """(n, 2); the bad class's column is the service's `pd`."""
        margins = self._margins(X, links)
        pd = self._model.calibration.pd(margins)
        return np.column_stack([1 - pd, pd] if self._bad_place else [pd, 1 - pd])

    def predict(self, X: Any, links: Any = None) -> NDArray[Any]:
        """The likelier class. A lender's cut-off is usually far lower: see `predict_proba`."""
        is_second = self.decision_function(X, links) > 0
        return np.asarray(self.classes_[is_second.astype(int)])

    def explain(self, X: Any, links: Any = None) -> Any:
        """Each column's contribution in points; with `base_score_`, a row adds up to its score.

        A model with links has a last column, `links`. The table is pandas if X is, else polars.
        """
        matrix, vectors = self._read(X, links)
        model, predictor = self._model, self._model.predictor
        names, values = list(model.columns.column_index), np.empty(matrix.shape)
        for part in chunks(len(matrix), 1024):
            values[part] = predictor.explain(matrix[part])[1]
        if predictor.link_kernel is not None:
            linked = predictor.margin(matrix, vectors) - predictor.margin(matrix)
            names, values = [*names, LINKS], np.column_stack([values, linked])
        points = values * (model.calibration.slope * points_per_log_odds(model.spec.scaling))
        if hasattr(X, "iloc"):
            import pandas as pd

            return pd.DataFrame(points, X.index, names)
        return pl.DataFrame(points, names, orient="row")

    @property
    def base_score_(self) -> float:
        """The score from which contributions are measured."""
        check_is_fitted(self)
        log_odds = self._model.calibration.log_odds(np.array([self._model.predictor.base]))
        return float(score_from_log_odds(self._model.spec.scaling, log_odds)[0])

    def transform(self, X: Any, links: Any = None) -> Floats:
        """The lift Φ, on which the SVM is linear."""
        matrix, vectors = self._read(X, links)
        return self._model.predictor.lift(matrix, vectors)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        width = sum(len(block.w) for block in self._model.predictor.blocks)
        return np.array([f"phi_{n}" for n in range(1, width + 1)], object)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which the service imports and scores identically."""
        check_is_fitted(self)
        with Folder(Path(path).parent).write(Path(path).name) as file:
            write_model(self._model, file)

    def __getstate__(self) -> dict[str, Any]:
        """Hold the model as the bytes of its file, a format that every later release reads."""
        state = dict(super().__getstate__())
        if "_model" in state:
            write_model(state.pop("_model"), file := BytesIO())
            state["_model_file"] = file.getvalue()
            del state["report_"], state["features_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a dump of any release. Parameters that it lacks get their defaults."""
        state = KernelCreditClassifier().get_params() | state
        if "_model_file" in state:
            self._holding(read_model(BytesIO(state.pop("_model_file")), NO_LIMITS))
        elif "_model" in state:
            state["_model"] = rebuild_model(state["_model"])
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _holding(self, model: Model) -> Self:
        self._model, self.report_ = model, model.report.model_dump(mode="json")
        self.features_ = {f.name: f.model_dump(mode="json") for f in model.columns.features}
        return self

    def _table(self, X: Any, reset: bool) -> Table:
        if not hasattr(X, "columns"):
            listed = np.array(X, object) if isinstance(X, list) else X
            X = check_array(listed, dtype=None, ensure_all_finite=False, estimator=self)
        if self._is_loaded:
            return table_from_frame(X, _names_of(X))
        validate_data(self, X, reset=reset, skip_check_array=True)
        unnamed = [f"x{place}" for place in range(self.n_features_in_)]
        return table_from_frame(X, list(getattr(self, "feature_names_in_", unnamed)))

    def _outcome(self, y: Any) -> NDArray[np.bool_]:
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {kind}.")
        self.classes_ = np.unique(y)
        classes = self.classes_.tolist()
        if len(classes) < 2:
            raise ValueError("y has only one class. Training needs both defaults and good loans.")
        if self.bad is not None and self.bad not in classes:
            raise ValueError(f"bad={self.bad!r} is not one of the classes {classes}.")
        self._bad_place = 1 if self.bad is None else classes.index(self.bad)
        return np.asarray(y == self.classes_[self._bad_place])

    def _read(self, X: Any, links: Any) -> tuple[Floats, Matrix | None]:
        check_is_fitted(self)
        table, model = self._table(X, reset=False), self._model
        matrix, given = feature_matrix(table, model), _link_table(links)
        if model.predictor.link_kernel is None or given is None or not len(given):
            return matrix, None
        ids = Distinct.of(table.columns[table.require(str(model.spec.id), "id")]).ids()
        ties: dict[str, dict[str, float]] = {}
        for a, b, weight in zip(*read_links(given, None), strict=True):
            for one, other in ((a, b), (b, a)) if a != b else ():
                ties.setdefault(one, {})[other] = max(weight, ties.get(one, {}).get(other, 0))
        found = ((row, *tie) for row, own in enumerate(ids) for tie in ties.get(own, {}).items())
        return matrix, model.predictor.link_kernel.vectors(len(ids), found)

    def _margins(self, X: Any, links: Any) -> Floats:
        matrix, vectors = self._read(X, links)
        return self._model.predictor.margin(matrix, vectors)


def _link_table(links: Any) -> Table | None:
    if links is None:
        return None
    return (
        table_from_frame(links) if hasattr(links, "columns") else table_from_rows(links, NO_LIMITS)
    )


def _links_among(table: Table, spec: Spec, links: Any) -> Table | None:
    """The links with both ends in the table. One with a blank end stays, to be refused."""
    given = _link_table(links)
    if given is None or not len(given) or spec.id is None:
        return given
    known = {None, *Distinct.of(table.columns[table.require(spec.id, "id")]).ids().tolist()}
    a, b, _ = read_links(given, None)
    kept = np.array([one in known and other in known for one, other in zip(a, b, strict=True)])
    if not kept.all():
        count = f"{np.count_nonzero(~kept):,} of {len(kept):,}"
        warnings.warn(f"{count} links name an id that is not in X, and are left out.", stacklevel=3)
    return given.only(kept)


def _names_of(X: Any) -> list[str]:
    """A frame's own names if they are text; otherwise x0, x1 and so on, as in `fit`."""
    names: list[Any] = list(getattr(X, "columns", range(X.shape[1])))
    named = all(isinstance(name, str) for name in names)
    return names if named else [f"x{place}" for place in range(len(names))]


def _weights(sample_weight: Any, count: int) -> Floats:
    weights = np.asarray(sample_weight, float)
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({count},).")
    if not weights.any():
        raise ValueError("Every sample weight is zero.")
    return weights


def _unused(name: str, table: Table) -> str:
    return name if table.find(name) is None else _unused(f"{name} 2", table)
