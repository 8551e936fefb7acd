"""How surprising a count is. Half the deviance is a log likelihood ratio, and its root a z-score: z²/2."""

from math import log

from scipy.special import rel_entr

from ranwatch.core.arrays import Floats
from ranwatch.core.compiled import jitable


@jitable
def count_surprise(observed: float, expected: float, dispersion: float) -> float:
    """Half the negative binomial deviance, for a variance of `expected + dispersion * expected²`.

    A zero proves little where little was expected, and only so much where traffic is erratic:

    >>> [round(count_surprise(0, *cell), 1) for cell in [(0.5, 0.02), (50, 0.02), (50, 0.5)]]
    [0.5, 34.7, 6.5]
    """
    shape = 1 / dispersion
    surprise = -(observed + shape) * log((observed + shape) / (expected + shape))
    if observed > 0:
        surprise += observed * log(observed / expected)
    return 0.0 if surprise < 0 else surprise


def rate_surprise(successes: Floats, attempts: Floats, usual_rate: Floats) -> Floats:
    """Half the binomial deviance."""
    failures = rel_entr(attempts - successes, attempts * (1 - usual_rate))
    surprise: Floats = rel_entr(successes, attempts * usual_rate) + failures
    return surprise
