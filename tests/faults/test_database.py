"""A database that is frozen, locked, pooled or wrong."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest

from lendkern.db.database import Database
from lendkern.db.migrations import migrate
from lendkern.db.sqlite import LOG_BYTES
from lendkern.settings import Settings
from tests.harness import SAFE, Server, eventually, free_port, ok, problem
from tests.lending import erase, files_holding, record
from tests.traffic import Traffic, cli, give


def ask(server):
    return server.post("/v1/models/retail/score", json={"applicant": SAFE})


@pytest.fixture(params=["direct", "pgbouncer"])
def served(request, postgres, database_url, home, model_file):
    route = nullcontext if request.param == "direct" else postgres.pooled
    with (
        route(database_url) as url,
        Server(home, database_url=url, database_timeout_seconds=4) as server,
    ):
        give(server, "retail", model_file)
        ok(ask(server))
        yield server


def test_a_frozen_postgresql_gives_503_until_it_thaws(served, postgres):
    with postgres.frozen(), ThreadPoolExecutor(4) as pool:
        paths = ("/health/ready", "/v1/models", "/health/live")
        decision, others = pool.submit(ask, served), pool.map(served.get, paths)
        assert [reply.status_code for reply in others] == [503, 503, 200]
        problem(decision.result(), 503, "database_unavailable")
        assert decision.result().headers["retry-after"]
    eventually(lambda: ask(served).status_code == 200)


def test_a_locked_table_gives_503_and_leaves_no_setting_behind(served, postgres, database_url):
    with postgres.connect(database_url) as other:
        other.execute("LOCK TABLE decisions")
        assert "lock timeout" in problem(ask(served), 503, "database_unavailable")["detail"]
        ok(served.get("/v1/models"))
    ok(ask(served))
    with postgres.connect(served.env["LENDKERN_DATABASE_URL"]) as next_client:
        assert next_client.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_everything_works_through_pgbouncer(postgres, database_url, home):
    with postgres.pooled(database_url) as url, Server(home, database_url=url) as server:
        server.train("retail")
        with Traffic([server], "retail") as traffic:
            traffic.flow(100)
            decision = server.score("retail", SAFE, customer_id="C-1")
            assert ok(erase(server, "C-1"), 201)["erased_decisions"] == [decision["decision_id"]]
        assert traffic.refusals == []
        traffic.assert_recorded_once(server)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://postgres@127.0.0.1:{dead},127.0.0.1:{live}/{name}",
        "postgresql://postgres@/{name}?host=127.0.0.1,127.0.0.1&port={dead},{live}",
    ],
)
def test_of_several_hosts_one_that_answers_is_used(postgres, database_url, form):
    url = form.format(dead=free_port(), live=postgres.port, name=database_url.rpartition("/")[2])
    with closing(Database(Settings(database_url=url))) as database:
        migrate(database)
    with postgres.connect(database_url) as direct:
        assert direct.execute("SELECT count(*) FROM decisions").fetchone() == (0,)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused_at_the_start(postgres, home, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    status, said = cli(home, "serve", "--port", free_port(), database_url=url)
    assert (status, encoding in said, "UTF8" in said) == (1, True, True)


def test_a_wrong_statement_is_a_500_with_its_stack(home, new_database, model_file):
    settings = new_database()
    with Server(home, **settings) as server:
        give(server, "retail", model_file)
        with closing(Database(Settings(home=home, **settings))) as database, database.write() as tx:
            tx.exec_driver_sql("ALTER TABLE decisions RENAME COLUMN pd TO other")
        body = {"applicant": SAFE | {"housing": "a-private-value"}}
        problem(server.post("/v1/models/retail/score", json=body), 500, "internal_error")
    log = server.log.read_text()
    assert ("unexpected_error" in log, "decisions.py" in log, "a-private" in log) == (
        True,
        True,
        False,
    )


def test_an_erasure_gives_up_on_an_open_sqlite_reader_and_says_so(home, model_file):
    with Server(home, database_timeout_seconds=2) as server:
        give(server, "retail", model_file)
        decision = server.score("retail", SAFE, customer_id="Customer-1")
        with closing(sqlite3.connect(home / "lendkern.db")) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM decisions").fetchall()
            with Traffic([server], "retail") as traffic:
                problem(erase(server, "Customer-1"), 409, "traces_remain")
        assert (traffic.refusals, record(server, decision)["applicant"]) == ([], None)
        ok(erase(server, "Customer-1"), 201)
        assert files_holding(home, "Customer-1") == []


def test_sqlite_checkpoints_only_under_the_write_lock_and_keeps_its_log_short(home):
    home.mkdir()
    with closing(Database(Settings(home=home))) as database:
        with database.write() as tx:
            tx.exec_driver_sql("CREATE TABLE filler (bytes BLOB)")
            assert tx.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
            assert tx.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
        for _ in range(40):
            with database.write() as tx:
                tx.exec_driver_sql("INSERT INTO filler VALUES (zeroblob(1000000))")
            assert (home / "lendkern.db-wal").stat().st_size < LOG_BYTES + 2_000_000
        with closing(sqlite3.connect(home / "lendkern.db")) as other, ThreadPoolExecutor(1) as pool:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                (checkpoint := pool.submit(database.checkpoint)).result(0.5)
            other.rollback()
            checkpoint.result()
