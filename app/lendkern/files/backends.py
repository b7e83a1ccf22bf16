"""The choice of a storage backend from the settings."""

from lendkern.errors import InvalidInputError, missing_extra_error
from lendkern.files.folder import Folder
from lendkern.files.interface import Storage
from lendkern.settings import Settings


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.home)
    if not settings.storage_url.startswith("s3://"):
        detail = "LENDKERN_STORAGE_URL must look like s3://bucket or s3://bucket/prefix."
        raise InvalidInputError("invalid_settings", detail)
    try:
        from lendkern.files.bucket import Bucket
    except ImportError as error:
        raise missing_extra_error("LENDKERN_STORAGE_URL", "s3") from error
    return Bucket(settings.storage_url)
