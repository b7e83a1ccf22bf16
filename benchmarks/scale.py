"""Time and memory of reading a CSV file and of fitting it, at two sizes. The loans are made up.

python -m benchmarks.scale [--rows 100000]
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.targets import Targets
from lendkern.data.spec import Spec
from lendkern.pipeline import fit
from lendkern.services.training.training import book_from_files
from lendkern.settings import Limits


def write_loans(path: Path, rows: int) -> None:
    """16 numeric columns with empty cells and 4 categorical ones, with a few interactions."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(16, rows))
    codes = [rng.integers(0, levels, rows) for levels in (3, 8, 20, 500)]
    risk = z[:8].T @ np.linspace(0.7, 0.1, 8) + 0.3 * z[8] ** 2 + 0.4 * z[0] * z[1] - 3
    risk += sum(rng.normal(0, 0.3, code.max() + 1)[code] for code in codes)
    risk += 1.5 * ((z[9] > 0.5) & (codes[0] == 1))
    numbers = np.where(rng.random(z.shape) < 0.03, np.nan, np.exp(z + 5).round(2))
    frame = pl.DataFrame({f"x{n}": x for n, x in enumerate(numbers)}).fill_nan(None)
    categories = {f"c{n}": "k" + pl.Series(code).cast(pl.String) for n, code in enumerate(codes)}
    bad = pl.Series(rng.random(rows) < 1 / (1 + np.exp(-risk)))
    frame.with_columns(**categories, bad=bad).write_csv(path)


def read_and_fit(path: Path) -> list[float]:
    """Seconds and peak GiB after reading, the same after fitting, and the report's AUC."""

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    spec, started = Spec(target="bad", bad=True), time.perf_counter()
    book = book_from_files(spec, path, None, Limits())
    read, read_peak = time.perf_counter(), peak()
    auc = fit(book, spec).report.auc or np.nan
    return [read - started, read_peak, time.perf_counter() - read, peak(), auc]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller size")
    small = parser.parse_args().rows
    measurements = []
    # Each step has a process of its own, so that a peak is that step's alone.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, TemporaryDirectory() as folder:
        path = Path(folder) / "loans.csv"
        for rows in (small, 10 * small):
            pool.submit(write_loans, path, rows).result()
            measurements.append(pool.submit(read_and_fit, path).result())
            line = "{:>9,} rows: read {:.1f} s, {:.2f} GiB; fit {:.1f} s, {:.2f} GiB; AUC {:.4f}"
            print(line.format(rows, *measurements[-1]), flush=True)
    line = "   ratios: read {:.1f}x time, {:.1f}x memory; fit {:.1f}x time, {:.1f}x memory"
    print(line.format(*np.divide(measurements[1], measurements[0])))
    targets = Targets()
    targets.judge("Peak GiB", measurements[1][3], high=2)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
