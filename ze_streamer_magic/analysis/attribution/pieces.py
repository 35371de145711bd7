"""The parts into which rows cut launches and the gaps between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .result import Floats, Ints, Launches, Mask, Spans, expand, totals

_MOST_DEAD = 0.35  # of a launch, at each end


@dataclass(frozen=True)
class Pieces:
    """Times are in ns. Whole launches of a class that follow each other in a row are one piece."""

    row: Ints
    launch: Ints  # in order, and a launch's pieces in order of their rows
    unknown: Ints  # the launch's class
    count: Ints  # of launches
    length: Floats
    square: Floats  # the sum of its launches' squared lengths
    whole: Floats  # the launch's duration
    before: Floats  # how much of the launch lies before the row

    @cached_property
    def continues(self) -> Mask:
        return self.before > 0

    @cached_property
    def goes_on(self) -> Mask:
        return self.before + self.length < self.whole

    def working(self, dead_ns: float | Floats) -> Floats:
        """The lengths, if a launch does all its work between a dead time at each end."""
        dead = np.minimum(dead_ns, _MOST_DEAD * self.whole)
        first = np.maximum(self.before, dead)
        last = np.minimum(self.before + self.length, self.whole - dead)
        return (last - first).clip(0) * (self.whole / (self.whole - 2 * dead))


def cut(launches: Launches, spans: Spans) -> Pieces:
    row, launch = expand(*spans.touched_by(launches))
    start, end = launches.start[launch], launches.end[launch]
    before = (spans.start[row] - start).clip(0)
    length = (np.minimum(end, spans.end[row]) - start - before).astype(float)
    unknown, outside = launches.group[launch], end - start - length
    is_first = np.ones(len(row), bool)
    is_first[1:] = (row[1:] != row[:-1]) | (unknown[1:] != unknown[:-1])
    is_first[1:] |= outside[1:] + outside[:-1] > 0
    firsts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    summed = totals(run, length, len(firsts))
    return Pieces(
        row=row[firsts],
        launch=launch[firsts],
        unknown=unknown[firsts].astype(np.int64, copy=False),
        count=np.diff(firsts, append=len(row)),
        length=summed,
        square=totals(run, length**2, len(firsts)),
        whole=summed + outside[firsts],
        before=before[firsts].astype(float),
    )
