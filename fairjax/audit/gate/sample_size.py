"""About how much more evidence would settle a limit that lies inside a metric's interval."""

import math

MOST_GROWTH = 1000


def growth_to_settle(value: float, low: float, high: float, bound: float, *, is_ratio: bool) -> float | None:
    """Returns the factor by which the people must grow for the interval to clear `bound`, if `value` stays.

    An interval narrows with the square root of the people. That holds on the logarithmic scale for a ratio, and for
    a fraction on Wilson's, where the standard error is that of the interval's end. None if the end is unbounded.
    """
    end = high if bound > value else low

    def distance(to: float) -> float:
        if is_ratio and value > 0:
            return abs(math.log(to / value)) if to > 0 else math.inf
        spread = to if is_ratio else to * (1 - to)
        return abs(to - value) / math.sqrt(spread) if spread > 0 else math.inf

    if not (math.isfinite(end) and math.isfinite(distance(end)) and math.isfinite(distance(bound))):
        return None
    return min((distance(end) / distance(bound)) ** 2, MOST_GROWTH) if bound != value else MOST_GROWTH
