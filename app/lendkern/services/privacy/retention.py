"""Purging decisions, and provisions' loans, that are older than LENDKERN_RETENTION_DAYS."""

import math
import time
from datetime import datetime, timedelta

from lendkern.db import erasure
from lendkern.db.clock import now
from lendkern.db.database import Database
from lendkern.files.interface import Storage
from lendkern.services.audit.events import Actor, record
from lendkern.services.privacy import holds
from lendkern.services.provisions import runs
from lendkern.settings import Settings

CHUNK_ROWS = 500
MAX_DAYS = 100_000  # no decision is older, and a date cannot go back much further


def any_expired(database: Database, settings: Settings) -> bool:
    if (days := settings.retention_days) is None:
        return False
    with database.read() as tx:
        return bool(erasure.expired_ids(tx, _cutoff(days), 1))


def purge(database: Database, settings: Settings, actor: Actor, seconds: float = math.inf) -> int:
    """Delete expired decisions, with all that hangs on them. Returns how many went."""
    if (days := settings.retention_days) is None:
        return 0
    before, deadline, count = _cutoff(days), time.monotonic() + seconds, 0
    while True:
        started = time.monotonic()
        with database.write(lock=holds.LOCK) as tx:
            ids = erasure.expired_ids(tx, before, CHUNK_ROWS)
            erasure.purge(tx, ids)
            count += len(ids)
            last = len(ids) < CHUNK_ROWS or started > deadline
            if last and count:
                record(tx, actor, "decisions_purged", None, decisions=count, before=f"{before:%F}")
        if last:
            return count
        time.sleep(time.monotonic() - started)  # SQLite's waiting writers poll, and need a gap


def purge_provisions(database: Database, storage: Storage, settings: Settings) -> None:
    """Delete the figures of each loan from expired provisions. Their summaries stay."""
    days = settings.retention_days
    runs.sweep(database, storage, None if days is None else _cutoff(days))


def _cutoff(days: int) -> datetime:
    """Return the time before which decisions have expired: a midnight in UTC."""
    midnight = now().replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=min(days, MAX_DAYS))
