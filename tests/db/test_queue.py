from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from lendkern.db import jobs
from lendkern.db.clock import new_id
from lendkern.db.database import Database

LONG, LAPSED = 600, -1


def add(database):
    job = jobs.NewJob(new_id(), "train", None, "k", "k", {"a": 1}, None)
    with database.write() as tx:
        jobs.add(tx, job)
    return job.id


def claim(database, lease=LONG):
    with database.write() as tx:
        return jobs.claim(tx, lease)


def test_jobs_are_claimed_oldest_first_and_once(database):
    ids = [add(database) for _ in range(3)]
    assert [claim(database).id for _ in ids] == ids
    assert claim(database) is None


def test_workers_that_race_never_share_a_job(database, settings):
    ids = [add(database) for _ in range(40)]

    def drain(_):
        with closing(Database(settings)) as own:
            return [job.id for job in iter(lambda: claim(own), None)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(job for claimed in pool.map(drain, range(4)) for job in claimed) == ids


def test_a_lapsed_lease_passes_the_job_on_and_locks_out_its_holder(database):
    add(database)
    stale, fresh = claim(database, LAPSED), claim(database)
    assert (fresh.id, fresh.attempts, fresh.crashes) == (stale.id, 2, 1)
    with database.write() as tx:
        assert not jobs.update_held(tx, stale, jobs.closing_values("failed"))
        assert jobs.update_held(tx, fresh, jobs.closing_values("succeeded"))
        assert jobs.get(tx, fresh.id).status == "succeeded"


def test_a_renewed_lease_keeps_the_job(database):
    add(database)
    job = claim(database, LAPSED)
    with database.write() as tx:
        assert jobs.any_claimable(tx)
        assert jobs.update_held(tx, job, {"lease_until": jobs.lease_end(LONG)})
        assert not jobs.any_claimable(tx)


def test_only_a_crash_counts_against_a_released_job(database):
    add(database)
    for crashed in (False, False, True, False):
        job = claim(database)
        with database.write() as tx:
            jobs.release(tx, job, crashed)
    job = claim(database)
    assert (job.attempts, job.crashes) == (5, 1)


def test_a_cancelled_job_is_beyond_its_worker_and_forgets_its_payload(database):
    add(database)
    job = claim(database, LAPSED)
    with database.write() as tx:
        assert jobs.cancel(tx, job.id)
        assert not jobs.cancel(tx, job.id)
        assert not jobs.update_held(tx, job, {"progress": 1})
        assert jobs.get(tx, job.id).payload == {}
        assert jobs.count_open(tx) == 0
    assert claim(database) is None
