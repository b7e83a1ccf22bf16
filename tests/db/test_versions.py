from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lendkern.db import registry
from lendkern.db.database import Database
from lendkern.decisioning.retired_switches import ALL_ON

VERSION = registry.NewVersion(
    "trained", None, "exact", 6, None, "d", "f", None, None, {"b": "ü\x00", "a": 0.1}
)


def add_version(tx, model="m"):
    return registry.add_version(tx, model, VERSION)


def test_racing_writers_number_versions_without_gap_or_repeat(database, settings):
    def add_one(_):
        with closing(Database(settings)) as own, own.write(lock="m") as tx:
            return add_version(tx)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add_one, range(20))) == list(range(1, 21))


def test_a_description_keeps_its_text_and_order(database):
    with database.write() as tx:
        row = registry.version(tx, "m", add_version(tx))
    assert list(row.description.items()) == [("b", "ü\x00"), ("a", 0.1)]


def test_aliases_move_and_policies_accumulate_for_each_model(database):
    with database.write() as tx:
        for model in ("m", "m", "M"):
            registry.set_alias(tx, model, "champion", add_version(tx, model))
        for cutoff in (0.1, 0.2):
            registry.add_policy(tx, "m", {"approve_below": cutoff})
    with database.read() as tx:
        assert registry.model_names(tx) == ["M", "m"]
        assert [registry.aliases_of(tx, m)["champion"].version for m in "mM"] == [2, 1]
        assert registry.policy(tx, "m").rules == {"approve_below": 0.2} | ALL_ON
        assert registry.policy(tx, "m", 1).rules == {"approve_below": 0.1} | ALL_ON
        assert registry.policy(tx, "M") is None


def test_a_failed_transaction_leaves_nothing(database):
    with pytest.raises(ZeroDivisionError), database.write() as tx:
        add_version(tx)
        raise ZeroDivisionError
    with database.read() as tx:
        assert registry.model_names(tx) == []
