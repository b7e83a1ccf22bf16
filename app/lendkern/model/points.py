"""Scorecard points. They are linear in the log-odds, so contributions stay additive."""

import math

from lendkern.arrays import Floats
from lendkern.data.spec import Scaling


def points_per_log_odds(scaling: Scaling) -> float:
    """Return the scorecard's factor: the points to double the odds, divided by ln 2."""
    return scaling.pdo / math.log(2)


def score_from_log_odds(scaling: Scaling, log_odds: Floats) -> Floats:
    """Convert the log-odds of a good loan to a score in points."""
    return scaling.score + points_per_log_odds(scaling) * (log_odds - math.log(scaling.odds))
