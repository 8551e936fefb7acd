"""Student's t distribution for compiled code, which cannot keep a call to SciPy in its cache."""

from math import exp, lgamma, log

from ranwatch.core.compiled import jitable


@jitable
def both_tails(z_score: float, freedom: float) -> float:
    """The chance of a value at least so far from zero. `z_score` is finite.

    >>> round(both_tails(-2.228, 10), 3)
    0.05
    """
    squared = z_score * z_score
    x, rest = freedom / (freedom + squared), squared / (freedom + squared)
    # The series converges slowly near 1, where the complement's converges fast.
    return _beta_share(x, freedom / 2, 0.5) if x < 0.7 else 1 - _beta_share(rest, 0.5, freedom / 2)


@jitable
def _beta_share(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its power series (DLMF 8.17.8)."""
    total, term, n = 0.0, 1.0, 0
    while term > 1e-9 * total:
        total += term
        term *= x * (a + b + n) / (a + 1 + n)
        n += 1
    return total / a * exp(a * log(x) + b * log(1 - x) + lgamma(a + b) - lgamma(a) - lgamma(b))
