"""What an OpenID Connect provider publishes, with a signing key that the tests hold."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests import needs
from tests.faults.causes import Relay

jwt, jwk = needs.module("joserfc.jwt"), needs.module("joserfc.jwk")
GROUPS = {"risk": ["admin"], "analysts": ["read", "train"], "desk": ["score"]}


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Documents)
        self.relay, self.key = Relay(self.server_port), new_key()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def settings(self):
        return {
            "oidc_issuer": self.relay.url,
            "oidc_client_id": "console",
            "oidc_audience": "api",
            "oidc_groups": json.dumps(GROUPS),
        }

    def claims(self, **changes):
        usual = {"iss": self.relay.url, "aud": "api", "exp": int(time.time()) + 3600, "sub": "1"}
        usual |= {"email": "ana@example.com", "groups": ["risk"]}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, key=None, alg="RS256", kid=None, **changes):
        header = {"alg": alg, "kid": kid or self.key.kid}
        return jwt.encode(header, self.claims(**changes), key or self.key, [alg])


class _Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.server.relay.url
        about = dict.fromkeys(("issuer", "authorization_endpoint", "token_endpoint"), url)
        keys = {"keys": [self.server.key.as_dict(private=False)]}
        self.send_response(200)
        self.end_headers()
        body = keys if self.path == "/keys" else about | {"jwks_uri": f"{url}/keys"}
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def new_key():
    return jwk.RSAKey.generate_key(2048, auto_kid=True)


@contextmanager
def started_issuer():
    with Issuer() as issuer, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        try:
            yield issuer
        finally:
            issuer.shutdown()
            issuer.relay.close()
