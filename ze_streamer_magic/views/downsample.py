"""Reduces any number of windows or launches to what a row of pixels can show, keeping the peaks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..recording.model import Table

Floats = NDArray[np.float64]
Span = tuple[int, int]  # from and to, in nanoseconds


@dataclass(frozen=True)
class Steps:
    """A step between each two edges. NaN where nothing was sampled."""

    edges_ns: NDArray[Any]
    mean: Floats
    low: Floats
    high: Floats
    overall: float  # the mean of all


class WindowBins:
    """The windows inside a span, grouped by the bin that each starts in.

    A group keeps its windows' own start and end, so a few windows are shown exactly, and a gap
    longer than a bin stays a gap.
    """

    def __init__(self, windows: Table, span: Span, bins: int) -> None:
        first = np.searchsorted(windows["end_ns"], span[0], "right")
        self._rows = slice(first, max(first, np.searchsorted(windows["start_ns"], span[1])))
        start, end = windows["start_ns"][self._rows], windows["end_ns"][self._rows]
        bounds = _bin_bounds(start, span, bins)
        self._firsts = bounds[:-1]
        self._lengths = np.subtract(end, start, dtype=float, casting="unsafe")
        self.merges_windows = len(self._firsts) < len(start)

        starts, ends = start[self._firsts], end[bounds[1:] - 1]
        gap_before = np.zeros(len(starts), bool)
        gap_before[1:] = starts[1:] - ends[:-1] > (span[1] - span[0]) / bins / 2
        self._gaps = np.flatnonzero(gap_before)
        self._edges = np.r_[np.insert(starts, self._gaps, ends[self._gaps - 1]), ends[-1:]]

    def __bool__(self) -> bool:
        return bool(len(self._firsts))

    def steps(self, *columns: NDArray[Any]) -> Steps:
        """The time-weighted mean and the extremes of a column, or of the sum of several."""
        values = sum((column[self._rows] for column in columns[1:]), columns[0][self._rows])
        lengths, amounts = self._lengths, values * self._lengths
        if (missing := np.isnan(amounts)).any():
            lengths, amounts = np.where(missing, 0, lengths), np.where(missing, 0, amounts)
        amounts, lengths = (np.add.reduceat(each, self._firsts) for each in (amounts, lengths))
        with np.errstate(invalid="ignore"):
            mean, overall = amounts / lengths, amounts.sum() / lengths.sum()
        low, high = (each.reduceat(values, self._firsts) for each in (np.fmin, np.fmax))
        mean, low, high = (
            np.insert(a.astype(float), self._gaps, np.nan) for a in (mean, low, high)
        )
        return Steps(self._edges, mean, low, high, overall)


def launch_steps(start: NDArray[Any], duration: NDArray[Any], span: Span, bins: int) -> Steps:
    """The durations of the launches that start in each bin, until the last of them has ended.

    There is at least one launch, and they are in order. No step is too narrow to see.
    """
    firsts = _bin_bounds(start, span, bins)[:-1]
    low, high = (each.reduceat(duration, firsts) for each in (np.minimum, np.maximum))
    totals = np.add.reduceat(duration, firsts)
    left = start[firsts]
    right = np.maximum.reduceat(start + duration, firsts).clip(left + (span[1] - span[0]) // bins)
    right[:-1] = np.minimum(right[:-1], left[1:])
    mean, low, high = (
        np.column_stack([each, np.full(len(each), np.nan)]).ravel()[:-1]
        for each in (totals / np.diff(firsts, append=len(start)), low, high)
    )
    return Steps(np.column_stack([left, right]).ravel(), mean, low, high, totals.sum() / len(start))


def _bin_bounds(start: NDArray[Any], span: Span, bins: int) -> NDArray[np.intp]:
    """The first row of each bin in which something starts, and then the number of rows."""
    cuts = span[0] + np.linspace(0, span[1] - span[0], bins + 1)[1:-1].astype(np.int64)
    return np.unique(np.r_[0, np.searchsorted(start, cuts), len(start)])


def running_share(
    lanes: NDArray[Any], start: NDArray[Any], end: NDArray[Any], span: Span, shape: tuple[int, int]
) -> Floats:
    """For each lane and bin, the share of the bin in which the lane's launches ran.

    It is above 0 wherever a launch starts, however short. Launches on several queues add up.
    """
    count, bins = shape
    per_ns = bins / (span[1] - span[0])
    left, width = (start - span[0]) * per_ns, np.maximum(end - start, 1) * per_ns
    # Nearly all of a million launches are far narrower than a bin, and need not be split.
    split = np.flatnonzero((width > 1 / 16) | (left < 0) | (left >= bins))
    spread = _spread(lanes[split], left[split], left[split] + width[split], shape)
    left[split], width[split] = 0, 0
    cells = left.astype(np.intp)
    cells += lanes * bins
    return spread + np.bincount(cells, width, count * bins).reshape(shape)


def _spread(lanes: NDArray[Any], left: Floats, right: Floats, shape: tuple[int, int]) -> Floats:
    """Exact overlaps, as what has begun by each bin less what has ended."""
    count, bins = shape

    def passed(position: Floats) -> Floats:
        part, cell = np.modf(position.clip(0, bins))
        cells = lanes * (bins + 1) + cell.astype(np.intp)
        events, parts = (
            np.bincount(cells, weights, count * (bins + 1)).reshape(count, -1)[:, :bins]
            for weights in (None, part)
        )
        return events.cumsum(axis=1) - parts

    return (passed(left) - passed(right)).clip(0)
