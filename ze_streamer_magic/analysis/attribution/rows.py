"""Joins the windows in which no launch begins or ends, and finds who ran in each such row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .result import Floats, Ints, Launches, Spans, depth

_CLOCK_STEP_NS = 1000  # a shorter gap between windows is a correction of the clock


class Rows:
    """A row is idle, pure (one launch fills it), or mixed. Only mixed rows need a fit."""

    def __init__(self, windows: Spans, launches: Launches) -> None:
        self.launches = launches
        size = len(windows.start)
        # 32 bits, since millions of launches must fit in memory beside the user's data.
        first, stop = (each.astype(np.int32) for each in windows.touched_by(launches))
        self.window_count = stop - first  # per launch
        begins = np.zeros(size + 2, bool)
        begins[1:size] = windows.start[1:] - windows.end[:-1] > _CLOCK_STEP_NS
        for edge in ([0, size], first, first + 1, stop - 1, stop):
            begins[edge] = True
        bounds = np.flatnonzero(begins[: size + 1])
        self.bounds = bounds  # each row's first window, and the number of windows
        self.spans = Spans(windows.start[bounds[:-1]], windows.end[bounds[1:] - 1])
        self.length = self.spans.end - self.spans.start
        row_of = np.cumsum(begins, dtype=np.int32) - 1
        self.first, self.stop = row_of[first], row_of[stop]  # per launch
        self.crowd = depth(self.first, self.stop, len(self.length))  # launches in each row

        self.lone = np.flatnonzero(self.crowd == 1)
        # Of the launches begun by then, a row's only launch is the one that reaches furthest.
        self.lone_launch = np.searchsorted(np.maximum.accumulate(self.stop), self.lone, "right")
        inside = launches.take(self.lone_launch)
        spans = self.spans.take(self.lone)
        self.lone_ns = np.minimum(inside.end, spans.end) - np.maximum(inside.start, spans.start)
        is_pure = self.lone_ns == self.length[self.lone]
        self.pure, self.pure_launch = self.lone[is_pure], self.lone_launch[is_pure]
        self.is_mixed = self.crowd > 0
        self.is_mixed[self.pure] = False

    def sums(self, per_window: NDArray[Any]) -> Floats:
        return np.add.reduceat(per_window, self.bounds[:-1]).astype(float, copy=False)

    def sampled_ns(self) -> Ints:
        """Per launch, the time that windows cover."""
        start, end = self.spans.start, self.spans.end
        launches = self.launches
        sampled = launches.end - launches.start
        holes = np.flatnonzero(start[1:] > end[:-1])
        covered = Spans(start[np.r_[0, holes + 1]], end[np.r_[holes, -1]])
        # Only a launch that touches a row beside a hole, or no row at all, can have lost time.
        is_beside = np.zeros(len(start) + 1, np.int32)
        is_beside[np.r_[0, holes, holes + 1, len(start) - 1] + 1] = 1
        before = np.cumsum(is_beside, dtype=np.int32)
        cut = np.flatnonzero((before[self.stop] > before[self.first]) | (self.stop == self.first))
        some = launches.take(cut)
        sampled[cut] = time_before(covered, some.end) - time_before(covered, some.start)
        return sampled


def time_before(spans: Spans, times: Ints) -> Ints:
    """How much of the spans lies before each of the times."""
    last = (np.searchsorted(spans.start, times) - 1).clip(0)
    length = spans.end - spans.start
    return (np.cumsum(length) - length)[last] + (times - spans.start[last]).clip(0, length[last])
