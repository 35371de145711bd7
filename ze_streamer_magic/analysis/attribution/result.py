"""What attribution takes and gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...recording.model import Table

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Launches:
    """One device's launches, in order of their start."""

    start: Ints
    end: Ints
    group: NDArray[np.integer]  # from 0 to `groups` - 1
    groups: int

    def take(self, rows: Any) -> "Launches":
        return Launches(self.start[rows], self.end[rows], self.group[rows], self.groups)


@dataclass(frozen=True)
class Spans:
    """Stretches of time, in order and disjoint."""

    start: Ints
    end: Ints

    def take(self, rows: Any) -> "Spans":
        return Spans(self.start[rows], self.end[rows])

    def shifted(self, by_ns: int) -> "Spans":
        return Spans(self.start + by_ns, self.end + by_ns) if by_ns else self

    def touched_by(self, launches: Launches) -> tuple[Ints, Ints]:
        """For each launch, the first span that it overlaps, and one past the last."""
        first = np.searchsorted(self.end, launches.start, "right")
        return first, np.searchsorted(self.start, launches.end)


@dataclass
class Attribution:
    """One device's counters, shared out among its groups of launches."""

    # Per group: the stream's columns, their error bars, sample_count, coverage_pct and shared_pct.
    groups: Table = field(default_factory=dict)
    # Per group: whether it was sampled, but cannot be told from its neighbours.
    inseparable: Mask = field(default_factory=lambda: np.zeros(0, bool))
    # The measures while something else ran outside any launch, with time_ns; else empty.
    unattributed: dict[str, float] = field(default_factory=dict)
    offset_ns: int = 0  # added to a launch's times, it gives the counters' clock


def totals(index: NDArray[Any], values: NDArray[Any], size: int) -> Floats:
    """The sum of `values` at each index."""
    return np.bincount(index, values, size).astype(float, copy=False)


def ratio(above: Any, below: Any) -> Floats:
    """0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def expand(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every number of the ranges from `first` to `stop`, and the range that it is from."""
    count = (stop - first).clip(0)
    origin = np.repeat(np.arange(len(count)), count)
    return np.arange(len(origin)) + (stop - np.cumsum(count))[origin], origin


def depth(first: NDArray[Any], stop: NDArray[Any], size: int) -> Ints:
    """How many of the ranges hold each number below `size`."""
    steps = np.bincount(first, minlength=size + 1)
    steps -= np.bincount(stop, minlength=size + 1)
    return np.cumsum(steps[:size])
