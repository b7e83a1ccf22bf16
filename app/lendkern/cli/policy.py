"""`policy` and `reasons`."""

from typing import Annotated

import typer

from lendkern.cli import options
from lendkern.cli.output import print_facts, print_json, print_table
from lendkern.services.admin.events import COMMAND_LINE
from lendkern.services.parsing import validated
from lendkern.services.scoring import policies

commands = typer.Typer()


@commands.command()
def policy(
    model: options.ModelName = None,
    approve_below: Annotated[float | None, typer.Option(help="Approve below this pd.")] = None,
    decline_from: Annotated[float | None, typer.Option(help="Decline from this pd on.")] = None,
    approval_rate: Annotated[
        float | None, typer.Option(help="Approve this share of the validation book.")
    ] = None,
    loss: Annotated[float | None, typer.Option(help="What a default costs.")] = None,
    gain: Annotated[float | None, typer.Option(help="What a good loan earns.")] = None,
    default_cutoffs: Annotated[
        bool | None, typer.Option("--default-cutoffs", help="Go back to the default cut-offs.")
    ] = None,
    refer_on_warning: Annotated[
        bool | None, typer.Option(help="Refer an approval that came with a warning.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a model's policy, or with options make a new version of it."""
    service, name = options.open_model(model)
    changes = options.given(
        approve_below=approve_below,
        decline_from=decline_from,
        approval_rate=approval_rate,
        loss=loss,
        gain=gain,
        default_cutoffs=default_cutoffs,
        refer_on_warning=refer_on_warning,
    )
    if changes:
        policies.set_policy(service, name, validated(policies.PolicyRequest, changes), COMMAND_LINE)
    found = policies.get_policy(service, name)
    if as_json:
        print_json(found)
        return
    print_facts(
        {
            "Policy": f"{name}, version {found.version}",
            "Approve below pd": found.approve_below,
            "Decline from pd": found.decline_from,
            "Default cut-offs": found.default_cutoffs,
            "Refer on warning": found.refer_on_warning,
        }
    )


@commands.command()
def reasons(
    model: options.ModelName = None,
    texts: Annotated[
        list[str] | None, typer.Option("--set", metavar="CODE=TEXT", help="Reword a reason.")
    ] = None,
    reset: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Restore the built-in text.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the wording of a model's reasons, or change it."""
    service, name = options.open_model(model)
    wording = dict.fromkeys(reset or ()) | dict(text.partition("=")[::2] for text in texts or ())
    if wording:
        request = validated(policies.WordingRequest, {"wording": wording})
        policies.set_reasons(service, name, request, COMMAND_LINE)
    found = policies.get_reasons(service, name)
    print_json(found) if as_json else print_table(["Code", "Text"], found.wording.items())
