"""The `Idempotency-Key` of each change to a model's policy or aliases."""

import sqlalchemy as sa

from lendkern.store.database import Connection
from lendkern.store.tables import retries


def use(tx: Connection, model: str, key: str, fingerprint: str) -> str | None:
    """The fingerprint that the key came with before, if it did. Under the model's lock."""
    query = sa.select(retries.c.fingerprint).where(retries.c.model == model, retries.c.key == key)
    earlier: str | None = tx.scalar(query)
    if earlier is None:
        tx.execute(retries.insert().values(model=model, key=key, fingerprint=fingerprint))
    return earlier
