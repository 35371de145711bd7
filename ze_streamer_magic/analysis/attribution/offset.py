"""Finds how far the counters' clock is from the launches'."""

from dataclasses import dataclass

import numpy as np

from .equations import Equations, Observed
from .pieces import cut
from .result import Floats, Launches, Spans, expand, ratio
from .rows import time_before
from .sizes import Classes
from .solver import LeastSquares

_USUAL_NS = np.array([5_000, 500])  # the spreads of offsets and dead times, without evidence
_MOST_DEAD_NS = 5_000
_FIRST_NOISE = 3.0  # in points
_REACH_NS = 1_000_000
_LAUNCHES = 3_000  # looked at, or ten for each class
_MAX_CONCURRENT = 64
_STEPS = 12
_SETTLED_NS = 30
_AT_EDGES, _AROUND_EDGES = np.array([0]), np.array([-8, -3, -1, 0, 1, 3, 8])  # in windows


@dataclass(frozen=True)
class Offset:
    ns: int = 0  # added to a launch's times, it gives the counters' clock
    variance: float = 0.0
    dead_ns: float = 0.0  # at each end of a launch, in which it moves no counter


def find_offset(
    windows: Spans, guides: list[Floats], launches: Launches, classes: Classes
) -> Offset:
    """Descends from no offset, and from the one at which launches and activity coincide best."""
    length = windows.end - windows.start
    period = int(np.quantile(length[:: len(length) // 2000 + 1], 0.25))
    reached = np.maximum.accumulate(launches.end)
    search = _Search(windows, guides, launches, classes, reached, period)
    near = search.descend(0, _AT_EDGES)
    start = search.best_alignment()
    if abs(start - near.offset.ns) <= max(period // 4, _USUAL_NS[0]):
        return near.offset
    # From afar, edges alone can be fitted by giving each kernel its neighbour's rate.
    here, far = search.descend(0, _AROUND_EDGES), search.descend(start, _AROUND_EDGES)
    # A loop looks much the same one turn later, so a distant offset must be clearly better.
    return far.offset if far.misfit < 0.7 * here.misfit and far.is_sure else near.offset


@dataclass(frozen=True)
class _Candidate:
    offset: Offset
    misfit: float
    is_sure: bool = False


@dataclass(frozen=True)
class _Search:
    windows: Spans
    guides: list[Floats]
    launches: Launches
    classes: Classes
    reached: np.ndarray  # the latest end so far, at each launch
    period: int

    def best_alignment(self) -> int:
        """The offset at which the windows' activity follows the launches' time most closely."""
        step = max(self.period // 4, 2_000)
        shifts = step * np.unique(np.geomspace(1, max(_REACH_NS / step, 2), 32).round()).astype(int)
        shifts = np.r_[0, np.column_stack([shifts, -shifts]).ravel()]
        chosen = self._around_edges(0, 150, _AROUND_EDGES)
        if len(chosen) < 8:
            return 0
        spans = self.windows.take(chosen)
        near = self._launches_near(spans, int(shifts.max()))
        reached = np.maximum.accumulate(near.end)
        busy = Spans(np.maximum(near.start, np.r_[near.start[:1], reached[:-1]]), reached)
        times = np.stack([spans.start, spans.end])[None] - shifts[:, None, None]
        fill = np.diff(time_before(busy, times), axis=1)[:, 0] / (spans.end - spans.start)
        fill -= fill.mean(1, keepdims=True)
        activity = sum(guide[chosen].astype(float) for guide in self.guides)
        return int(shifts[ratio(fill @ activity, (fill**2).sum(1) ** 0.5).argmax()])

    def descend(self, offset: int, distances: np.ndarray) -> _Candidate:
        """Gauss-Newton steps, with the rates fitted anew at each."""
        wanted = max(_LAUNCHES, 10 * self.classes.kernels)
        chosen = self._around_edges(offset, wanted // (1 + len(distances)), distances)
        if len(chosen) < 3:
            return _Candidate(Offset(0, float(_USUAL_NS[0]) ** 2), np.inf)
        spans = self.windows.take(chosen)
        near = self._launches_near(spans.shifted(-offset), 2 * self.period)
        length = (spans.end - spans.start).astype(float)
        counters = np.column_stack([guide[chosen] * length for guide in self.guides])
        unseen = np.zeros((self.classes.kernels, len(self.guides)))
        observed = Observed(counters, unseen, unseen[0])
        variance, rates = (_FIRST_NOISE * length) ** 2, None
        timing = np.array([offset, 0.0])  # the offset and the dead time
        reach = 2 * self.period
        for _ in range(_STEPS):
            pieces = cut(near, spans.shifted(-round(timing[0])))
            equations = Equations(pieces, length, self.classes, timing[1])
            fit, targets = equations.weighted(variance), equations.targets(observed)
            rates = fit.solve(targets, rates)
            residual = (counters - equations.predicted(rates)) / length[:, None]
            slopes = _slopes(equations, fit, rates, timing[1]) / length[:, None]

            spare = max(len(length) - int(np.count_nonzero(equations.time_ns)), 0)
            weight = (_FIRST_NOISE * length) ** 2 / variance
            noise = (weight @ residual**2 + 2 * _FIRST_NOISE**2) / (weight.mean() * spare + 2)
            weighted = (slopes * weight[:, None] / noise).reshape(2, -1)
            # The assumption gives way, so that it cannot hold back a large offset.
            assumed = 1 / (_USUAL_NS**2 + timing**2)
            covariance = np.linalg.inv(weighted @ slopes.reshape(2, -1).T + np.diag(assumed))
            step = covariance @ (weighted @ residual.ravel() - assumed * timing)
            before, uncertainty = timing, covariance.diagonal()
            timing = timing + step.clip(-self.period / 2, self.period / 2)
            timing = timing.clip([offset - reach, 0], [offset + reach, _MOST_DEAD_NS])
            variance = (_FIRST_NOISE * length) ** 2 * (1 + (residual**2 / noise).mean(1) / 4)
            if ((timing - before) ** 2 < np.maximum(_SETTLED_NS**2, uncertainty / 4)).all():
                break
        kept = np.where(timing**2 > 4 * uncertainty + _SETTLED_NS**2, timing, 0)
        found = Offset(round(kept[0]), uncertainty[0] + (timing[0] - kept[0]) ** 2, kept[1])
        return _Candidate(found, float(noise.mean()), spare > 10)

    def _around_edges(self, offset: int, launches: int, distances: np.ndarray) -> np.ndarray:
        """The windows at these distances from the edges of about so many launches."""
        windows, count = self.windows, len(self.launches.start)
        found = np.empty(0, np.int64)
        # Most launches of a long run lie in merged windows, which say little about the offset.
        for tried in (launches, 200 * launches):
            draw = np.random.default_rng(0).integers(0, count, tried) if tried < count else None
            some = self.launches.take(slice(None) if draw is None else np.sort(draw))
            edges = np.concatenate([some.start, some.end]) + offset
            at = np.searchsorted(windows.end, edges, "right").clip(0, len(windows.end) - 1)
            is_fine = windows.end[at] - windows.start[at] <= 2 * self.period
            found = np.unique(at[is_fine & (abs(edges - windows.start[at]) <= 2 * self.period)])
            if draw is None or is_fine.mean() > 0.25:
                break
        found = found[:: len(found) // (3 * launches) + 1]
        return np.unique((found[:, None] + distances).clip(0, len(windows.end) - 1))

    def _launches_near(self, spans: Spans, margin: int) -> Launches:
        stop = np.searchsorted(self.launches.start, spans.end + margin)
        begun = np.searchsorted(self.launches.start, spans.start - margin)
        first = np.searchsorted(self.reached, spans.start - margin)
        first = np.maximum(first, begun - _MAX_CONCURRENT)
        first[1:] = np.maximum(first[1:], stop[:-1])
        rows, _ = expand(first, stop)
        return self.launches.take(rows if len(rows) else slice(1))


def _slopes(equations: Equations, fit: LeastSquares, rates: Floats, dead_ns: float) -> Floats:
    """What a ns more of offset, and of dead time, does to each row and guide, after a new fit."""
    pieces = equations.pieces
    # Later launches carry more into a row at its start, and more out of it at its end.
    carried = pieces.continues.astype(float) - pieces.goes_on
    squeezed = (pieces.working(dead_ns + _SETTLED_NS) - equations.working) / _SETTLED_NS
    effects = [
        equations.by_row(change * rate)
        for change in (carried, squeezed)
        for rate in rates.T[:, pieces.unknown]
    ]
    targets = np.zeros((equations.design.shape[0], len(effects)))
    targets[: equations.rows] = np.column_stack(effects)
    left = targets[: equations.rows] - equations.predicted(fit.solve(targets))
    return np.stack(np.hsplit(left, 2))
