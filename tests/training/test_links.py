"""The tuned recipe's block of links."""

import numpy as np
import pytest
from scipy.special import expit

from lendkern.pipeline import fit
from lendkern.training.tuned.network import LinkNetwork, LinkSettings
from tests.books import EVERY_KIND, book_of, file_of, mixed, rows_of


def communities(count, size, spread, unit=1):
    """Each customer has two links within a community whose members share a risk."""
    rng = np.random.default_rng(0)
    group, x = np.arange(count) // size, rng.normal(size=count)
    risk = x - 1 + spread * rng.normal(size=count)[group]
    a = np.repeat(np.arange(count), 2)
    pairs = zip(a, group[a] * size + rng.integers(0, size, len(a)), strict=True)
    links = [{"a": f"C{a}", "b": f"C{b}", "weight": unit} for a, b in pairs if a != b]
    return book_of(rows_of(risk, id=[f"C{n}" for n in range(count)], x=x), links, id="id")


@pytest.mark.parametrize("reach", [0, 8])
def test_the_block_is_a_newton_step_under_the_stated_kernel(reach):
    book, _ = book_of(*mixed(90), **EVERY_KIND)
    margins, links = np.linspace(-1, 2, 90), book.adjacency().toarray()
    A = links / links[links > 0].mean()
    root = np.diag(np.where(A.any(axis=1), A.sum(axis=1), 1) ** -0.25)
    walk = (np.eye(90) + root**2 @ A @ root**2) / 2
    K = 0.7 * A @ root @ np.linalg.matrix_power(walk, reach) @ root @ A
    p = expit(margins)
    expected = K @ np.linalg.solve(np.eye(90) + (p * (1 - p))[:, None] * K, ~book.bad - p)

    network, linking = LinkNetwork(book, margins), LinkSettings(0.7, reach)
    block = network.block(linking)
    assert np.linalg.eigvalsh(K).min() > -1e-9
    assert links @ network.effects(linking) == pytest.approx(expected, abs=0.005)
    assert links @ block.kernel.basis @ block.beta() == pytest.approx(
        links @ network.effects(linking)
    )


@pytest.mark.parametrize("size", [5, 200])
def test_links_find_the_risk_of_small_rings_and_of_wide_communities(size):
    report = fit(*communities(2000, size, spread=1.5)).report
    assert report.links.gain > 0.04
    assert report.settings["link_reach"] > 0


def test_links_that_say_nothing_cost_nothing_and_keep_the_file_small():
    model = fit(*communities(3000, 3000, spread=0))
    assert abs(model.report.links.gain) < 0.003
    assert len(file_of(model)) < 400_000


def test_the_unit_of_the_links_weights_does_not_matter():
    books = [communities(400, 5, spread=1.5, unit=unit) for unit in (1, 1e6)]
    ones, millions = (fit(b, spec).predictor.margin(b.X, b.adjacency()) for b, spec in books)
    assert ones == pytest.approx(millions, abs=1e-6)
