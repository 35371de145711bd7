"""Spreads overlapping spans over lanes, since a trace viewer drops or misdraws them on one."""

from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def assign_lanes(track: Integers, start: Integers, end: Integers, *, may_nest: bool) -> Integers:
    """Each span's lane on its track. The spans come by track, then start, then longest first."""
    lanes = np.zeros(len(track), np.int64)
    overlaps = (track[1:] == track[:-1]) & (start[1:] < end[:-1])
    for crowded in np.unique(track[1:][overlaps]):
        first, last = np.searchsorted(track, [crowded, crowded + 1])
        lanes[first:last] = _lanes(start[first:last].tolist(), end[first:last].tolist(), may_nest)
    return lanes


def _lanes(starts: list[int], ends: list[int], may_nest: bool) -> list[int]:
    lanes = []
    enclosing: list[int] = []  # the ends of the open spans on lane 0, innermost last
    busy: list[tuple[int, int]] = []  # the other lanes, by the end of their span
    free: list[int] = []
    for start, end in zip(starts, ends, strict=True):
        while enclosing and enclosing[-1] <= start:
            enclosing.pop()
        if not enclosing or (may_nest and end <= enclosing[-1]):
            enclosing.append(end)
            lanes.append(0)
            continue
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1])
        lane = heappop(free) if free else len(busy) + 1
        heappush(busy, (end, lane))
        lanes.append(lane)
    return lanes
