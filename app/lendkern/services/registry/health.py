"""Whether this process can give decisions."""

from lendkern.db import registry
from lendkern.errors import CorruptFileError, UnavailableError
from lendkern.services.service import Service


def check_ready(service: Service) -> None:
    """Raises `UnavailableError` unless the database takes writes and the models are within reach."""
    with service.database.write() as tx:
        service.database.probe(tx)
        names = registry.serving_names(tx)
    # A champion in memory settles it, without a wait for the files of any other.
    if (
        names
        and not any(map(service.cache.is_serving, names))
        and not any(_within_reach(service, name) for name in names)
    ):
        detail = (
            "No champion's file is in this replica's storage. "
            "Replicas must share LENDKERN_HOME or LENDKERN_STORAGE_URL."
        )
        raise UnavailableError("storage_unavailable", detail)


def _within_reach(service: Service, name: str) -> bool:
    """A damaged file counts: every replica has the same one, and a rollback needs one of them."""
    try:
        service.cache.deployment(name)
    except CorruptFileError:
        return bool(service.storage.keys(service.cache.row(name).model_file))
    return True
