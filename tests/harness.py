"""A real `lendkern serve` process on loopback, and the calls that most tests make."""

import csv
import io
import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

ADMIN_KEY = "the-admin-key-of-the-tests"
SPEC = {"target": "status", "bad": "default"}
RISKY = {"income": 16000, "debt": 0.8, "housing": "rent"}
SAFE = {"income": 70000, "debt": 0.1, "housing": "own"}


def loans(count=300, seed=0):
    """Made-up loans in which low income, high debt and renting raise the risk."""
    rng = np.random.default_rng(seed)
    income = np.round(rng.lognormal(10.5, 0.45, count), -2)
    debt = np.round(rng.uniform(0, 0.9, count), 2)
    housing = rng.choice(["own", "rent", "mortgage"], count)
    risk = -2.6 * (np.log(income) - 10.5) + 3.5 * debt + 0.9 * (housing == "rent") - 3.2
    bad = rng.random(count) < 1 / (1 + np.exp(-risk))
    columns = zip(income.tolist(), debt.tolist(), housing.tolist(), bad.tolist(), strict=True)
    return [
        {"income": i, "debt": d, "housing": h, "status": "default" if b else "repaid"}
        for i, d, h, b in columns
    ]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def free_port():
    """Below the ports that the system gives to clients, which could take it before the server."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def eventually(condition, seconds=120):
    """The first truthy result of `condition`. The wait only bounds a failure."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status, code=None):
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = ok(response, status)
    assert body["status"] == status
    assert code in (None, body["code"]), body
    return body


def environment(home, **settings):
    """`settings` are LENDKERN_ variables in lower case; None removes one."""
    chosen = {"home": home, "admin_key": ADMIN_KEY, **settings}
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LENDKERN_")}
    return inherited | {f"LENDKERN_{k.upper()}": str(v) for k, v in chosen.items() if v is not None}


def command(*arguments):
    return [sys.executable, "-m", "lendkern", *map(str, arguments)]


class Server(httpx.Client):
    """A server process, and a client of it that sends the admin key."""

    def __init__(self, home, *flags, **settings):
        self.home, self.flags, self.port = Path(home), flags, free_port()
        self.env = environment(home, **settings)
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.home.with_name(f"{self.home.name}-{self.port}.log")
        self.process = None
        super().__init__(
            base_url=self.url,
            headers={"Authorization": f"Bearer {ADMIN_KEY}"},
            timeout=300,
            trust_env=False,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # spares loading the certificates
            limits=httpx.Limits(keepalive_expiry=2),
        )

    def __enter__(self):
        super().__enter__()
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        super().__exit__(*error)

    def launch(self):
        with self.log.open("ab") as log:
            arguments = command("serve", "--port", self.port, *self.flags)
            self.process = subprocess.Popen(arguments, env=self.env, stdout=log, stderr=log)

    def start(self):
        self.launch()
        eventually(self.is_ready)

    def is_running(self):
        return self.process.poll() is None

    def is_ready(self):
        assert self.is_running(), self.log.read_text()
        try:
            return self.get("/health/ready").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self, number=signal.SIGTERM):
        if self.is_running():
            self.process.send_signal(number)
        return self.process.wait(60)

    def restart(self, *number):
        self.stop(*number)
        self.start()

    def train(self, name, rows=None, **spec):
        body = {**SPEC, **spec, "rows": loans() if rows is None else rows}
        return ok(self.post(f"/v1/models/{name}/train?wait=true", json=body), 201)

    def upload(self, name, content, spec, links=None, wait=True):
        files = {"file": content} if links is None else {"file": content, "links": links}
        path, data = f"/v1/models/{name}/train", {"spec": json.dumps(spec)}
        return self.post(path, params={"wait": wait}, files=files, data=data)

    def score(self, name, applicant, version=None, **request):
        params = {} if version is None else {"version": version}
        body = {"applicant": applicant, **request}
        return ok(self.post(f"/v1/models/{name}/score", params=params, json=body))

    def batch(self, name, applications, **params):
        body = {"applications": applications}
        return ok(self.post(f"/v1/models/{name}/score/batch", params=params, json=body))["results"]

    def key(self, *scopes):
        """Headers that carry a new key with these scopes."""
        made = ok(self.post("/v1/keys", json={"name": "test", "scopes": scopes}), 201)
        return {"Authorization": f"Bearer {made['key']}"}
