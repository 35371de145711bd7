"""Turns the rows' counters into each group's mean, with its uncertainty."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from .equations import RATE_SPREAD, Equations, Middles, Observed
from .noise import freedom, learn_noise, outlier_factor
from .offset import Offset
from .pieces import cut
from .result import Floats, Ints, Launches, depth, ratio, totals
from .rows import Rows
from .sizes import GAP_CLASSES, Classes, gap_class
from .solver import LeastSquares, Matrix, column_products, matrix

# How many launches the equations hold: in all, and at least for each class.
_LEARNING = (6_000, 60)
_FITTING = (200_000, 400)
# A bar is this many standard deviations, not 2, since the variances are estimates themselves.
_BAR = 2.8
_LEAST_BAR = 0.05
_AMBIENT = 6  # standard deviations
_BIAS = 0.25  # the share of the noise within launches that repeats, and so never averages out


class Unmixing:
    """A linear map from counters to means. The guides, in points, set it for all columns."""

    def __init__(
        self,
        rows: Rows,
        classes: Classes,
        groups: int,
        guides: list[Floats],
        offset: Offset,
    ) -> None:
        self._rows, self._classes, self._groups = rows, classes, groups
        self._dead_ns = offset.dead_ns
        of_launch, kernels = rows.launches.group, classes.kernels
        self._pure_class = of_launch[rows.pure_launch]
        self._pure_ns = totals(self._pure_class, rows.length[rows.pure], kernels)
        pure = np.array([totals(self._pure_class, each[rows.pure], kernels) for each in guides])
        self._middles = Middles(self._pure_ns, ratio((pure**2).mean(0) ** 0.5, self._pure_ns))
        self.sampled_ns = totals(of_launch, rows.sampled_ns(), kernels)

        self._chosen, equations = self._draw(*_LEARNING)
        noise = learn_noise(equations, self.observe(guides), offset.variance)
        if len(self._chosen) < np.count_nonzero(rows.is_mixed):
            self._chosen, equations = self._draw(*_FITTING)
        self._equations, self._noise, self._guides = equations, noise, self.observe(guides)

        pieces = equations.pieces
        self._of_pieces = noise.of_pieces(equations)
        self._usual = equations.by_row(self._of_pieces) + noise.of_counters(equations)
        residual = self._guides.mixed - equations.predicted(noise.rates)
        self._variance = self._usual * outlier_factor(residual, self._usual)
        self._share = self._of_pieces / self._variance[pieces.row]
        # Each piece's covariance with its whole launch.
        self._stakes, links = self._of_pieces, None
        if isinstance(equations.design, np.ndarray):
            linked = noise.links(equations, self._of_pieces)
            self._stakes, links = (
                self._stakes + linked + np.roll(linked, -1),
                equations.by_row(linked),
            )
        covariance = equations.covariance(self._variance, noise.gap_variance, links)
        self._fit = LeastSquares(equations.design, covariance)
        # What the rates leave unexplained in a row goes to the pieces that vary most.
        stakes = matrix(pieces.row, pieces.unknown, self._stakes, equations.design.shape)
        self._shares = covariance.whiten(stakes)
        self._explained = column_products(self._shares, self._shares)

        fitted_ns = equations.time_ns[:kernels]
        time_ns = totals(classes.group, classes.time_ns, groups)[classes.group]
        weight = classes.time_ns / time_ns  # of each class in its group
        # Lost samples are taken to be like the others of their class.
        self._per_pure = ratio(weight, self.sampled_ns)
        mixed = np.where(self.sampled_ns > 0, weight - self._per_pure * self._pure_ns, weight)
        self._per_mixed = ratio(mixed, fitted_ns)
        working_ns = equations.by_class(equations.working)[:kernels]
        self._per_rate = np.where(fitted_ns > 0, self._per_mixed * working_ns, mixed)
        self._weight = weight

    def observe(self, counters: Iterable[Floats]) -> Observed:
        """Keeps what is needed of each column's counters, given per row."""
        kernels, pure = self._classes.kernels, self._rows.pure
        idle = self._idle_rows
        kept = [
            (
                each[self._chosen],
                totals(self._pure_class, each[pure], kernels),
                max((each[idle] / self._rows.length[idle]).min(), 0) if len(idle) else 0,
            )
            for each in counters
        ]
        return Observed(*(np.array(part).T for part in zip(*kept, strict=True)))

    def means(self, observed: Observed) -> tuple[Floats, Floats]:
        """Per column: each group's mean, and the counters in each class of gap."""
        equations, kernels = self._equations, self._classes.kernels
        rates, residual = self._solve(observed)
        credit = self._shares.T @ self._fit.whiten(residual)
        parts = (
            self._per_pure[:, None] * observed.pure
            + self._per_rate[:, None] * rates[:kernels]
            + self._per_mixed[:, None] * credit[:kernels]
        )
        in_gaps = (equations.time_ns[:, None] * rates + credit)[kernels:]
        return self._by_group(np.ones(kernels))[:, :kernels] @ parts, in_gaps

    def blends(self, column: Floats) -> Floats:
        """Each group's mean of a level, such as the clock, which does not add up over kernels."""
        observed, equations = self.observe([column]), self._equations
        level = (observed.mixed[:, 0] / equations.row_ns)[equations.pieces.row]
        mixed = equations.by_class(level * equations.pieces.length)[: self._classes.kernels]
        summed = self._per_pure * observed.pure[:, 0] + self._per_mixed * mixed
        weight = self._per_pure * self._pure_ns + self._per_mixed * equations.time_ns[: len(mixed)]
        with np.errstate(invalid="ignore"):
            return self._group_sums(summed) / self._group_sums(weight)

    def bars(self) -> Floats:
        """Per group and guide, the half-width of the error bar."""
        equations, noise, classes = self._equations, self._noise, self._classes
        pieces, kernels = equations.pieces, classes.kernels
        # A mean depends on its own rates and, through the residuals, on its neighbours'.
        through_residuals = self._by_group(self._per_mixed) @ (self._shares.T @ self._fit.whitened)
        dependence = self._by_group(self._per_rate) - through_residuals
        variance = self._fit.variances(dependence, RATE_SPREAD)
        misplaced = (equations.by_class(self._stakes) - self._explained)[:kernels].clip(0)
        variance += self._group_sums(self._per_mixed**2 * misplaced)

        # Launches that were lost, or left out of the equations, may differ from those seen.
        seen = ((self._pure_ns + equations.time_ns[:kernels]) / classes.time_ns).clip(0, 1)
        calls = classes.calls
        unseen = (1 - seen) * noise.of_launches[:kernels] / np.maximum(seen * calls, 1)
        within, at_edges = noise.of_shape[:, :kernels]
        unseen += (1 - seen) ** 2 * within / np.maximum(seen * calls, 1)
        variance += self._group_sums(self._weight**2 * unseen)

        _, residual = self._solve(self._guides)
        residual = residual[: equations.rows]
        # Small residuals must not shrink a bar: they are smallest where kernels always coincide.
        variance = variance[:, None] * self._excess(residual).clip(1)
        own_ns = equations.by_class(self._share * pieces.square / pieces.length)
        shared = 1 - ratio(own_ns, equations.time_ns)
        repeating = within + at_edges / (classes.time_ns / calls) ** 2
        bias = self._group_sums(self._per_rate * shared[:kernels] * _BIAS * repeating**0.5)
        # Outliers are credited to nobody, though they may have been real.
        withheld = self._of_pieces / self._usual[pieces.row] - self._share
        for column, own in enumerate(residual.T):
            lost = equations.by_class(withheld * own[pieces.row])[:kernels]
            variance[:, column] += bias**2 + (self._group_sums(self._per_mixed * lost) / 2) ** 2
        return _BAR * variance**0.5 + _LEAST_BAR

    @cached_property
    def _idle_rows(self) -> Ints:
        """None if there is just one, which may hold anything, such as a shifted launch."""
        idle = np.flatnonzero(self._rows.crowd == 0)
        return idle if len(idle) > 1 else idle[:0]

    @cached_property
    def gap_ns(self) -> Floats:
        """Per class of gap, its time in the equations."""
        return self._equations.time_ns[-GAP_CLASSES:]

    @property
    def fitted_share(self) -> float:
        """The share of the mixed rows' time that the equations hold."""
        return float(ratio(self._equations.row_ns.sum(), self._rows.length @ self._rows.is_mixed))

    def _excess(self, residual: Floats) -> Floats:
        """Per group and guide, its rows' squared residuals over what the variances expect."""
        equations = self._equations
        pieces, kernels = equations.pieces, self._classes.kernels
        influence = pieces.square / (
            self._variance[pieces.row] * self._fit.precision[pieces.unknown]
        )
        influence *= np.r_[self._per_rate, np.zeros(GAP_CLASSES)][pieces.unknown]

        def mean(per_row: Floats) -> Floats:
            return self._group_sums(equations.by_class(influence * per_row[pieces.row])[:kernels])

        free = freedom(equations, self._variance, self._fit.precision)
        # Five rows' worth of the expected ratio, 1, steadies groups that have few.
        steadying = 5 * self._group_sums(equations.by_class(influence**2 / pieces.count)[:kernels])
        steadying = ratio(steadying, mean(np.ones(equations.rows))) + 1e-30
        seen = np.column_stack([mean(own**2 / self._variance) for own in residual.T])
        return (seen + steadying[:, None]) / (mean(free) + steadying)[:, None]

    def _solve(self, observed: Observed) -> tuple[Floats, Floats]:
        """The rates and the residuals. A column that counts on in gaps keeps its level there."""
        equations, rows = self._equations, self._equations.rows
        targets = equations.targets(observed)
        ambient = np.zeros((len(targets), 1))
        ambient[-GAP_CLASSES:] = 1
        targets = np.hstack([targets, ambient])
        scale = ratio(100, abs(targets[:rows] / equations.row_ns[:, None]).max(0, initial=0))
        scale[scale == 0] = 1
        rates = self._fit.solve(targets * scale) / scale
        residual = targets - equations.design @ rates
        weighted = residual[:rows, -1] / self._variance
        evidence = weighted @ residual[:rows, -1]
        level = -ratio(weighted @ residual[:rows, :-1], evidence)
        spare = max(rows - int(np.count_nonzero(equations.time_ns[:-GAP_CLASSES])), 0)
        left = (1 / self._variance) @ residual[:rows, :-1] ** 2 - level**2 * evidence
        leak = ratio(self._noise.leak(equations) @ self.gap_ns, self.gap_ns.sum())
        level *= level > leak * abs(equations.typical(observed))
        level *= (level**2 * evidence * spare > _AMBIENT**2 * left) & (spare > 2)
        return rates[:, :-1] + rates[:, -1:] * level, residual[:, :-1] + residual[:, -1:] * level

    def _group_sums(self, per_class: Floats) -> Floats:
        return totals(self._classes.group, per_class, self._groups)

    def _by_group(self, weight: Floats) -> Matrix:
        classes = self._classes
        return matrix(
            classes.group, np.arange(classes.kernels), weight, (self._groups, classes.size)
        )

    def _draw(self, in_all: int, per_class: int) -> tuple[Ints, Equations]:
        rows, classes = self._rows, self._classes
        launches = rows.launches
        is_chosen = rows.is_mixed
        if len(launches.start) > in_all:
            drawn = np.flatnonzero(self._cost < max(in_all / classes.kernels, per_class))
            is_chosen = is_chosen & (depth(rows.first[drawn], rows.stop[drawn], len(is_chosen)) > 0)
        chosen = np.flatnonzero(is_chosen)
        before = np.r_[0, np.cumsum(is_chosen)].astype(np.int32)
        inside = np.flatnonzero(before[rows.stop] > before[rows.first])
        spans = rows.spans.take(chosen)
        pieces = cut(self._with_gaps(inside), spans)
        return chosen, Equations(
            pieces, rows.length[chosen].astype(float), classes, self._dead_ns, self._middles
        )

    @cached_property
    def _cost(self) -> Floats:
        """Per launch, the budget at which it is drawn. Crowded rows cost more, and say less."""
        rows = self._rows
        of_launch = rows.launches.group
        crowd = np.r_[rows.crowd.clip(2), 0].astype(np.float32)[rows.first]
        crowd[rows.stop == rows.first] = np.inf
        supply = totals(of_launch, 1 / crowd, self._classes.kernels).astype(np.float32)
        luck = np.random.default_rng(0).random(len(crowd), np.float32)
        with np.errstate(invalid="ignore"):
            return luck * crowd**2 * supply[of_launch]

    def _with_gaps(self, inside: Ints) -> Launches:
        """These launches, and the gaps on either side of them."""
        every, spans = self._rows.launches, self._rows.spans
        launches, count = every.take(inside), len(every.start)
        is_beside = np.zeros(count + 1, bool)
        is_beside[inside] = is_beside[inside + 1] = True
        following = np.flatnonzero(is_beside)  # the launch after each gap
        reached = np.maximum.accumulate(every.end)[following - 1]
        start = np.where(following > 0, reached, spans.start[0])
        end = np.where(following < count, every.start[following % count], spans.end[-1])
        start, end = start[end > start], end[end > start]
        return Launches(
            np.r_[launches.start, start],
            np.r_[launches.end, end],
            np.r_[launches.group, gap_class(end - start, self._classes)],
            launches.groups,
        )
