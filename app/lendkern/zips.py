"""What model files and workbooks share as zip archives."""

import zipfile
import zlib
from typing import BinaryIO

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, OSError)


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """As its directory declares it. Python reads no member beyond its declared size."""
    return sum(member.file_size for member in archive.infolist())


def is_intact_zip(file: BinaryIO) -> bool:
    """Whether it is a zip, each of whose members has its checksum."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (*ZIP_ERRORS, ValueError):
        return False
