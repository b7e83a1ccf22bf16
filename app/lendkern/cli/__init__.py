"""The `lendkern` command. It works on LENDKERN_HOME directly, with or without a running server."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from lendkern.cli import (
    admin,
    backup,
    decisions,
    erasure,
    models,
    monitoring,
    policy,
    scoring,
    serving,
    training,
)
from lendkern.cli.output import notes, printable
from lendkern.errors import LendkernError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (serving, training, scoring, models, policy, monitoring, erasure, admin, backup):
    app.add_typer(module.commands)
app.add_typer(decisions.commands, name="decisions")
app.add_typer(erasure.hold_commands, name="holds")
app.add_typer(admin.key_commands, name="keys")
app.add_typer(admin.job_commands, name="jobs")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"lendkern {version('lendkern')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the release and exit.")
    ] = False,
) -> None:
    """Credit scoring with exact reasons and a durable record. Data lives in LENDKERN_HOME."""


def main() -> None:
    try:
        app(prog_name="lendkern")
    except LendkernError as error:
        notes.print(f"Error: {printable(error.detail)}", style="red")
        for fault in error.faults:
            if str(fault) not in error.detail:
                notes.print(f"  {printable(fault)}")
        sys.exit(1)
    except OSError as error:
        notes.print(f"Error: {error}", style="red")
        sys.exit(1)
