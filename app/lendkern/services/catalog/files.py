"""Where a version's files are kept, and the removal of those that no version owns."""

from lendkern.db import registry
from lendkern.errors import LendkernError
from lendkern.services.service import Service


def files_prefix(name: str, stem: str) -> str:
    return f"versions/{name}/{stem}"


def discard_unregistered(service: Service, name: str, prefix: str) -> None:
    """Remove the files under `prefix` that no version owns."""
    try:
        with service.database.read() as tx:
            versions = registry.versions_of(tx, name)
    except LendkernError:
        return
    owned = {key for row in versions for key in row.files}
    for key in set(service.storage.keys(prefix)) - owned:
        service.storage.delete(key)
