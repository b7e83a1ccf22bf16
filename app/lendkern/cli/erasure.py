"""The commands `erase`, `erasures`, `holds` and `purge`."""

from typing import Annotated

import typer

from lendkern.cli import options
from lendkern.cli.admin import Id
from lendkern.cli.output import notes, print_facts, print_json, print_table, printable, results
from lendkern.cli.waiting import wait_for_job
from lendkern.errors import InvalidInputError
from lendkern.services.audit.events import COMMAND_LINE
from lendkern.services.common.parsing import validate_as
from lendkern.services.privacy import holds, requests, retention

commands = typer.Typer()
hold_commands = typer.Typer(help="Place, list and release legal holds.", no_args_is_help=True)

Customer = Annotated[str, typer.Argument(metavar="CUSTOMER_ID")]

_CAUSES = {
    "imported": "it was imported",
    "no_id_column": "its loan book has no id column",
    "damaged": "a file of it is damaged or missing. Restore that and erase again, or retire it",
}


@commands.command()
def erase(
    customer_id: Customer,
    models_only: Annotated[
        bool, typer.Option("--models-only", help="Keep the customer's decisions.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Remove a customer from the decisions, the loan books and the models. It cannot be undone."""
    fields = {"customer_id": customer_id, "models_only": models_only}
    request, service = validate_as(requests.ErasureRequest, fields), options.open_service()
    job = requests.submit_erasure(service.queue, request, COMMAND_LINE)
    wait_for_job(service, job)
    (print_json if as_json else _print_receipt)(requests.get_receipt(service.database, job.id))


@commands.command("erasures")
def show_erasures(
    erasure_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the latest erasures, or show one's receipt."""
    service = options.open_service()
    if erasure_id is not None:
        (print_json if as_json else _print_receipt)(
            requests.get_receipt(service.database, erasure_id)
        )
        return
    receipts = requests.list_receipts(service.database)
    rows = (
        (r.id, r.created_at, r.status, len(r.erased_decisions), len(r.retired_versions))
        for r in receipts
    )
    headers = ["Id", "Asked", "Status", "Decisions erased", "Versions retired"]
    print_json({"erasures": receipts}) if as_json else print_table(headers, rows, "No erasures.")


@commands.command()
def purge() -> None:
    """Delete the decisions past LENDKERN_RETENTION_DAYS now. A server does so by itself."""
    service = options.open_service()
    if service.settings.retention_days is None:
        raise InvalidInputError("no_retention", "Set LENDKERN_RETENTION_DAYS to the days to keep.")
    retention.purge_provisions(service.database, service.storage, service.settings)
    results.print(
        f"Purged {retention.purge(service.database, service.settings, COMMAND_LINE):,} decisions."
    )


@hold_commands.command("place")
def place_hold(
    customer_id: Customer,
    reason: Annotated[str, typer.Option(help="Why.")],
    as_json: options.AsJson = False,
) -> None:
    """Keep a customer's data from erasure and from the purge. Prints the hold's id."""
    request = validate_as(holds.HoldRequest, {"customer_id": customer_id, "reason": reason})
    hold = holds.place_hold(options.open_service().database, request, COMMAND_LINE)
    print_json(hold) if as_json else print(hold.id)


@hold_commands.command("list")
def list_holds(as_json: options.AsJson = False) -> None:
    """List the holds in force."""
    in_force = holds.list_holds(options.open_service().database)
    rows = ((hold.id, hold.customer_id, hold.created_at, hold.reason) for hold in in_force)
    headers = ["Id", "Customer", "Placed", "Reason"]
    print_json({"holds": in_force}) if as_json else print_table(headers, rows, "No holds.")


@hold_commands.command("release")
def release_hold(hold_id: Id) -> None:
    """Release a hold."""
    holds.release_hold(options.open_service().database, hold_id, COMMAND_LINE)
    notes.print(f"Hold {hold_id} is released.")


def _print_receipt(receipt: requests.Receipt) -> None:
    print_facts(
        {
            "Erasure": f"{receipt.id} ({receipt.status})",
            "Models only": receipt.models_only,
            "Decisions erased": len(receipt.erased_decisions),
            "Decisions unlinked": len(receipt.unlinked_decisions),
            "No longer replayable": receipt.unreplayable_decisions,
        }
    )
    results.print()
    rows = (
        (v.model, v.version, ", ".join(v.aliases), v.replaced_by, v.decisions)
        for v in receipt.retired_versions
    )
    headers = ["Model", "Retired", "Role", "Replaced by", "Decisions"]
    print_table(headers, rows, "No version was retired.")
    for v in receipt.unsearched_versions:
        warning = f"{v.model}, version {v.version}, cannot be searched: {_CAUSES[v.cause]}."
        results.print(f"Warning: {warning}", style="yellow")
    for id in receipt.unsearched_provisions:
        warning = f"Provision {id} cannot be searched: its loans have no customer ids."
        results.print(f"Warning: {warning}", style="yellow")
    if receipt.error is not None:
        results.print(f"Problem: {printable(receipt.error.detail)}", style="red")
