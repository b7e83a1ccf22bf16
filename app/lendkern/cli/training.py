"""`inspect` and `train`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lendkern.cli import options
from lendkern.cli.options import given
from lendkern.cli.output import print_json, progress_bar
from lendkern.cli.summaries import print_inspection, print_version
from lendkern.errors import InvalidInput
from lendkern.json_types import JsonObject
from lendkern.model.spec import Spec
from lendkern.services.admin.events import COMMAND_LINE
from lendkern.services.fitting.inspection import inspect_file
from lendkern.services.names import check_model_name
from lendkern.services.parsing import parse_json, validated
from lendkern.services.registry.aliases import get_model
from lendkern.services.registry.versions import get_version
from lendkern.settings import Limits

commands = typer.Typer()

Target = Annotated[str | None, typer.Option(help="The outcome column.")]
Bad = Annotated[str | None, typer.Option(help="The outcome that means default.")]
SpecOption = Annotated[
    str | None,
    typer.Option("--spec", help="The spec as JSON text or a JSON file; other options add to it."),
]


@commands.command()
def inspect(
    file: options.InputFile,
    target: Target = None,
    bad: Bad = None,
    spec: SpecOption = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how a file would be read, and its columns' kinds, without training."""
    limits = options.load_settings()
    read = given(decimal=decimal, date_order=date_order, separator=separator, sheet=sheet)
    inspection = inspect_file(file, _merged(spec, read, limits, target=target, bad=bad), limits)
    (print_json if as_json else print_inspection)(inspection)


@commands.command()
def train(
    file: options.InputFile,
    model: Annotated[
        str | None, typer.Option(help="The model's name; the file's name by default.")
    ] = None,
    target: Target = None,
    bad: Bad = None,
    id: Annotated[str | None, typer.Option(help="The column of customer ids.")] = None,
    weight: Annotated[str | None, typer.Option(help="The column of row weights.")] = None,
    date: Annotated[str | None, typer.Option(help="The column of application dates.")] = None,
    links: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A table of links: a, b and weight."),
    ] = None,
    method: Annotated[Literal["tuned", "exact"] | None, typer.Option(help="The recipe.")] = None,
    seed: Annotated[int | None, typer.Option(help="The random seed.")] = None,
    spec: SpecOption = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    separator: options.Separator = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a new version of a model on a file of past loans."""
    from lendkern.services.fitting import training  # scikit-learn takes a second to import

    name = model or re.sub(r"[^A-Za-z0-9_.]+", "-", file.stem).strip("-_.")[:64] or "model"
    check_model_name(name)
    service = options.open_service()
    read = given(decimal=decimal, date_order=date_order, separator=separator, sheet=sheet)
    columns = {"target": target, "bad": bad, "id": id, "weight": weight, "date": date}
    asked = _merged(spec, read, service.settings, **columns, method=method, seed=seed)
    if not {"target", "bad"} <= asked.keys():
        raise InvalidInput(
            "invalid_spec",
            "Name the outcome column with --target, and the value that means default with --bad. "
            "`lendkern inspect FILE` lists candidates.",
        )
    checked = validated(Spec, asked, "invalid_spec")
    with progress_bar("Reading the loans") as progress:
        book = training.book_from_files(checked, file, links, service.settings)
        number = training.train(service, name, checked, book, COMMAND_LINE, progress)
    version = get_version(service, name, number)
    if as_json:
        print_json(version)
    else:
        print_version(version, get_model(service, name))


def _merged(spec: str | None, read: JsonObject, limits: Limits, **flags: Any) -> JsonObject:
    base = {}
    if spec is not None:
        text = spec.encode() if spec.lstrip().startswith("{") else Path(spec).read_bytes()
        base = parse_json(text, limits, "--spec")
    if not isinstance(base, dict) or not isinstance(base.get("read", {}), dict):
        raise InvalidInput("invalid_spec", "--spec and its `read` must be JSON objects.")
    return base | given(**flags) | {"read": base.get("read", {}) | read}
