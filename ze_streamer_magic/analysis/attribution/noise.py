"""Learns from the residuals how far each piece of a launch strays from its class's rate."""

from dataclasses import dataclass, replace
from operator import mul

import numpy as np

from .equations import QUIET_GAP, Equations, Observed
from .result import Floats, ratio
from .sizes import GAP_CLASSES
from .solver import CHAIN

# The sources of variance, and what is assumed of each until residuals say otherwise:
_ASSUMED = np.array(
    [
        3.0**2,  # launches differ, by points
        0.05**2,  # and by a share of their rate
        0.25**2,  # a launch ramps up and tails off, so a part of it differs from the whole
        1000.0**2,  # its times are off by ns, which moves counts across a window's edge
        0.03**2,  # the counters themselves, in points
    ]
)
_TIMING = 3
_ROUNDS = 5
_ASSUMED_ROWS = 6.0  # the weight of an assumption, in rows
_OUTLIER = 3.0  # in standard deviations
# The most that a squared residual counts, in variances, so that outliers cannot hide by raising
# them. It is more for one class, whose rate may really jump between launches.
_MOST_FOR_ALL, _MOST_FOR_CLASS = 9.0, 13.0
_LEAK = 1.5  # in standard deviations of the launches' times
_TRUST = 0.95  # in links; at 1, the fit would rely on this model being exact
_QUIETEST = 0.01  # in points


@dataclass(frozen=True)
class Noise:
    sources: Floats  # as in _ASSUMED
    rates: Floats  # per class and guide
    factor: Floats  # per class: how much more than usual it varies
    gap_variance: Floats  # per class of gap: how far its rate may be from 0

    def of_pieces(self, equations: Equations) -> Floats:
        return self.sources[:-1] @ self._features(equations, _shapes(equations))

    def links(self, equations: Equations, of_pieces: Floats) -> Floats:
        """Per piece, its covariance with its launch's piece in the row before.

        The two share the launch's own rate, and what one has too much at the cut, the other lacks.
        """
        pieces = equations.pieces
        is_end = pieces.continues != pieces.goes_on
        is_pair = (np.diff(pieces.launch) == 0) & (np.diff(pieces.row) == 1)
        later = (
            np.flatnonzero(is_pair & is_end[1:] & is_end[:-1] & (pieces.row[1:] % CHAIN > 0)) + 1
        )
        pair = np.stack([later - 1, later])
        common = pieces.length[pair] ** 2 * self.of_launches[pieces.unknown[pair]]
        common = np.minimum(common, of_pieces[pair])
        touch = pieces.length[pair].sum(0) == pieces.whole[later]
        links = np.zeros(len(of_pieces))
        links[later] = common.prod(0) ** 0.5 - touch * (of_pieces[pair] - common).prod(0) ** 0.5
        return _TRUST * links * ~equations.is_gap

    def of_counters(self, equations: Equations) -> Floats:
        return (self.sources[-1] + _QUIETEST**2) * equations.row_ns**2

    def leak(self, equations: Equations) -> Floats:
        """Per class of gap, the share of the kernels' rate that wrong times alone can put there."""
        return _LEAK * self.sources[_TIMING] ** 0.5 * equations.gaps_per_ns

    @property
    def of_launches(self) -> Floats:
        """Per class, the variance of one launch's rate."""
        return self.factor * (self.sources[0] + self.sources[1] * self._power)

    @property
    def of_shape(self) -> Floats:
        """The variance of the rate within a launch, and of counts at its edges, per class."""
        return self.sources[2:4, None] * self.factor * self._power

    @property
    def _power(self) -> Floats:
        power = (self.rates**2).mean(1).clip(0, 100**2)
        power[:-GAP_CLASSES] += 10**2
        # What runs in gaps is unknown, and fills some but not others.
        power[-GAP_CLASSES:] = 0
        return power

    def _features(self, equations: Equations, shapes: Floats) -> Floats:
        unknown = equations.pieces.unknown
        steady = self.factor.copy()
        steady[-GAP_CLASSES:] *= self.gap_variance / max(self.sources[0], 1e-9)
        features = shapes * (self.factor * self._power)[unknown]
        features[0] = shapes[0] * steady[unknown]
        return features


def outlier_factor(residual: Floats, variance: Floats) -> Floats:
    """What a row's variance is multiplied by. A launch with wrong times spoils a few rows."""
    excess = (residual**2).mean(1) / (variance * _OUTLIER**2)
    return excess.clip(1) ** 1.5


def freedom(equations: Equations, variance: Floats, precision: Floats) -> Floats:
    """Per row, about how much of its noise shows in its residual, the fit having taken the rest."""
    pieces = equations.pieces
    square = pieces.square * (equations.working / pieces.length) ** 2
    leverage = equations.by_row(square / precision[pieces.unknown]) / variance
    return (1 - leverage).clip(0.01)


def learn_noise(equations: Equations, observed: Observed, offset_variance: float) -> Noise:
    """Alternates between fitting the rates and fitting the variance of what they leave."""
    pieces, size = equations.pieces, equations.classes.size
    targets, shapes = equations.targets(observed), _shapes(equations)
    noise = Noise(
        sources=_ASSUMED,
        rates=np.full((size, targets.shape[1]), 40.0),
        factor=np.ones(size),
        gap_variance=np.full(GAP_CLASSES, QUIET_GAP**2),
    )
    inflation = np.ones(equations.rows)
    for _ in range(_ROUNDS):
        features = noise._features(equations, shapes)
        of_pieces = noise.sources[:-1] @ features
        variance = equations.by_row(of_pieces) + noise.of_counters(equations)
        fit = equations.weighted(variance * inflation, noise.gap_variance)
        rates = fit.solve(targets, noise.rates)
        residual = observed.mixed - equations.predicted(rates)
        free = freedom(equations, variance * inflation, fit.precision)
        square = np.minimum((residual**2).mean(1), _MOST_FOR_CLASS * variance)

        by_row = np.stack([*map(equations.by_row, features), equations.row_ns**2])
        sources = _fit_sources(
            by_row / variance, np.minimum(square / variance, _MOST_FOR_ALL), free
        )
        sources[_TIMING] += offset_variance
        share = of_pieces / variance[pieces.row]
        expected = sources @ by_row + _QUIETEST**2 * by_row[-1]
        seen = equations.by_class(share * (square / expected)[pieces.row])
        room = equations.by_class(share * free[pieces.row])
        factor = (noise.factor * seen + _ASSUMED_ROWS) / (room + _ASSUMED_ROWS)
        inflation = outlier_factor(residual, np.maximum(variance, expected))
        noise = replace(noise, sources=sources, rates=rates, factor=factor)
        variance = np.maximum(variance, expected) * inflation
        leak = noise.leak(equations) * equations.typical(observed).mean()
        noise = replace(
            noise, gap_variance=_gap_variance(equations, rates, residual, variance, leak)
        )
    return noise


def _shapes(equations: Equations) -> Floats:
    """How each source but the last grows with a piece's length."""
    pieces = equations.pieces
    square = pieces.square
    part = square * (1 - pieces.length / pieces.whole) ** 2
    return np.stack([square, square, part, pieces.continues != pieces.goes_on])


def _fit_sources(features: Floats, square: Floats, free: Floats) -> Floats:
    """Non-negative least squares of the squared residuals, in units of _ASSUMED."""
    scaled = features * _ASSUMED[:, None]
    gram = (scaled * free) @ scaled.T + np.eye(len(_ASSUMED))
    target = scaled @ square + 1
    sources = [1.0] * len(_ASSUMED)  # plain numbers, which are quicker for so few
    equations = list(zip(gram.tolist(), target.tolist(), strict=True))
    for _ in range(30):
        for each, (row, wanted) in enumerate(equations):
            missing = wanted - sum(map(mul, row, sources))
            sources[each] = max(sources[each] + missing / row[each], 0)
    # A few residuals can be small by luck.
    return _ASSUMED * (np.array(sources) + (_ASSUMED_ROWS / (free.sum() + _ASSUMED_ROWS)) ** 2)


def _gap_variance(
    equations: Equations, rates: Floats, residual: Floats, variance: Floats, leak: Floats
) -> Floats:
    """Frees the rate of the gaps in which the counters clearly move."""
    pieces = equations.pieces
    weighted = pieces.length / variance[pieces.row]
    precision = equations.by_class(pieces.square / variance[pieces.row])[-GAP_CLASSES:]
    pull = equations.by_class(weighted * residual.mean(1)[pieces.row])[-GAP_CLASSES:]
    rate = (rates[-GAP_CLASSES:].mean(1) + ratio(pull, precision)).clip(0)
    return QUIET_GAP**2 + (rate**2 - ratio(4**2, precision) - leak**2).clip(0)
