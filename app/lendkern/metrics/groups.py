"""An audit column's groups: its categories, or bands of its numbers."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lendkern.arrays import Floats, Ints, Texts
from lendkern.data.field_reader import FieldReader
from lendkern.data.schema import Feature
from lendkern.values import (
    EMPTY_WORDS,
    FLAG_WORDS,
    category_key,
    normalize_text,
    number_text,
    parse_number,
    parse_plain_number,
    value_text,
)

EMPTY, OTHER = "(not supplied)", "(other)"
NAMED_GROUPS = 20
MANY_NUMBERS = 10  # more than so many are banded, into fifths


class Grouping:
    """`counts` says how often each text occurs. Those in `known` keep that spelling, and are never
    taken for empty. If they are a flag's two words, its other words mean the same two groups.
    """

    def __init__(
        self,
        feature: Feature,
        counts: Mapping[str | None, int],
        decimal: str | None = None,
        known: Sequence[str] = (),
    ) -> None:
        self._feature, self._decimal = feature, decimal
        spellings = {category_key(text): text for text in known if text not in (EMPTY, OTHER)}
        self._synonyms = _synonyms(spellings)
        keys, wanted = Counter[str](), optional_text(feature.reference)
        for text, count in [*counts.items(), (wanted, 0)]:
            if text is not None and ((key := self._key(text)) in spellings or not _is_empty(text)):
                keys[key] += count
                spellings.setdefault(key, text)
        self.edges = np.array(feature.bands) if feature.bands else self._fifths(+keys)
        if len(self.edges):
            self._named = {}
            named = [*range_labels(self.edges, 10), *map(_code_label, feature.special)]
        else:
            kept = [key for key, _ in keys.most_common(NAMED_GROUPS)]
            kept += keys.keys() & ([] if wanted is None else [self._key(wanted)])
            self._named = {key: spellings[key] for key in kept}
            named = sorted(self._named.values())
        self.labels = list(dict.fromkeys([*named, OTHER, EMPTY]))
        self._places = {label: place for place, label in enumerate(self.labels)}

    @classmethod
    def of(cls, feature: Feature, texts: Texts, decimal: str | None) -> tuple["Grouping", Ints]:
        """For a book's column; with each row's place among `labels`."""
        counts = Counter(texts.tolist())
        grouping = cls(feature, counts, decimal, [text for text in counts if text is not None])
        places = {text: grouping.place(text) for text in counts}
        return grouping, np.array([places[text] for text in texts.tolist()], np.int64)

    def place(self, text: str | None) -> int:
        if text is not None and self._named and (key := self._key(text)) in self._named:
            return self._places[self._named[key]]
        if text is None or _is_empty(text):
            return self._places[EMPTY]
        if not len(self.edges) or math.isnan(number := parse_number_or_nan(text, self._decimal)):
            return self._places[OTHER]
        if number in self._feature.special:
            return self._places[_code_label(number)]
        return int(self.edges.searchsorted(number, side="right"))

    def reference(self) -> int | None:
        """The place of the declared group, by its label or by a value in it."""
        if self._feature.reference is None:
            return None
        text = value_text(self._feature.reference)
        by_label = {category_key(label): place for label, place in self._places.items()}
        place = by_label.get(category_key(text), self.place(text))
        return None if self.labels[place] == OTHER != text else place

    def _key(self, text: str) -> str:
        key = category_key(text)
        return self._synonyms.get(key, key)

    def _fifths(self, keys: Mapping[str, int]) -> Floats:
        numbers = np.array([parse_number_or_nan(key, self._decimal) for key in keys])
        counts = np.array(list(keys.values()), float)
        real = ~np.isnan(numbers) & ~np.isin(numbers, self._feature.special)
        if real.sum() <= MANY_NUMBERS or counts[np.isnan(numbers)].sum() > 0.1 * counts.sum():
            return np.empty(0)
        return quantile_edges(numbers[real], counts[real], 5)


def optional_text(value: Any) -> str | None:
    """A recorded field's value."""
    return None if value is None else value_text(value)


def canonical_number_text(text: str, decimal: str | None) -> str:
    """A recorded text that should be a number. The training file's mark settles "25.000"."""
    point, comma = parse_number(text)
    meanings = {number for number in (point, comma) if not math.isnan(number)}
    if len(meanings) == 2 and (decimal or "," not in text):
        meanings = {comma if decimal == "," else point}
    return number_text(meanings.pop()) if len(meanings) == 1 else normalize_text(text)


def parse_number_or_nan(text: str, decimal: str | None) -> float:
    """NaN where the text is no number, or may be either of two."""
    if (plain := parse_plain_number(text)) is not None:
        return plain
    return FieldReader(_ANY_NUMBER, decimal).read_or_nan(text)


def quantile_edges(values: Floats, weight: Floats, count: int) -> Floats:
    """Quantiles; a value that fills a whole range gets that range to itself."""
    if not len(values):
        return np.empty(0)
    step, levels = len(values) // 200_000 + 1, np.linspace(0, 1, count + 1)[:-1]
    found = np.quantile(values[::step], levels, weights=weight[::step], method="inverted_cdf")
    heavy = np.unique(found[1:][np.diff(found) == 0])
    after = [values[values > value].min(initial=np.inf) for value in heavy]
    edges = np.unique([*found, *after])[1:]
    return np.asarray(edges[np.isfinite(edges)])


def range_labels(edges: Floats, least_digits: int = 3) -> list[str]:
    if not len(edges):
        return ["any number"]
    for digits in range(least_digits, 18):
        shown = [f"{float(f'{edge:.{digits}g}'):,.{max(digits, 12)}g}" for edge in edges]
        if len(set(shown)) == len(shown):
            break
    between = [f"{low} to under {high}" for low, high in pairwise(shown)]
    return [f"under {shown[0]}", *between, f"{shown[-1]} or more"]


_ANY_NUMBER = Feature(name="", kind="numeric")


def _synonyms(keys: Collection[str]) -> dict[str, str]:
    """Single letters are left alone: "f" may be a sex."""
    meant = {FLAG_WORDS.get(key): key for key in keys}
    if len(keys) != 2 or meant.keys() != {0, 1}:
        return {}
    return {w: meant[flag] for w, flag in FLAG_WORDS.items() if len(w) > 1 or w.isdigit()}


def _is_empty(text: str) -> bool:
    return category_key(text) in EMPTY_WORDS


def _code_label(code: float) -> str:
    return f"code {number_text(code)}"
