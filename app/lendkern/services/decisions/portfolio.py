"""Scoring a whole portfolio: a piece at a time, on all cores, with nothing recorded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from threadpoolctl import threadpool_limits

from lendkern.arrays import Ints, chunks
from lendkern.data.fields import Fields
from lendkern.data.schema import WarningMessage
from lendkern.data.spec import ReadOptions
from lendkern.datasets.applications import check_columns, id_columns, read_applicants
from lendkern.datasets.features import ID_WORDS, name_words
from lendkern.decisioning.assess import assess
from lendkern.decisioning.strategy import Strategy
from lendkern.errors import InvalidInputError
from lendkern.model.model import Model
from lendkern.readers.formats import stream_table
from lendkern.readers.layout import ReadRequest
from lendkern.readers.table import Table
from lendkern.settings import Limits
from lendkern.writers.decision_table import STRATEGY, as_json, strategy_cells

TASK_ROWS = 25_000
EXPLAINED_ROWS = 1024
_VERDICT = {"decision": pl.String, "pd": pl.Float64, "score": pl.Float64}
_RESULTS = ("row", *_VERDICT, "reasons", "warnings", "error", *STRATEGY, "reason_codes")


@dataclass(frozen=True)
class Scorer:
    """All that a task needs, wherever it runs."""

    strategy: Strategy
    options: ReadOptions
    with_reasons: bool

    def score(self, table: Table, first_row: int) -> tuple[pl.DataFrame, list[WarningMessage]]:
        model = self.strategy.model
        applicants = read_applicants(table, model, self.options.decimal)
        is_sound, fields = applicants.sound_fields(model)
        found = self._explained(fields) if self.with_reasons else self._judged(fields)
        if applicants.faults:
            places = pl.Series(is_sound.cumsum() - 1).set(pl.Series(~is_sound), None)
            found = found.select(pl.all().gather(places))
        faults = applicants.faults.items()
        errors = {row: InvalidInputError.of("", own).detail for row, own in faults}
        found = found.with_columns(error=_sparse(errors, len(table)))
        ids = [pl.Series(label, own.tolist(), pl.String) for label, own in applicants.ids.items()]
        ids += list(_other_ids(table, model))
        results = found.select(name for name in _RESULTS if name in found.columns)
        return pl.DataFrame([*ids, *results]).with_row_index("row", first_row), applicants.warnings

    def _judged(self, fields: Fields) -> pl.DataFrame:
        policy = self.strategy.policy
        ruling = self.strategy.evaluate(fields, self.strategy.model.predictor.margin(fields.X))
        warnings = {r: "; ".join(n.message for n in own) for r, own in ruling.warnings().items()}
        found = pl.DataFrame([ruling.verdicts(), ruling.pd, ruling.score], _VERDICT, orient="col")
        found = found.with_columns(warnings=_sparse(warnings, len(fields)))
        if not policy.has_strategy:
            return found
        codes = np.array([rule.code for rule in policy.rules], object)
        rows = np.flatnonzero(ruling.fired.any(axis=0)).tolist()
        return found.with_columns(
            rules=_sparse({r: "; ".join(codes[ruling.fired[:, r]]) for r in rows}, len(fields)),
            segment=_picked([segment.name for segment in policy.segments], ruling.segment),
            grade=_picked([grade.name for grade in policy.grades], ruling.grade),
            terms=_picked([as_json(grade.terms) for grade in policy.grades], ruling.grade),
        )

    def _explained(self, fields: Fields) -> pl.DataFrame:
        parts = (
            fields.take(np.arange(p.start, p.stop)) for p in chunks(len(fields), EXPLAINED_ROWS)
        )
        rows = [
            (
                *(found["decision"], found["pd"], found["score"]),
                "; ".join([reason["text"] for reason in found["reasons"]]) or None,
                "; ".join([warning.message for warning in found["warnings"]]) or None,
                "; ".join([reason["code"] for reason in found["reasons"]]) or None,
                *strategy_cells(found),
            )
            for part in parts
            for found in assess(self.strategy, part, np.zeros(len(part)), [])
        ]
        texts = dict.fromkeys(("reasons", "warnings", "reason_codes", *STRATEGY), pl.String)
        table = pl.DataFrame(rows, _VERDICT | texts, orient="row")
        return table if self.strategy.policy.has_strategy else table.drop(STRATEGY)


class Portfolio:
    """A file on its way through a scorer. `on_piece` hears of each piece, and the share read."""

    def __init__(
        self,
        path: Path,
        scorer: Scorer,
        limits: Limits,
        on_piece: Callable[[Table, float], None],
    ) -> None:
        self._scorer, self._on_piece = scorer, on_piece
        wanted = ReadRequest(
            scorer.strategy.model.columns.needed_fields, scorer.options, limits, applicants=True
        )
        self._tasks = self._cut(stream_table(path, wanted))
        self._wave: list[tuple[Table, int]] = []
        self._warnings: dict[tuple[str, str | None], WarningMessage] = {}

    @property
    def warnings(self) -> list[WarningMessage]:
        """So far: the first of each kind for each column."""
        return list(self._warnings.values())

    def results(self) -> Iterator[pl.DataFrame]:
        """In the file's order. After a lost cluster, a second call goes on where this ended."""
        is_local = effective_n_jobs(None) == 1
        workers = cpu_count() if is_local else effective_n_jobs(None)
        # Reasons are put into words by Python, which threads cannot share out.
        prefer = "processes" if self._scorer.with_reasons else "threads"
        with threadpool_limits(1), Parallel(workers, prefer=prefer, max_nbytes=None) as parallel:
            while wave := self._wave or list(islice(self._tasks, 4 * workers)):
                self._wave = wave
                if is_local and len(wave) == 1:
                    found = [self._scorer.score(*wave[0])]
                else:
                    found = parallel(delayed(self._scorer.score)(*task) for task in wave)
                self._wave = []
                for table, warnings in found:
                    self._warn(warnings)
                    yield table

    def _warn(self, warnings: list[WarningMessage]) -> None:
        for warning in warnings:
            self._warnings.setdefault((warning.code, warning.feature), warning)

    def _cut(self, pieces: Iterator[tuple[Table, float]]) -> Iterator[tuple[Table, int]]:
        row = 1
        for table, share in pieces:
            self._warn(check_columns(table, self._scorer.strategy.model))
            self._on_piece(table, share)
            for start in range(0, max(len(table), 1), TASK_ROWS):
                yield table.part(slice(start, start + TASK_ROWS)), row + start
            row += len(table)


def _other_ids(table: Table, model: Model) -> Iterator[pl.Series]:
    """Columns that are not scored and have a name such as loan_id, which travel with their rows."""
    taken = {
        *id_columns(table, model).values(),
        *map(table.find, model.columns.column_index),
        *table.nested,
        *_RESULTS,
    }
    for own, entries in table.columns.items():
        if own not in taken and name_words(own) & ID_WORDS:
            # One piece of a CSV file may hold numbers where the next has texts.
            yield (entries.cast(pl.String) if table.reading.separator else entries).alias(own)


def _picked(names: list[str | None], places: Ints) -> pl.Series:
    """Null at −1."""
    return pl.Series([*names, None], dtype=pl.String).gather(places)


def _sparse(texts: dict[int, str], rows: int) -> pl.Series:
    empty = pl.Series(dtype=pl.String).clear(rows)
    return empty.scatter(sorted(texts), [texts[row] for row in sorted(texts)]) if texts else empty
