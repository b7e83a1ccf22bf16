"""`policy` and `reasons`."""

from typing import Annotated

import typer

from lendkern.cli import options
from lendkern.cli.output import print_facts, print_json, print_table
from lendkern.services.admin.events import COMMAND_LINE
from lendkern.services.parsing import parse_json, validated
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
        bool | None, typer.Option(help="Refer an applicant who is unlike all of training's.")
    ] = None,
    strict_warnings: Annotated[
        bool | None, typer.Option(help="Also for an empty or negative value that it never met.")
    ] = None,
    ignore_constant_columns: Annotated[
        bool | None, typer.Option(help="Never warn about a column that was constant.")
    ] = None,
    exempt: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="The columns whose warnings refer nobody; '' for none."
        ),
    ] = None,
    strict_reasons: Annotated[
        bool | None, typer.Option(help="Call no high value too low, nor a low one too high.")
    ] = None,
    min_reason_points: Annotated[
        float | None, typer.Option(help="After the first, drop reasons that cost less.")
    ] = None,
    merged_reasons: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="A list of objects with code, columns and text."),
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
        strict_warnings=strict_warnings,
        ignore_constant_columns=ignore_constant_columns,
        exempt_columns=[*filter(None, exempt)] if exempt else None,
        strict_reasons=strict_reasons,
        min_reason_points=min_reason_points,
        merged_reasons=merged_reasons
        and parse_json(merged_reasons.encode(), service.settings, "--merged-reasons"),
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
            "Strict warnings": found.strict_warnings,
            "Ignore constant columns": found.ignore_constant_columns,
            "Exempt columns": ", ".join(found.exempt_columns) or None,
            "Strict reasons": found.strict_reasons,
            "Least points of a reason": found.min_reason_points,
            **{f"Merged as {m.code}": ", ".join(m.columns) for m in found.merged_reasons},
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
