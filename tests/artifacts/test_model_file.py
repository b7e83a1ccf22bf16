import contextlib
import io
import json
import zipfile

import numpy as np
import pytest

from lendkern.artifacts.book_file import read_book, write_book
from lendkern.artifacts.model_file import read_model
from lendkern.errors import InvalidInputError, LendkernError, TooLargeError
from lendkern.settings import Limits
from tests.books import EVERY_KIND, FIXED, LIMITS, book_of, decide, file_of, mixed, model_of, sharp

ROWS, LINKS = mixed(60)
MODELS = {
    "exact": lambda: (model_of(ROWS, LINKS, **EVERY_KIND, **FIXED), ROWS),
    "random": lambda: (model_of(ROWS, LINKS, **EVERY_KIND, kernel={"lift": "random"}), ROWS),
    "segments": lambda: (model_of(sharp(), kernel={"landmarks": 10}), sharp(20)),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request):
    return MODELS[request.param]()


def members_of(model):
    with zipfile.ZipFile(io.BytesIO(file_of(model))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read(members, limits=LIMITS):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return read_model(file, limits)


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_model_comes_back_whole(fitted):
    model, rows = fitted
    restored = read(members_of(model))
    assert decide(restored, *rows) == decide(model, *rows)
    assert members_of(restored).keys() == members_of(model).keys()
    assert restored.report == model.report


def test_what_is_not_a_sound_model_is_refused_by_cause():
    members = members_of(MODELS["exact"]()[0])
    newer = members["manifest.json"].replace(b'"format_version":', b'"format_version":9')
    for changes, cause in [
        ({"manifest.json": newer}, "Upgrade lendkern"),
        ({"manifest.json": b"[]"}, "another format"),
        ({"arrays/0.npy": npy(np.array([print], object))}, "does not hold numbers"),
        ({"arrays/0.npy": npy(np.zeros(99))[:-8]}, "size"),
        ({"arrays/0.npy": npy(np.array([np.nan]))}, "not finite"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            read(members | changes)
    with pytest.raises(TooLargeError):
        read(members, Limits(max_unpacked_bytes=1000))


def damage(members, rng):
    """One array or one entry of the manifest, changed to something of another size or kind."""
    if rng.random() < 0.6:
        name = rng.choice([name for name in members if name.endswith(".npy")])
        array = np.load(io.BytesIO(members[name]))
        forms = [array[:-1], array.T, array[None], array + 1000, -array - 1, 0 * array, array[:0]]
        return members | {name: npy(forms[rng.integers(len(forms))])}
    manifest = json.loads(members["manifest.json"])
    parent, key = manifest, "model"
    while isinstance(node := parent[key], dict | list) and node and rng.random() < 0.85:
        parent, key = (
            node,
            rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node)),
        )
    parent[key] = [None, -1, 0, 10**30, "arrays/1.npy", [], {}, 0.5][rng.integers(8)]
    return members | {"manifest.json": json.dumps(manifest)}


@pytest.mark.slow
def test_a_damaged_model_is_refused_or_else_scores(fitted):
    model, _ = fitted
    members, rng, accepted = members_of(model), np.random.default_rng(0), 0
    for _ in range(150):
        with contextlib.suppress(LendkernError):
            damaged = read(damage(members, rng))
            accepted += 1
            scored = damaged.columns.scored
            applicants = [
                {f.name: (*f.levels[-1:], value)[0] for f in scored} for value in (1, None)
            ]
            json.dumps(decide(damaged, *applicants), allow_nan=False, default=dict)
    assert 0 < accepted < 100


def test_a_book_comes_back_whole():
    rows = [
        {**row, "day": "2024-05-06", "sex": "xy"[n % 2], "name": "Secret"}
        for n, row in enumerate(ROWS)
    ]
    features = {"sex": {"kind": "audit"}, "name": {"kind": "ignore"}}
    book, _ = book_of(rows, LINKS, id="id", date="day", features=features)
    write_book(book, file := io.BytesIO())
    restored = read_book(file)
    np.testing.assert_equal(
        vars(restored) | {"links": vars(restored.links)}, vars(book) | {"links": vars(book.links)}
    )
    assert b"Secret" not in file.getvalue()
