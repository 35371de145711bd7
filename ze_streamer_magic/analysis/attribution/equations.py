"""The equations for the classes' rates: one for each mixed row, and a few weak assumptions.

Rates are in points, and a row's counter in points times ns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .pieces import Pieces
from .result import Floats, ratio, totals
from .sizes import GAP_CLASSES, Classes
from .solver import Covariance, LeastSquares, matrix

# Standard deviations, in points, of what is assumed before the mixed rows are seen.
RATE_SPREAD = 30.0  # a kernel's rate, around the mean of all kernels
_OCTAVE_SPREAD = 20.0  # between two sizes of one kernel, per doubling
_EDGE_SPREAD = (1.0, 0.3)  # a launch's ends against its middle: in points, and as a share of it
QUIET_GAP = 0.05  # a gap's rate, until the counters show activity there


@dataclass(frozen=True)
class Observed:
    """Some columns' counters. The last axis is the column."""

    mixed: Floats  # per equation's row
    pure: Floats  # per kernel class, summed over its pure rows
    idle: Floats  # the rate at which it counts on between launches, as the clock's cycles do


class Middles(NamedTuple):
    """Per kernel class, what the windows that its launches fill have measured."""

    time_ns: Floats
    level: Floats  # the guides' root mean square, in points


class Equations:
    def __init__(
        self,
        pieces: Pieces,
        row_ns: Floats,
        classes: Classes,
        dead_ns: float,
        middles: Middles | None = None,
    ) -> None:
        pure_ns, level = middles or np.zeros((2, classes.kernels))
        self.pieces, self.row_ns, self.classes = pieces, row_ns, classes
        self.rows = len(row_ns)
        self._pure_ns = pure_ns
        self._measured = np.flatnonzero(pure_ns)
        self.time_ns = totals(pieces.unknown, pieces.length, classes.size)
        self.is_gap = pieces.unknown >= classes.kernels  # per piece
        counts = totals(pieces.unknown, pieces.count, classes.size)
        self.gaps_per_ns = ratio(counts, self.time_ns)[-GAP_CLASSES:]
        self.working = (
            pieces.working(np.where(self.is_gap, 0.0, dead_ns)) if dead_ns else pieces.length
        )
        self._fill = self.by_row(pieces.length * ~self.is_gap) / row_ns
        larger = np.flatnonzero(np.diff(classes.group) == 0) + 1
        duration = classes.time_ns / classes.calls
        octaves = np.log2(duration[larger] / duration[larger - 1])
        self._kernel_variances = np.r_[
            (_OCTAVE_SPREAD * octaves.clip(0.25, 2.5)) ** 2,
            (_EDGE_SPREAD[0] + _EDGE_SPREAD[1] * level[self._measured]) ** 2,
            # A name with many sizes is no more likely to be average.
            RATE_SPREAD**2 * np.bincount(classes.group)[classes.group],
        ]
        assumed = np.r_[larger, self._measured, np.arange(classes.size)]
        own_row = self.rows + np.arange(len(assumed))
        self.design = matrix(
            np.r_[pieces.row, own_row, own_row[: len(larger)]],
            np.r_[pieces.unknown, assumed, larger - 1],
            np.r_[self.working, np.ones(len(assumed)), -np.ones(len(larger))],
            (self.rows + len(assumed), classes.size),
        )

    def covariance(
        self, variance: Floats, gap_variance: Floats | None = None, links: Floats | None = None
    ) -> Covariance:
        """Extends the rows' variances and links to the assumptions."""
        gaps = np.full(GAP_CLASSES, QUIET_GAP**2) if gap_variance is None else gap_variance
        variance = np.r_[variance, self._kernel_variances, gaps]
        if links is not None:
            links = np.r_[links, np.zeros(len(variance) - self.rows)]
        return Covariance(variance, links)

    def weighted(self, variance: Floats, gap_variance: Floats | None = None) -> LeastSquares:
        return LeastSquares(self.design, self.covariance(variance, gap_variance))

    def targets(self, observed: Observed) -> Floats:
        """The right-hand sides."""
        measured = self._measured
        targets = np.zeros((self.design.shape[0], observed.mixed.shape[1]))
        targets[: self.rows] = observed.mixed
        targets[-GAP_CLASSES:] = observed.idle
        means = targets[-self.classes.size - len(measured) : -GAP_CLASSES]
        means[: len(measured)] = observed.pure[measured] / self._pure_ns[measured, None]
        means[len(measured) :] = self.typical(observed)
        return targets

    def typical(self, observed: Observed) -> Floats:
        """Each column's rate over all kernels. Rows count by how full they are."""
        return ratio(self._fill @ observed.mixed, self._fill**2 @ self.row_ns)

    def predicted(self, rates: Floats) -> Floats:
        return (self.design @ rates)[: self.rows]

    def by_row(self, per_piece: Floats) -> Floats:
        return totals(self.pieces.row, per_piece, self.rows)

    def by_class(self, per_piece: Floats) -> Floats:
        return totals(self.pieces.unknown, per_piece, self.classes.size)
