"""The storage that the settings name."""

from lendkern.errors import InvalidInput, missing_extra
from lendkern.settings import Settings
from lendkern.storage.folder import Folder
from lendkern.storage.interface import Storage


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.home)
    if not settings.storage_url.startswith("s3://"):
        detail = "LENDKERN_STORAGE_URL must look like s3://bucket or s3://bucket/prefix."
        raise InvalidInput("invalid_settings", detail)
    try:
        from lendkern.storage.bucket import Bucket
    except ImportError as error:
        raise missing_extra("LENDKERN_STORAGE_URL", "s3") from error
    return Bucket(settings.storage_url)
