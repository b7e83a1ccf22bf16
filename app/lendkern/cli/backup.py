"""The commands `backup` and `restore`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from lendkern.cli import options
from lendkern.cli.output import notes
from lendkern.services import backup as backups
from lendkern.services.audit.events import COMMAND_LINE

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[
        Path | None,
        typer.Argument(dir_okay=False, help="The zip to write; by default named by the time."),
    ] = None,
) -> None:
    """Write the SQLite database and the stored files to one zip. The service may be running."""
    path = file or Path(f"lendkern-backup-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip")
    backups.back_up(options.load_settings(), path)
    notes.print(f"Wrote {path}. It holds customers' data, unencrypted.")


@commands.command()
def restore(file: options.InputFile) -> None:
    """Fill a new LENDKERN_HOME, or a new PostgreSQL database, from a backup."""
    service = options.open_service()
    taken_at = backups.restore(
        service.database, service.storage, service.settings, file, COMMAND_LINE
    )
    service.close()
    notes.print(f"Restored the service as it stood at {taken_at}.")
