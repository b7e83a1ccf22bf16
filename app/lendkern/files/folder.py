"""Storage in a local folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lendkern.files.interface import corrupt_file_error, storage_unavailable_error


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
            raise storage_unavailable_error(key, error.strerror) from error

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        path = self.root / key
        if not path.is_file():
            raise corrupt_file_error(key, "it is missing")
        yield path

    def keys(self, prefix: str) -> list[str]:
        paths = (self.root / prefix.rpartition("/")[0]).rglob("*")
        keys = (path.relative_to(self.root).as_posix() for path in paths if path.is_file())
        return sorted(key for key in keys if key.startswith(prefix))

    def delete(self, prefix: str) -> None:
        for key in self.keys(prefix):
            (self.root / key).unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Sync a folder, so that a rename in it survives a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
