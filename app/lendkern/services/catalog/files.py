"""Where a version's files are kept, and the removal of those that no version owns."""

from lendkern.db import registry
from lendkern.db.database import Database
from lendkern.errors import LendkernError
from lendkern.files.interface import Storage


def files_prefix(name: str, stem: str) -> str:
    return f"versions/{name}/{stem}"


def discard_unregistered(database: Database, storage: Storage, name: str, prefix: str) -> None:
    """Remove the files under `prefix` that no version owns."""
    try:
        with database.read() as tx:
            versions = registry.versions_of(tx, name)
    except LendkernError:
        return
    owned = {key for row in versions for key in row.files}
    for key in set(storage.keys(prefix)) - owned:
        storage.delete(key)
