from contextlib import closing

import sqlalchemy as sa

from lendkern.db import tables
from lendkern.db.database import Database
from lendkern.settings import Settings
from tests.harness import SAFE, eventually, loans, ok
from tests.in_process import ThreadServer
from tests.lending import applications, days_ago, decide_earlier, send_outcomes, train


def test_old_decisions_are_purged_once_that_is_set_and_held_ones_stay(new_database, home):
    database = new_database()
    with ThreadServer(home, **database) as server:
        train(server, "m")
        old = decide_earlier(server, "m", applications([SAFE] * 600, "old"), days_ago(32))
        [young] = decide_earlier(server, "m", applications([SAFE]), days_ago(30))
        send_outcomes(server, old, loans(600))
        hold = ok(server.post("/v1/holds", json={"customer_id": "old-C5", "reason": "r"}), 201)

        def kept():
            found = ok(server.get("/v1/decisions", params={"limit": 1000}))["decisions"]
            return [decision["decision_id"] for decision in found]

        assert len(kept()) == 601
        server.env["LENDKERN_RETENTION_DAYS"] = "30"
        server.restart()
        eventually(lambda: kept() == [young["decision_id"], old[5]["decision_id"]])
        ok(server.delete(f"/v1/holds/{hold['id']}"))
        eventually(lambda: kept() == [young["decision_id"]])
        events = ok(server.get("/v1/events"))["events"]
        purges = [event["detail"] for event in events if event["action"] == "decisions_purged"]
        assert sum(purge["decisions"] for purge in purges) == 600
    with closing(Database(Settings(home=home, **database))) as direct, direct.read() as tx:
        for table, count in ((tables.decision_bodies, 1), (tables.outcomes, 0)):
            assert tx.scalar(sa.select(sa.func.count()).select_from(table)) == count
