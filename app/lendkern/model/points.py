"""Points: a straight line in the log-odds, so that contributions stay additive."""

import math

from lendkern.arrays import Floats
from lendkern.data.spec import Scaling


def points_per_log_odds(scaling: Scaling) -> float:
    return scaling.pdo / math.log(2)


def score_from_log_odds(scaling: Scaling, log_odds: Floats) -> Floats:
    return scaling.score + points_per_log_odds(scaling) * (log_odds - math.log(scaling.odds))
