"""What model files and workbooks share as zip archives."""

import zipfile
import zlib

from lendkern.errors import TooLarge

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError, OSError)


def check_unpacked_size(size: int, limit: float) -> None:
    if size > limit:
        detail = f"The file unpacks to over {limit:,} bytes (LENDKERN_MAX_UNPACKED_BYTES)."
        raise TooLarge("unpacks_too_large", detail)
