"""Who can act as an admin: keys' owners, and whoever a process's settings let in."""

import hashlib
import unicodedata
from functools import cache

from lendkern.db import changes, keys
from lendkern.db.database import Connection
from lendkern.json_types import JsonObject
from lendkern.services.audit.events import Actor
from lendkern.settings import Settings

ADMIN_KEY, PROVIDER = "LENDKERN_ADMIN_KEY", "LENDKERN_OIDC"
CONFIGURED_ADMIN = "admin"  # the id of LENDKERN_ADMIN_KEY, and its owner
SIGNED_IN = "oidc:"  # what stands before a person's name, in place of a key's id


def configured(settings: Settings) -> JsonObject:
    """The ways to become an admin that these settings open. Any `read` key may see them."""
    ways: JsonObject = {}
    if settings.admin_key is not None:
        ways[ADMIN_KEY] = {"fingerprint": _fingerprint(settings.admin_key.get_secret_value())}
    groups = sorted(group for group, scopes in settings.oidc_groups.items() if "admin" in scopes)
    if settings.oidc_issuer and groups:
        names = ("issuer", "client_id", "audience", "person_claim", "groups_claim")
        ways[PROVIDER] = {name: getattr(settings, f"oidc_{name}") for name in names}
        ways[PROVIDER]["admin_groups"] = groups
    return ways


def unapproved(tx: Connection, settings: Settings) -> JsonObject:
    """Those of the configured ways that have changed since the second approver last agreed."""
    if (setting := changes.setting(tx)) is None:
        return {}
    ways = configured(settings).items()
    return {name: way for name, way in ways if setting.ways_in.get(name) != way}


def way_of(actor: Actor) -> str | None:
    """None for a stored key."""
    if actor.key_id == CONFIGURED_ADMIN:
        return ADMIN_KEY
    return PROVIDER if actor.key_id.startswith(SIGNED_IN) else None


def admins(tx: Connection, settings: Settings) -> list[str]:
    """The people who hold an admin key, each once."""
    owners = [k.owner for k in keys.every(tx) if "admin" in k.scopes and not k.revoked_at]
    if ADMIN_KEY in _usable(tx, settings):
        owners.append(CONFIGURED_ADMIN)
    return sorted({identity(owner): owner for owner in owners}.values())


def has_two_admins(tx: Connection, settings: Settings) -> bool:
    """A provider's group of admins cannot be counted, and is taken to have two."""
    return PROVIDER in _usable(tx, settings) or len(admins(tx, settings)) > 1


def identity(person: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one person's."""
    return " ".join(unicodedata.normalize("NFKC", person).casefold().split())


def _usable(tx: Connection, settings: Settings) -> set[str]:
    return configured(settings).keys() - unapproved(tx, settings).keys()


@cache
def _fingerprint(secret: str) -> str:
    """A slow hash, since a person may have chosen this key."""
    return hashlib.pbkdf2_hmac("sha256", secret.strip().encode(), b"lendkern", 200_000, 16).hex()
