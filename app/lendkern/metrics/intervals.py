"""95% intervals for a rate, and for the ratio of two."""

import math

_Z = 1.959964


def wilson_interval(rate: float, count: float) -> tuple[float, float]:
    """Compute Wilson's 95% score interval for a rate among `count` independent trials."""
    extra = _Z**2 / count
    half_width = math.sqrt(extra * (rate * (1 - rate) + extra / 4))
    low, high = ((rate + extra / 2 + sign * half_width) / (1 + extra) for sign in (-1, 1))
    return low if rate else 0.0, high if rate < 1 else 1.0


def ratio_interval(
    rate: float, count: float, base: float, base_count: float
) -> tuple[float, float]:
    """Compute the 95% interval of rate / base, for base > 0.

    It combines the two rates' Wilson intervals (Donner and Zou, 2012).
    """
    (low, high), (base_low, base_high) = (
        wilson_interval(rate, count),
        wilson_interval(base, base_count),
    )

    def lower_bound(p: float, p_low: float, q: float, q_high: float) -> float:
        """Solve (p − Rq)² = (p − p_low)² + R²(q_high − q)² for its lower root R."""
        c, a = p_low * (2 * p - p_low), q_high * (2 * q - q_high)
        return c and c / (p * q + math.sqrt(max((p * q) ** 2 - a * c, 0)))

    return lower_bound(rate, low, base, base_high), 1 / lower_bound(base, base_low, rate, high)
