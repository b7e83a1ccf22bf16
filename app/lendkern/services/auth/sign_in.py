"""Sign-in through an OpenID Connect provider. Needs the extra `oidc`."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import requests
from authlib.integrations.base_client import OAuthError
from authlib.integrations.requests_client import OAuth2Session
from joserfc import jwt
from joserfc.errors import ExpiredTokenError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from lendkern.errors import UnauthorizedError, UnavailableError, excerpt
from lendkern.json_types import JsonObject
from lendkern.services.audit.events import Actor, make_actor
from lendkern.services.gate import admin_credentials
from lendkern.services.gate.gate import Gate
from lendkern.services.telemetry.logs import logger

TIMEOUT_SECONDS = 5
KEYS_SECONDS = 600  # how long a signing key that the provider has withdrawn may still be accepted
RETRY_SECONDS = 2  # between two requests for the provider's keys, whatever tokens come
KNOWN_SECONDS = 5  # how long a token's check is kept
LEEWAY_SECONDS = 30  # for clocks that differ
# Public-key signatures only: with a shared secret, any client could sign.
ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]


@dataclass(frozen=True)
class _ProviderMetadata:
    authorization_endpoint: str
    token_endpoint: str
    keys: KeySet
    read_at: float


class Provider:
    """An OpenID Connect provider: it signs people in, and its tokens are checked here."""

    def __init__(self, gate: Gate) -> None:
        self._database, self._settings = gate.database, gate.settings
        self._published: _ProviderMetadata | None = None
        self._asked_at = -float(RETRY_SECONDS)
        self._asking = threading.Lock()
        self._known: dict[str, tuple[Actor, float]] = {}

    def recall(self, token: str) -> Actor | None:
        """Return the token's holder if it was checked a moment ago; else ask `identify`."""
        actor, until = self._known.get(token, (None, 0.0))
        return actor if time.time() < until else None

    def identify(self, token: str) -> Actor:
        audiences = (self._settings.oidc_client_id, self._settings.oidc_audience)
        claims = self._verify(token, [*filter(None, audiences)])
        actor, now = self._actor_of(claims), time.time()
        fresh = {other: entry for other, entry in list(self._known.items()) if entry[1] > now}
        self._known = fresh | {token: (actor, min(claims["exp"], now + KNOWN_SECONDS))}
        return actor

    def begin(self, redirect_uri: str) -> dict[str, str]:
        """Return where to send a browser, and what it keeps for `finish`.

        The server keeps nothing.
        """
        nonce, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        with self._client(redirect_uri) as client:
            url, state = client.create_authorization_url(
                self._metadata().authorization_endpoint, code_verifier=verifier, nonce=nonce
            )
        return {"url": url, "state": state, "nonce": nonce, "verifier": verifier}

    def finish(self, redirect_uri: str, code: str, nonce: str, verifier: str) -> str:
        """Exchange an authorization code for an ID token."""
        endpoint = self._metadata().token_endpoint
        with _translate_errors(), self._client(redirect_uri) as client:
            try:
                tokens = client.fetch_token(endpoint, code=code, code_verifier=verifier)
            except OAuthError as error:
                raise _invalid_token(f"the provider answered {excerpt(error.error)!r}") from error
        token = str(tokens.get("id_token"))
        if self._verify(token, [str(self._settings.oidc_client_id)]).get("nonce") != nonce:
            raise _invalid_token("it answers another sign-in")
        return token

    def _client(self, redirect_uri: str) -> OAuth2Session:
        settings, secret = self._settings, self._settings.oidc_client_secret
        return OAuth2Session(
            settings.oidc_client_id,
            secret and secret.get_secret_value(),
            scope=settings.oidc_scope,
            redirect_uri=redirect_uri,
            code_challenge_method="S256",
            default_timeout=TIMEOUT_SECONDS,
        )

    def _verify(self, token: str, audiences: list[str]) -> JsonObject:
        required_claims = jwt.JWTClaimsRegistry(
            leeway=LEEWAY_SECONDS,
            iss={"essential": True, "value": str(self._settings.oidc_issuer)},
            aud={"essential": True, "values": [*audiences]},
            exp={"essential": True},
        )
        try:
            try:
                claims = jwt.decode(token, self._metadata().keys, ALGORITHMS).claims
            except InvalidKeyIdError:  # the provider may have a new key
                claims = jwt.decode(token, self._metadata(0).keys, ALGORITHMS).claims
            required_claims.validate(claims)
        except ExpiredTokenError as error:
            raise _invalid_token("it has expired. Sign in again") from error
        except (JoseError, ValueError, TypeError) as error:
            raise _invalid_token(excerpt(error, 120)) from error
        return claims

    def _actor_of(self, claims: JsonObject) -> Actor:
        """Make the actor that a token's claims describe.

        One claim names the person, with no fallback: two names would make two approvers.
        """
        settings, claim = self._settings, self._settings.oidc_person_claim
        person = claims.get(claim)
        if not isinstance(person, str) or not person.strip() or not person.isprintable():
            raise _invalid_token(f"its claim {claim!r} names nobody (LENDKERN_OIDC_PERSON_CLAIM)")
        if claim == "email" and claims.get("email_verified") in (False, "false"):
            raise _invalid_token("the provider has not verified its email address")
        groups = claims.get(settings.oidc_groups_claim)
        groups = groups if isinstance(groups, list) else [groups]
        scopes = {
            s for name, granted in settings.oidc_groups.items() if name in groups for s in granted
        }
        if "admin" in scopes:
            with self._database.read() as tx:
                if admin_credentials.PROVIDER in admin_credentials.unapproved(tx, settings):
                    scopes = scopes - {"admin"} | {"read"}
        return make_actor(admin_credentials.SIGNED_IN + person, person, scopes, person)

    def _metadata(self, age: float = KEYS_SECONDS) -> _ProviderMetadata:
        """Return the provider's endpoints and signing keys, no older than `age` seconds.

        While the provider is down, what it last published stands.
        """
        known = self._published
        is_due = known is None or time.monotonic() - known.read_at > age
        if is_due and self._asking.acquire(blocking=known is None or not age):
            try:
                if time.monotonic() - self._asked_at > RETRY_SECONDS:
                    with suppress(UnavailableError):
                        self._published = self._fetch()
                    self._asked_at = time.monotonic()
            finally:
                self._asking.release()
        if self._published is None:
            raise _provider_unavailable()
        return self._published

    def _fetch(self) -> _ProviderMetadata:
        issuer = str(self._settings.oidc_issuer)
        with _translate_errors():
            discovery = _get_json(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            if discovery["issuer"] != issuer:
                raise ValueError(f"it calls itself {discovery['issuer']!r}")
            keys = KeySet.import_key_set({"keys": _get_json(discovery["jwks_uri"])["keys"]})
            endpoints = discovery["authorization_endpoint"], discovery["token_endpoint"]
            return _ProviderMetadata(*endpoints, keys, time.monotonic())


def _get_json(url: str) -> JsonObject:
    response = requests.get(url, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    document: JsonObject = response.json()
    return document


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, JoseError, KeyError, TypeError, ValueError) as error:
        logger.warning("provider_unavailable", cause=excerpt(repr(error), 300))
        raise _provider_unavailable() from error


def _provider_unavailable() -> UnavailableError:
    detail = "The sign-in provider (LENDKERN_OIDC_ISSUER) cannot be used; the log says why."
    return UnavailableError("provider_unavailable", f"{detail} Keys still work.")


def _invalid_token(cause: str) -> UnauthorizedError:
    return UnauthorizedError("invalid_token", f"This sign-in is refused: {cause}.")
