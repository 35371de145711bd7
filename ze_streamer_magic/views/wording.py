"""Numbers and names as short, harmless text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..recording.model import Device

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


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """Spells out what a terminal would obey: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shortened(text: str, limit: int) -> str:
    """Cuts from the middle, since names tend to differ at their ends."""
    text = printable(text)
    if len(text) <= limit:
        return text
    tail = (limit - 1) // 2
    return f"{text[: limit - 1 - tail]}…{text[-tail:]}"


@dataclass(frozen=True)
class Words:
    """What some devices call their parts."""

    unit: str
    matrix: str

    @classmethod
    def of(cls, devices: Iterable[Device]) -> "Words":
        devices = list(devices)
        units = dict.fromkeys(device.unit for device in devices)
        matrix_units = dict.fromkeys(each.matrix_unit for each in devices if each.matrix_unit)
        return cls(
            printable("/".join(units)) or Device.unit, printable("/".join(matrix_units)) or "matrix"
        )

    def measure(self, column: str) -> str:
        """The name of one of the measures that all devices share."""
        return {
            "eu_active_pct": f"{self.unit} active",
            "eu_stall_pct": f"{self.unit} stall",
            "eu_idle_pct": f"{self.unit} idle",
            "busy_pct": f"{self.unit} busy",
            "matrix_pct": self.matrix,
            "occupancy_pct": "occupancy",
            "read_gb_s": "memory read",
            "write_gb_s": "memory write",
            "clock_mhz": "clock",
        }[column]
