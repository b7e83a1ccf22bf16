"""Who can act as an admin: keys' owners, and whoever a process's settings let in.

Settings can hold two admin credentials: an admin key, and a sign-in provider's admin groups.
The database calls them `ways_in`.
"""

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
    """Describe the admin credentials that these settings hold. Any `read` key may see this."""
    credentials: JsonObject = {}
    if settings.admin_key is not None:
        credentials[ADMIN_KEY] = {
            "fingerprint": _fingerprint(settings.admin_key.get_secret_value())
        }
    groups = sorted(group for group, scopes in settings.oidc_groups.items() if "admin" in scopes)
    if settings.oidc_issuer and groups:
        names = ("issuer", "client_id", "audience", "person_claim", "groups_claim")
        credentials[PROVIDER] = {name: getattr(settings, f"oidc_{name}") for name in names}
        credentials[PROVIDER]["admin_groups"] = groups
    return credentials


def unapproved(tx: Connection, settings: Settings) -> JsonObject:
    """Return the configured credentials that have changed since the last approval."""
    if (setting := changes.setting(tx)) is None:
        return {}
    credentials = configured(settings).items()
    return {
        name: credential
        for name, credential in credentials
        if setting.ways_in.get(name) != credential
    }


def credential_of(actor: Actor) -> str | None:
    """Name the configured credential that let an actor in, or None for a stored key."""
    if actor.key_id == CONFIGURED_ADMIN:
        return ADMIN_KEY
    return PROVIDER if actor.key_id.startswith(SIGNED_IN) else None


def admins(tx: Connection, settings: Settings) -> list[str]:
    """List the people who hold an admin key, each once."""
    owners = [k.owner for k in keys.every(tx) if "admin" in k.scopes and not k.revoked_at]
    if ADMIN_KEY in _usable_credentials(tx, settings):
        owners.append(CONFIGURED_ADMIN)
    return sorted({normalise_person(owner): owner for owner in owners}.values())


def has_two_admins(tx: Connection, settings: Settings) -> bool:
    """Tell whether two people can act as admins.

    A provider's group of admins cannot be counted, and is taken to have two.
    """
    return PROVIDER in _usable_credentials(tx, settings) or len(admins(tx, settings)) > 1


def normalise_person(person: str) -> str:
    """Normalise a person's name, so that case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", person).casefold().split())


def _usable_credentials(tx: Connection, settings: Settings) -> set[str]:
    return configured(settings).keys() - unapproved(tx, settings).keys()


@cache
def _fingerprint(secret: str) -> str:
    """Hash an admin key slowly, since a person may have chosen it."""
    return hashlib.pbkdf2_hmac("sha256", secret.strip().encode(), b"lendkern", 200_000, 16).hex()
