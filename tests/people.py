"""Two admins, and a server on which their changes wait for each other."""

import json

from tests.harness import ok
from tests.in_process import run_command


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def admin(server, owner, name="laptop"):
    """The secret of a new admin key, made while that needs no approval."""
    body = {"name": name, "scopes": ["admin"], "owner": owner}
    return ok(server.post("/v1/keys", json=body), 201)["key"]


def pending(response):
    change = ok(response, 202)
    assert change["status"] == "pending"
    return change


def approve(server, change, secret):
    return server.post(f"/v1/changes/{change['id']}/approve", headers=bearer(secret))


def run(server, *arguments, **settings):
    """A command on the server's data, without its other settings: its status and its JSON."""
    database_url = server.env.get("LENDKERN_DATABASE_URL")
    done = run_command(server.home, *arguments, database_url=database_url, **settings)
    assert "Traceback" not in done.stderr, done.stderr
    is_json = "--json" in arguments and done.stdout
    return done.returncode, json.loads(done.stdout) if is_json else done.stdout + done.stderr
