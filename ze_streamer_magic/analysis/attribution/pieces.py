"""The parts into which rows cut launches and the gaps between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .result import Floats, Ints, Launches, Mask, Spans, expand

_MOST_DEAD = 0.35  # of a launch, at each end


@dataclass(frozen=True)
class Pieces:
    """Times are in ns."""

    row: Ints
    launch: Ints  # in order, and a launch's pieces in order of their rows
    unknown: Ints  # the launch's class
    length: Floats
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
    first = np.maximum(start, spans.start[row])
    return Pieces(
        row=row,
        launch=launch,
        unknown=launches.group[launch].astype(np.int64, copy=False),
        length=(np.minimum(end, spans.end[row]) - first).astype(float),
        whole=(end - start).astype(float),
        before=(first - start).astype(float),
    )
