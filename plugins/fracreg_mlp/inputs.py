"""The inputs of the first layer, as formulas in the coordinates."""

from collections.abc import Sequence

from fracreg.api import Expr, Interval, apply, symbol

COORDINATES = ("p", "q")
_MOST_CORNERS = 4


def features(intervals: Sequence[Interval], corners: bool) -> list[Expr]:
    """Each coordinate on [-1, 1], and what a smooth network lacks: a logarithm at a rough start, and corners."""
    shares = [
        (symbol(name) - each.start) / (each.stop - each.start)
        for name, each in zip(COORDINATES, intervals, strict=False)
    ]
    found = [2 * share - 1 for share in shares]
    age = next((share for share, each in zip(shares, intervals, strict=True) if each.role == "time"), None)
    cornered = any(each.role == "space" and each.breakpoints for each in intervals)
    for share, interval in zip(shares, intervals, strict=True):
        if corners and interval.rough_ends[0] and not interval.rough_ends[1] and not cornered:
            found.append(1 + 0.3 * apply("log", share + 0.01))
        for point in interval.breakpoints[: _MOST_CORNERS * corners]:
            offset = 2 * (share - (point - interval.start) / (interval.stop - interval.start))
            size, order = apply("abs", offset), max(interval.order, 1)
            if age is not None and interval.role == "space":
                # A corner in a coefficient is rounded off within a distance that grows with time.
                found.append(4 * size ** (order + 1) / (offset**2 + (0.4 * age) ** 2 + 1e-12) ** (order / 2))
            else:
                found += [size ** (order + 1), offset * size ** (order - 1) if order > 1 else size]
    return found
