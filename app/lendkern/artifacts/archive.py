"""The container of model and book files: a zip of `manifest.json` and `.npy` arrays.

An archive is checked before anything is built from it.
"""

import hashlib
import math
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from lendkern.errors import InvalidInputError, excerpt
from lendkern.settings import Limits
from lendkern.zips import ZIP_ERRORS, unpacked_size

MANIFEST = "manifest.json"


def write_archive(
    file: BinaryIO, kind: str, version: int, content: Any, arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write a manifest and its arrays. No time is stored, so equal content gives equal bytes."""
    manifest = {"format": f"lendkern {kind}", "format_version": version, kind: content}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), to_json(manifest))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                npy.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)


def read_archive(
    file: BinaryIO, kind: str, version: int, limits: Limits | None = None
) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Read an archive of this `kind`, and return its manifest's content and its arrays by name.

    Raises InvalidInputError if it is damaged, or if its format is newer than `version`.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            if limits is not None:
                limits.check_unpacked(unpacked_size(archive))
            if MANIFEST not in archive.namelist():
                raise ValueError(f"it has no {MANIFEST}")
            manifest = from_json(archive.read(MANIFEST), allow_inf_nan=False)
            _check_format(manifest, kind, version)
            members = (member for member in archive.infolist() if member.filename != MANIFEST)
            return manifest.get(kind), {m.filename: _read_array(archive, m) for m in members}
    except InvalidInputError:
        raise
    except (*ZIP_ERRORS, ValueError) as error:
        raise damaged_file_error(kind, error) from error


def damaged_file_error(kind: str, cause: object) -> InvalidInputError:
    detail = f"This is not a lendkern {kind} file, or it is damaged: {excerpt(cause, 200)}."
    return InvalidInputError(f"damaged_{kind}_file", detail)


def _check_format(manifest: Any, kind: str, version: int) -> None:
    if not isinstance(manifest, dict) or manifest.get("format") != f"lendkern {kind}":
        raise ValueError("its manifest names another format")
    stored = manifest.get("format_version")
    if type(stored) is not int or stored < 1:
        raise ValueError("it has no format version")
    if stored > version:
        raise InvalidInputError(
            f"newer_{kind}_file",
            f"This {kind} file has format version {excerpt(stored)}, and this release reads up to "
            f"{version}. Upgrade lendkern.",
        )


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as stream:
        npy.read_magic(stream)
        try:
            shape, _, dtype = npy.read_array_header_1_0(stream)
        except Exception as error:  # NumPy's parser lets several kinds through
            raise ValueError(f"{member.filename} has no readable header") from error
        if dtype.kind not in "biufcM":
            raise ValueError(f"{member.filename} does not hold numbers")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} is not the size that it declares")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def file_digest(file: BinaryIO) -> str:
    """Compute the SHA-256 of a whole file, in hexadecimal, and rewind the file."""
    file.seek(0)
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
