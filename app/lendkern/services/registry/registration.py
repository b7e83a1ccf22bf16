"""Adding a version: its files are written first, then one transaction makes it exist."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from lendkern.artifacts.book_file import read_book, write_book
from lendkern.artifacts.model_file import read_model, write_model
from lendkern.credit.policy import Policy
from lendkern.errors import LendkernError
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.services.admin.events import Actor, record
from lendkern.services.names import check_model_name
from lendkern.services.registry.cache import file_digest
from lendkern.services.registry.versions import Origin, Version, get_version
from lendkern.services.service import Service
from lendkern.store import registry
from lendkern.store.clock import new_id
from lendkern.store.database import Connection, Row


@contextmanager
def stored_files(
    service: Service,
    name: str,
    model: Model,
    book: Book | None,
    stem: str | None = None,
    original: BinaryIO | None = None,
    base: Book | None = None,
) -> Iterator[Row]:
    """Write a version's files, and yield the values for `register`.

    `base` is the part of a retrained version's book that came from no decision.
    If the block fails, the files go again, unless the database cannot tell whether it committed.
    """
    check_model_name(name)
    prefix = f"{files_prefix(name, stem or new_id())}."
    model_file = f"{prefix}lendkern"
    try:
        with service.storage.write(model_file) as file:
            if original is None:
                write_model(model, file)
            else:
                original.seek(0)
                shutil.copyfileobj(original, file)
            digest = file_digest(file)
        yield {
            "method": model.spec.method,
            "rows": model.report.rows,
            "auc": model.report.auc,
            "digest": digest,
            "model_file": model_file,
            "book_file": _store_book(service, f"{prefix}book", book),
            "base_file": _store_book(service, f"{prefix}original", base),
            "description": _description(model),
        }
    except BaseException:
        discard_unregistered(service, name, prefix)
        raise


def register(tx: Connection, name: str, files: Row, origin: Origin, actor: Actor) -> int:
    """Number a version, under the model's lock. A name's first version becomes its champion."""
    number = registry.add_version(tx, name, {**files, "origin": origin})
    record(tx, actor, f"version_{origin}", name, version=number, digest=files["digest"])
    if number == 1:
        registry.set_alias(tx, name, "champion", number)
        registry.add_policy(tx, name, Policy().model_dump(mode="json"))
    return number


def import_version(service: Service, name: str, file: BinaryIO, actor: Actor) -> Version:
    check_model_name(name)
    model = read_model(file, service.settings)
    with (
        stored_files(service, name, model, None, original=file) as files,
        service.database.write(lock=name) as tx,
    ):
        number = register(tx, name, files, "imported", actor)
    return get_version(service, name, number)


def base_book(service: Service, row: Row) -> Book | None:
    """The loans that a retrained version's first forerunner was trained on."""
    if row["base_file"] is None:
        return None
    with service.storage.local(row["base_file"]) as path, path.open("rb") as file:
        return read_book(file)


def files_prefix(name: str, stem: str) -> str:
    return f"versions/{name}/{stem}"


def discard_unregistered(service: Service, name: str, prefix: str) -> None:
    """Remove the files under `prefix` that no version owns."""
    try:
        with service.database.read() as tx:
            versions = registry.versions_of(tx, name)
    except LendkernError:
        return
    owned = {key for row in versions for key in registry.files_of(row)}
    for key in set(service.storage.keys(prefix)) - owned:
        service.storage.delete(key)


def _store_book(service: Service, key: str, book: Book | None) -> str | None:
    if book is None:
        return None
    with service.storage.write(key) as file:
        write_book(book, file)
    return key


def _description(model: Model) -> Row:
    return {
        "spec": model.spec.model_dump(mode="json"),
        "features": {f.name: f.model_dump(mode="json") for f in model.columns.features},
        "report": model.report.model_dump(mode="json"),
        "baselines": [baseline.model_dump(mode="json") for baseline in model.bins.baselines],
    }
