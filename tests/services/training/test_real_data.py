"""The service on public data, with a 30% holdout."""

import csv

import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from tests import needs
from tests.harness import as_csv, ok

pytestmark = pytest.mark.slow

SPEC = {"target": "bad", "bad": 1}
METHODS = pytest.mark.parametrize("method", ["exact", "tuned"])


def read(name):
    with needs.shared(f"data/{name}").open(newline="") as file:
        return list(csv.DictReader(file))


def split(rows):
    return train_test_split(rows, test_size=0.3, random_state=0, stratify=[r["bad"] for r in rows])


def auc(rows, results):
    return roc_auc_score([row["bad"] == "1" for row in rows], [r["pd"] for r in results])


@METHODS
def test_german_credit(server, name, method):
    train, test = split(read("german.csv"))
    ok(server.upload(name, as_csv(train), {**SPEC, "method": method}), 201)
    response = server.post(f"/v1/models/{name}/score/batch", files={"file": as_csv(test)})
    assert auc(test, ok(response)["results"]) >= 0.77


@METHODS
def test_links_between_firms_add_to_the_ranking(server, name, method):
    train, test = split(read("sme_firms.csv"))
    known = {firm["firm_id"] for firm in train}
    links = read("sme_links.csv")
    spec = {**SPEC, "id": "firm_id", "method": method}
    among_known = [link for link in links if {link["a"], link["b"]} <= known]
    ok(server.upload(name, as_csv(train), spec), 201)
    ok(server.upload(name, as_csv(train), spec, links=as_csv(among_known)), 201)
    ties = {firm["firm_id"]: [] for firm in test}
    for link in links:
        for one, other in ((link["a"], link["b"]), (link["b"], link["a"])):
            if one in ties and other in known:
                ties[one].append({"to": other, "weight": float(link["weight"])})
    applications = [{"applicant": firm, "links": ties[firm["firm_id"]]} for firm in test]
    plain, linked = (auc(test, server.batch(name, applications, version=n)) for n in (1, 2))
    assert linked - plain >= 0.03
