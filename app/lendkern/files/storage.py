"""Where model files, loan books and uploads are kept. Keys are relative paths of our own making."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol

from lendkern.errors import InvalidInput, Unavailable, missing_extra
from lendkern.settings import Settings


class Storage(Protocol):
    def write(self, key: str) -> AbstractContextManager[BinaryIO]:
        """A file that appears under `key` whole and durable when the block ends, or not at all."""

    def local(self, key: str) -> AbstractContextManager[Path]:
        """A path to read the file from, good until the block ends."""

    def keys(self, prefix: str) -> list[str]:
        """Every key that starts with `prefix`, unfinished writes included."""

    def delete(self, prefix: str) -> None:
        """Remove every key that starts with `prefix`."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def write(self, key: str) -> Iterator[BinaryIO]:
        path = self.root / key
        partial = path.with_name(f"{path.name}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("w+b") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _sync_folder(path.parent)
        except OSError as error:
            raise unavailable(key, error.strerror) from error

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        path = self.root / key
        if not path.is_file():
            raise unavailable(key, "it is missing")
        yield path

    def keys(self, prefix: str) -> list[str]:
        paths = (self.root / prefix.rpartition("/")[0]).rglob("*")
        found = (path.relative_to(self.root).as_posix() for path in paths if path.is_file())
        return sorted(key for key in found if key.startswith(prefix))

    def delete(self, prefix: str) -> None:
        for key in self.keys(prefix):
            (self.root / key).unlink(missing_ok=True)


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.home)
    if not settings.storage_url.startswith("s3://"):
        detail = "LENDKERN_STORAGE_URL must look like s3://bucket or s3://bucket/prefix."
        raise InvalidInput("invalid_settings", detail)
    try:
        from lendkern.files.bucket import Bucket
    except ImportError as error:
        raise missing_extra("LENDKERN_STORAGE_URL", "s3") from error
    return Bucket(settings.storage_url)


def unavailable(key: str, cause: object) -> Unavailable:
    return Unavailable("storage_unavailable", f"The stored file {key} cannot be used: {cause}.")


def _sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is synced. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
