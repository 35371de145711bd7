"""Sorts launches into classes that share a rate: one name, at about one duration."""

from dataclasses import dataclass

import numpy as np

from .result import Floats, Ints, Launches, totals

_BINS_PER_OCTAVE = 4
_SHORTEST_GAP_BITS = 12  # gaps under 4 µs are one class
GAP_CLASSES = 10  # one for each doubling, and the last for all from 1 ms


@dataclass(frozen=True)
class Classes:
    """The kernels' classes, by group and then by duration. The gaps' classes follow them."""

    group: Ints
    calls: Floats
    time_ns: Floats

    @property
    def kernels(self) -> int:
        return len(self.group)

    @property
    def size(self) -> int:
        return self.kernels + GAP_CLASSES


def classify(launches: Launches) -> tuple[Classes, Launches]:
    """The classes, and the launches with their class in place of their group.

    A class ends where no launch has the next duration, or where it would span an octave.
    """
    duration = launches.end - launches.start
    # A float's leading bits are its logarithm.
    bins = duration.astype(np.float32).view(np.int32) >> 21
    bins -= bins.min()
    width = int(bins.max()) + 2
    cell = launches.group.astype(np.intp) * width + bins
    calls = np.bincount(cell)
    used = np.flatnonzero(calls)
    position = np.arange(len(used))
    run_start = np.maximum.accumulate(np.where(np.diff(used, prepend=-2) > 1, position, 0))
    is_first = (position - run_start) % _BINS_PER_OCTAVE == 0
    class_of_cell = np.zeros(len(calls), np.intp)
    class_of_cell[used] = np.cumsum(is_first) - 1
    of_launch, count = class_of_cell[cell], int(is_first.sum())
    classes = Classes(
        group=used[is_first] // width,
        calls=totals(class_of_cell[used], calls[used], count),
        time_ns=totals(of_launch, duration, count),
    )
    return classes, Launches(launches.start, launches.end, of_launch, classes.size)


def gap_class(length_ns: Ints, classes: Classes) -> Ints:
    """Work that was not traced leaves a gap of its own length, so gaps too go by length."""
    bits = np.frexp(length_ns)[1] - _SHORTEST_GAP_BITS
    return classes.kernels + bits.clip(0, GAP_CLASSES - 1).astype(np.int64)
