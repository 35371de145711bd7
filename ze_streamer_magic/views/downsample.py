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


class WindowBins:
    """The windows inside a span, grouped by the bin that each starts in.

    A group keeps its windows' own start and end, so a few windows are shown exactly, and a gap
    longer than a bin stays a gap.
    """

    def __init__(self, windows: Table, span: Span, bins: int) -> None:
        first = np.searchsorted(windows["end_ns"], span[0], "right")
        self._rows = slice(first, max(first, np.searchsorted(windows["start_ns"], span[1])))
        start, end = windows["start_ns"][self._rows], windows["end_ns"][self._rows]
        cuts = span[0] + np.linspace(0, span[1] - span[0], bins + 1)[1:-1].astype(np.int64)
        bounds = np.unique(np.r_[0, np.searchsorted(start, cuts), len(start)])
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
        with np.errstate(invalid="ignore"):
            mean = np.add.reduceat(amounts, self._firsts) / np.add.reduceat(lengths, self._firsts)
        low, high = (each.reduceat(values, self._firsts) for each in (np.fmin, np.fmax))
        gapped = (np.insert(each.astype(float), self._gaps, np.nan) for each in (mean, low, high))
        return Steps(self._edges, *gapped)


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
