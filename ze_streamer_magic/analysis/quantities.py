"""Numbers as short text."""

import math

UNMEASURED = "–"
_TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns"))


def time_unit(ns: float) -> tuple[float, str]:
    """The largest unit in which `ns` rounds to 1 or more, and its size in nanoseconds."""
    return next((unit for unit in _TIME_UNITS if abs(ns) >= 0.9995 * unit[0]), _TIME_UNITS[-1])


def significant(value: float) -> str:
    """Three digits, or all that stand before the point."""
    if not math.isfinite(value):
        return UNMEASURED
    decimals = 2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0
    return f"{value:,.{decimals}f}"


def duration(ns: float) -> str:
    if not math.isfinite(ns):
        return UNMEASURED
    size, unit = time_unit(ns)
    return f"{ns:.0f} ns" if size == 1 else f"{significant(ns / size)} {unit}"


def whole(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else UNMEASURED


def tenths(value: float) -> str:
    return f"{value:,.1f}" if math.isfinite(value) else UNMEASURED


def share(percent: float) -> str:
    if not math.isfinite(percent):
        return UNMEASURED
    return "<0.1%" if 0 < percent < 0.05 else f"{percent:.1f}%"


def half_width(points: float) -> str:
    """An error bar, never rounded down to nothing."""
    if not math.isfinite(points):
        return ""
    return f"±{points:.0f}" if points >= 9.95 else f"±{max(points, 0.1):.1f}"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"
