"""What a version gives out: its file, its kernel, its spectrum and its schema."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from pydantic import BaseModel, Field

from lendkern.data.applicant import applicant_json_schema
from lendkern.data.book import Book
from lendkern.db.registry import VersionRow
from lendkern.errors import ConflictError
from lendkern.files.interface import Storage
from lendkern.json_types import JsonObject
from lendkern.model.lift import KernelBlock, SpectrumKind
from lendkern.model.projection import principal_components
from lendkern.services.registry.deployments import Deployments
from lendkern.services.registry.version_store import VersionStore
from lendkern.settings import MIB
from lendkern.writers.kernel_exports import libsvm_lines, lift_lines

Format = Literal["lendkern", "libsvm", "lift"]

PROJECTED_CUSTOMERS = 2000


@dataclass(frozen=True)
class ExportedFile:
    file_name: str
    media_type: str
    chunks: Iterator[bytes]


class BlockSpectrum(BaseModel):
    name: str
    weight: float
    eigenvalues: list[float] = Field(description="Largest first.")
    holds: SpectrumKind = Field(
        description="What `eigenvalues` holds. A model that release 0.1.0 fitted has its segments' "
        "shares of the book there, and its ramps' widths."
    )


class Spectrum(BaseModel):
    blocks: list[BlockSpectrum]


class Projection(BaseModel):
    """Training customers in the lift's first two directions, as three lists of one length."""

    x: list[float]
    y: list[float]
    bad: list[bool]


def export(versions: VersionStore, name: str, version: int | None, format: Format) -> ExportedFile:
    row = versions.row(name, version)
    model, stem = versions.load(row).model, f"{name}-{row.version}"
    if format == "lendkern":
        chunks = _read_chunks(versions.storage, row.model_file)
        # Reading the first chunk now raises a missing file's error before the reply starts.
        return ExportedFile(f"{stem}.lendkern", "application/zip", chain([next(chunks)], chunks))
    book = _training_book(versions, row)
    if format == "libsvm":
        return ExportedFile(f"{stem}.libsvm", "text/plain", libsvm_lines(model, book))
    return ExportedFile(f"{stem}-lift.csv", "text/csv", lift_lines(model, book))


def spectrum(versions: VersionStore, name: str, version: int | None) -> Spectrum:
    model = versions.load(versions.row(name, version)).model
    return Spectrum(blocks=[_block_spectrum(block) for block in model.predictor.blocks])


def projection(versions: VersionStore, name: str, version: int | None) -> Projection:
    row = versions.row(name, version)
    model, book = versions.load(row).model, _training_book(versions, row)
    points, bad = principal_components(model, book, PROJECTED_CUSTOMERS)
    return Projection(x=points[:, 0].tolist(), y=points[:, 1].tolist(), bad=bad.tolist())


def applicant_schema(deployments: Deployments, name: str, version: int | None) -> JsonObject:
    model = deployments.get(name, version).main.model
    return applicant_json_schema(model.columns) | {"x-horizon": model.report.horizon.model_dump()}


def _block_spectrum(block: KernelBlock) -> BlockSpectrum:
    values = block.eigenvalues.tolist()
    return BlockSpectrum(
        name=block.name, weight=block.weight, eigenvalues=values, holds=block.holds
    )


def _training_book(versions: VersionStore, row: VersionRow) -> Book:
    book = versions.book(row)
    if book is None:
        detail = "This needs the training loans, and an imported model file does not bring them."
        raise ConflictError("no_training_rows", detail)
    return book


def _read_chunks(storage: Storage, key: str) -> Iterator[bytes]:
    with storage.local(key) as path, path.open("rb") as file:
        while chunk := file.read(MIB):
            yield chunk
