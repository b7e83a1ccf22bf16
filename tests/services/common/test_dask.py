"""Fits whose tasks run on a Dask cluster of two workers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lendkern.errors import InvalidInputError, UnavailableError
from lendkern.pipeline import fit_and_score
from lendkern.services.training import training
from lendkern.services.training.training import book_from_request, fit_model
from lendkern.services.training.uploads import TrainingRequest
from lendkern.settings import Settings
from lendkern.training.fit import METHODS
from lendkern.training.parallel import parallel_map
from tests import needs
from tests.engines import kill_family
from tests.harness import RISKY, SPEC, Server, eventually, free_port, loans
from tests.timed_books import TIMED_SPEC, timed_rows

needs.module("distributed")
from lendkern.services.common import dask as backend  # noqa: E402


@pytest.fixture(autouse=True)
def _fit_every_time(monkeypatch):
    """Other tests share fits of the same book, which would leave the cluster nothing to do."""
    monkeypatch.setattr(training, "fit_and_score", fit_and_score)


def margins(scheduler, method="exact", is_timed=False):
    settings = Settings(dask_scheduler=scheduler)
    spec, rows = (TIMED_SPEC, timed_rows(600)) if is_timed else (SPEC, loans(400))
    request = TrainingRequest(**spec, method=method, rows=rows)
    book = book_from_request(request, settings)
    return fit_model(settings, book, request.spec(), None)[0].predictor.margin(book.X)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_timed", [False, True])
def test_both_workers_share_a_fit_and_give_the_same_model(dask, method, is_timed):
    there, here = (margins(scheduler, method, is_timed) for scheduler in (dask.address, None))
    np.testing.assert_allclose(there, here, atol=1e-7)
    assert all(dask.tasks_run())


def test_the_service_trains_on_the_cluster(dask, home, server, model):
    with Server(home, dask_scheduler=dask.address) as with_dask:
        with_dask.train("retail")
        pd = with_dask.score("retail", RISKY)["pd"]
    assert pd == pytest.approx(server.score(model, RISKY)["pd"], abs=1e-7)
    assert sum(dask.tasks_run()) > 0


@pytest.mark.parametrize("victims", ["one worker", "both workers", "the scheduler"])
def test_a_fit_outlives_the_death_of(dask, victims, monkeypatch):
    # The first task makes the scheduler import the package, which may outlast the short patience.
    dask.client.run_on_scheduler(lambda: bool(__import__("lendkern.pipeline")))
    monkeypatch.setattr(backend, "PATIENCE_SECONDS", 3)
    doomed = {"one worker": dask.workers[:1], "both workers": dask.workers}
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(margins, dask.address)
        eventually(lambda: all(dask.client.processing().values()) or fit.done())
        assert not fit.done()
        for process in doomed.get(victims, [dask.scheduler]):
            kill_family(process.pid)
        np.testing.assert_allclose(fit.result(120), margins(None), atol=1e-7)


def test_a_tasks_own_error_comes_back_as_it_is(dask):
    def refuse():
        raise InvalidInputError("bad_fold", "This fold is at fault.")

    with pytest.raises(InvalidInputError, match="This fold"), backend.on_cluster(dask.address):
        list(parallel_map(refuse, [(), ()]))


def test_a_worker_with_another_release_is_refused(dask, tmp_path):
    other = tmp_path / "site/lendkern-0.0.0.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: lendkern\nVersion: 0.0.0\n")
    dask.client.run(lambda: __import__("sys").path.insert(0, str(other.parent)))
    with pytest.raises(UnavailableError, match="does not have lendkern"):
        margins(dask.address)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(backend, "PATIENCE_SECONDS", 1)
    with pytest.raises(UnavailableError, match="LENDKERN_DASK_SCHEDULER"):
        margins(f"tcp://127.0.0.1:{free_port()}")
