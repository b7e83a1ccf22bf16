"""What each release stored must open, and score as it did then.

A folder in releases/ is a LENDKERN_HOME of made-up loans, with the replies that the release gave
in replies.json. Never change one; `python -m tests.test_releases FOLDER` writes a new one.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.books import EVERY_KIND, mixed, sharp
from tests.harness import Server, ok

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())


def assert_holds(now, then):
    """A later release may add fields, and changes none."""
    if isinstance(then, dict):
        for field, value in then.items():
            assert_holds(now[field], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then, abs=1e-6) if isinstance(then, float) else then)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_released_home_opens_whole_and_scores_identically(release, home):
    shutil.copytree(release, home)
    replies = json.loads((release / "replies.json").read_text())
    with Server(home, admin_key=None) as server:
        server.headers["Authorization"] = f"Bearer {replies.pop('key')}"
        for path, reply in replies.items():
            assert_holds(ok(server.get(path)), reply)
        for record in replies["/v1/decisions"]["decisions"]:
            assert ok(server.post(f"/v1/decisions/{record['decision_id']}/replay"))["matches"]
            name = record["model"]
            (file,) = release.glob(f"versions/{name}/*.lendkern")
            ok(server.post(f"/v1/models/copy-{name}/import", content=file.read_bytes()), 201)
            again = server.score(f"copy-{name}", record["applicant"], links=record["links"])
            assert_holds(again, {field: record[field] for field in ("pd", "contributions")})
        assert ok(server.post("/v1/models/tuned/retrain?wait=true"), 201)["version"] == 2


def write_release(folder):
    rows, links = mixed(60)
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "home") as server:
        spec = {"target": "bad", "bad": True}
        for name, method, lift in [
            ("exact", "exact", "nystrom"),
            ("tuned", "tuned", "nystrom"),
            ("random", "tuned", "random"),
        ]:
            kernel = {"lift": lift, "landmarks": 20, "link_gamma": 0.5}
            given = [{k: None if v != v else v for k, v in row.items()} for row in rows]
            server.train(
                name, given, **spec, **EVERY_KIND, method=method, kernel=kernel, links=links
            )
        given = [{k: None if v != v else v for k, v in row.items()} for row in sharp(2000)]
        server.train("segments", given, **spec, kernel={"landmarks": 10})
        ok(server.put("/v1/models/tuned/policy", json={"approve_below": 0.1, "decline_from": 0.9}))
        applicants = [
            {"income": -0.8, "bureau": 0.3, "job": "driver", "arrears": True},
            {"income": None, "bureau": -999, "job": "pilot", "arrears": False},
        ]
        decisions = [
            server.score(name, applicant, customer_id=f"N{n}", links=[{"to": links[0]["a"]}])
            for name in ("exact", "tuned", "random")
            for n, applicant in enumerate(applicants)
        ]
        decisions.append(server.score("segments", {"a": 3, "b": None, "job": "clerk"}))
        override = {"decision": "approve", "by": "underwriter-7", "reason": "A guarantor signed"}
        ok(server.post(f"/v1/decisions/{decisions[2]['decision_id']}/override", json=override))
        outcomes = [
            {"decision_id": d["decision_id"], "bad": n % 2 == 0} for n, d in enumerate(decisions)
        ]
        ok(server.post("/v1/outcomes", json={"outcomes": outcomes}))
        ok(server.post("/v1/holds", json={"customer_id": "C1", "reason": "A dispute"}), 201)
        key = server.key("admin")["Authorization"].removeprefix("Bearer ")
        paths = [
            "/v1/decisions",
            "/v1/models",
            "/v1/events",
            "/v1/holds",
            "/v1/models/tuned/policy",
        ]
        replies = {"key": key} | {path: ok(server.get(path)) for path in paths}
        server.stop()
        shutil.copytree(server.home / "versions", folder / "versions")
        with closing(sqlite3.connect(server.home / "lendkern.db")) as database:
            database.execute("VACUUM INTO ?", [str(folder / "lendkern.db")])
    (folder / "replies.json").write_text(json.dumps(replies, indent=1) + "\n")


if __name__ == "__main__":
    write_release(Path(sys.argv[1]))
