"""Figures against their targets. A benchmark exits with 1 if it missed any."""

import resource
from math import inf


class Targets:
    missed = False

    def judge(self, what: str, figure: float, low: float = -inf, high: float = inf) -> None:
        met = low <= figure <= high
        self.missed |= not met
        bound = f"at least {low:.3g}" if low > -inf else f"at most {high:.3g}"
        print(f"{what}: {figure:.3g} ({bound}: {'met' if met else 'MISSED'})", flush=True)


def cpu_so_far() -> float:
    """Seconds of this process, in all its threads, and of the children that have ended."""
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)
