"""An inspection with a whole spec gives the error that training would."""

import json

import pytest

from tests.harness import SPEC, as_csv, loans, ok, problem
from tests.traffic import cli

LOANS = as_csv(
    [{"id": f"C{n}", "day": f"202{n % 4}-01-01", **row} for n, row in enumerate(loans(80))]
)
DATED = SPEC | {"id": "id", "date": "day"}
STRANGER = b"a,b\nC1,C2\nC3,nobody\n"


def inspect(server, spec, links):
    files = {"file": LOANS} | ({"links": links} if links else {})
    return ok(server.post("/v1/inspect", files=files, data={"spec": json.dumps(spec)}))


@pytest.mark.parametrize(
    ("spec", "links"),
    [
        ({}, STRANGER),
        ({}, b"from,to\nC1,C2\n"),
        ({}, bytes(range(256))),
        ({"id": None}, b"a,b\nC1,C2\n"),
        ({"method": "exact", "features": {"debt": {"monotonic": "increasing"}}}, None),
        ({"kernel": {"s": 1}}, None),
        ({"validate_from": "2030-01-01"}, None),
    ],
    ids=["stranger", "columns", "bytes", "no id", "monotone", "kernel", "nothing later"],
)
def test_it_finds_what_training_refuses(server, name, spec, links):
    refusal = problem(server.upload(name, LOANS, DATED | spec, links), 422)
    (found,) = inspect(server, DATED | spec, links)["problems"]
    assert (found["code"], found["detail"]) == (refusal["code"], refusal["detail"])


def test_sound_links_pass(server):
    assert inspect(server, DATED, b"a,b\nC1,C2\n")["problems"] == []


def test_the_command_takes_links(home, tmp_path):
    file, links = tmp_path / "loans.csv", tmp_path / "links.csv"
    file.write_bytes(LOANS)
    links.write_bytes(STRANGER)
    _, said = cli(home, "inspect", file, "--links", links, "--spec", json.dumps(DATED))
    assert "In the links file: row 3" in said
