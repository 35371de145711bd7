"""How each of a stream's columns adds up, and the range that it keeps to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...recording.model import MEASURES, Stream, Table
from .result import Floats

_SPLIT = ("eu_active_pct", "eu_stall_pct")


@dataclass(frozen=True)
class Column:
    name: str
    is_sum: bool = False  # a count per window, not a mean over it
    is_level: bool = False  # the device's state, such as its clock, which no kernel adds to
    lowest: float = 0.0
    highest: float = np.inf

    def counters(self, windows: Table, length: Floats) -> Floats:
        """Per window, an amount that adds up over time."""
        values = windows[self.name]
        return values.astype(float) if self.is_sum else values * length

    def clipped(self, rates: Any) -> Any:
        return np.clip(rates, self.lowest, self.highest)


def columns_of(stream: Stream) -> list[Column]:
    """The common measures, then those of the group's own columns that combine over time."""
    windows = stream.windows
    kinds = dict.fromkeys(MEASURES, ("mean", ""))
    kinds |= {each.name: (each.combine, each.unit.lower()) for each in stream.metrics}
    return [
        Column(
            name,
            is_sum=combine == "sum",
            is_level=combine == "mean" and (unit == "mhz" or name.lower().endswith("mhz")),
            lowest=0 if name in MEASURES or not (windows[name] < 0).any() else -np.inf,
            highest=100 if unit in ("%", "percent") or name.endswith("_pct") else np.inf,
        )
        for name, (combine, unit) in kinds.items()
        if name in windows and combine != "none"
    ]


def guides_among(windows: Table, columns: list[Column]) -> dict[str, NDArray[Any]]:
    """What the offset and the noise are learnt from, on a scale of 0 to 100."""
    names = [column.name for column in columns]
    if split := {name: windows[name] for name in _SPLIT if name in names}:
        return split
    column = next((each for each in columns if not each.is_level), columns[0])
    if column.highest == 100 and not column.is_sum:
        return {column.name: windows[column.name]}
    length = (windows["end_ns"] - windows["start_ns"]).astype(float)
    rate = column.counters(windows, length) / length
    return {column.name: rate * (100 / (abs(rate).max() or 1))}


def bounded(table: dict[str, Any]) -> dict[str, Any]:
    """Scales active and stall down where together they pass 100."""
    if not all(name in table for name in _SPLIT):
        return table
    excess = np.fmax(sum(table[name] for name in _SPLIT) / 100, 1)
    return table | {name: table[name] / excess for name in _SPLIT}
