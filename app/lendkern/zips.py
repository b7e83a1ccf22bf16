"""Checks on zip archives, shared by model files and Excel workbooks."""

import zipfile
import zlib
from typing import BinaryIO

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, OSError)


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """Return the unpacked size in bytes that the archive's directory declares.

    It is a safe bound, because Python reads no member beyond its declared size.
    """
    return sum(member.file_size for member in archive.infolist())


def is_intact_zip(file: BinaryIO) -> bool:
    """Tell whether the file is a zip archive whose members all match their checksums."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (*ZIP_ERRORS, ValueError):
        return False
