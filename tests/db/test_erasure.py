import random
import re
from contextlib import closing

import pytest

from lendkern.db import erasure, jobs
from lendkern.db.clock import new_id
from lendkern.db.database import SQLITE_FILE, Database
from lendkern.db.migrations import migrate
from lendkern.db.tables import decision_bodies
from lendkern.db.traces import has_traces, remove_traces
from lendkern.settings import Settings


def test_an_erasure_runs_alone_and_in_its_turn(database):
    with database.write() as tx:
        for kind in ("train", "train", jobs.ERASURE, "train"):
            jobs.add(tx, jobs.NewJob(new_id(), kind, None, "", "", {}, None))
        for expected in (["train", "train"], [jobs.ERASURE], ["train"]):
            running = list(iter(lambda: jobs.claim(tx, 600), None))
            assert [job.kind for job in running] == expected
            assert [jobs.cancel(tx, job.id) for job in running] == [k == "train" for k in expected]
            jobs.update_held(tx, running[0], jobs.closing_values("succeeded"))


@pytest.mark.slow
def test_copies_that_sqlite_leaves_when_it_moves_rows_are_found_and_removed(tmp_path):
    rng, path = random.Random(0), tmp_path / SQLITE_FILE
    ids = [f"customer-{n}x" for n in range(3000)]
    gone = rng.sample(ids, 1500)

    def stored():
        return set(re.findall(r"customer-\d+x", path.read_text("latin-1")))

    with closing(Database(Settings(home=tmp_path))) as database:
        migrate(database)
        with database.write() as tx:
            for n, id in enumerate(ids):
                row = {"decision_id": str(n), "request": id, "reply": "." * rng.randrange(1500)}
                tx.execute(decision_bodies.insert(), row)
            for id in gone:
                erasure.purge(tx, [str(ids.index(id))])
        database.close()
        left = sorted(stored() & set(gone))
        assert left, "secure_delete alone was enough"
        assert all(has_traces(path, [id.encode()]) for id in left)
        assert not has_traces(path, [id.encode() for id in gone if id not in left])
        remove_traces(database, [left[0].encode()])
    assert stored() == set(ids) - set(gone)
