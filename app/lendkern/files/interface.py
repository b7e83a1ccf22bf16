"""What every storage offers. Keys are relative paths of our own making."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

from lendkern.errors import CorruptFileError, UnavailableError


class Storage(Protocol):
    def write(self, key: str) -> AbstractContextManager[BinaryIO]:
        """A file that appears under `key` whole and durable when the block ends, or not at all."""

    def local(self, key: str) -> AbstractContextManager[Path]:
        """A path to read the file from, good until the block ends."""

    def keys(self, prefix: str) -> list[str]:
        """Every key that starts with `prefix`, unfinished writes included."""

    def delete(self, prefix: str) -> None:
        """Remove every key that starts with `prefix`."""


def damaged(key: str, cause: object) -> CorruptFileError:
    return CorruptFileError(*unavailable(key, cause).args)


def unavailable(key: str, cause: object) -> UnavailableError:
    return UnavailableError(
        "storage_unavailable", f"The stored file {key} cannot be used: {cause}."
    )
