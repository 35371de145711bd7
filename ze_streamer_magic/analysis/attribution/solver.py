"""Weighted least squares: directly for hundreds of unknowns, by iteration for thousands."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .result import Floats, Ints, ratio, totals

Matrix = Any  # a numpy array, or a scipy sparse array

CHAIN = 32
_DENSE_OPERATIONS = 3e8  # up to here, a dense product is quicker than importing scipy
_DIRECT_UNKNOWNS = 900
_PROBES = 32
_MAX_ITERATIONS = 200
_TOLERANCE = 0.003  # of the remaining error, in standard deviations


def matrix(row: Ints, column: Ints, values: Floats, shape: tuple[int, int]) -> Matrix:
    """Values at the same place add up."""
    rows, columns = shape
    if rows * columns * (columns + 50) <= _DENSE_OPERATIONS:
        return totals(row * columns + column, values, rows * columns).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((values, (row.astype(np.int32), column.astype(np.int32))), shape)


@dataclass(frozen=True)
class Covariance:
    """Of the rows' errors. Only a dense design has links, which would fill a sparse one."""

    variance: Floats
    links: Floats | None = None  # each row's with the one before; 0 at every CHAIN-th row

    def whiten(self, values: Matrix) -> Matrix:
        """Combines and scales the rows, so that their errors are independent and of variance 1."""
        scale, steps = self._elimination
        if not isinstance(values, np.ndarray):
            scaled = values.copy()
            scaled.data *= np.repeat(scale, np.diff(values.indptr))
            return scaled
        whitened = values * scale[:, None]
        for row, before, factor in steps:
            whitened[row] -= factor * whitened[before]
        return whitened

    @cached_property
    def _elimination(self) -> tuple[Floats, list[tuple[slice, slice, Floats]]]:
        """Cholesky's method for a tridiagonal matrix, on all chains at once."""
        if self.links is None:
            return self.variance**-0.5, []
        pivot, steps = self.variance.copy(), []
        for at in range(1, CHAIN):
            row, before = slice(at, None, CHAIN), slice(at - 1, len(pivot) - 1, CHAIN)
            below = self.links[row] * pivot[before] ** -0.5
            pivot[row] -= below**2
            steps.append((row, before, (below * pivot[row] ** -0.5)[:, None]))
        return pivot**-0.5, steps


class LeastSquares:
    """The unknowns that best explain the observations."""

    def __init__(self, design: Matrix, covariance: Covariance) -> None:
        self.whiten = covariance.whiten
        self.whitened = self.whiten(design)
        normal = self.whitened.T @ self.whitened
        self._is_direct = design.shape[1] <= _DIRECT_UNKNOWNS
        self._normal = _dense(normal) if self._is_direct else normal.tocsr()
        self.precision: Floats = normal.diagonal()  # of each unknown, were the others known

    def solve(self, observed: Floats, guess: Floats | None = None) -> Floats:
        """One column of unknowns for each column of observations."""
        target = self.whitened.T @ self.whiten(observed)
        if self._is_direct:
            scale = self.precision[:, None] ** -0.5
            return scale * np.linalg.solve(self._balanced, scale * target)
        return self._iterate(target, np.zeros_like(target) if guess is None else guess)

    def variances(self, combinations: Matrix, spread: float) -> Floats:
        """The variance of each row's combination of the unknowns, which range over `spread`."""
        if self._is_direct:
            scaled = _dense(combinations).T * self.precision[:, None] ** -0.5
            return (scaled * np.linalg.solve(self._balanced, scaled)).sum(0).clip(0)
        # Solving for pure noise from a wrong start shows the error, unfinished iteration included.
        random = np.random.default_rng(0)
        noise = random.integers(0, 2, (_PROBES, self.whitened.shape[0]), np.int8)
        target = np.column_stack([self.whitened.T @ (2.0 * each - 1) for each in noise])
        errors = self._iterate(target, spread * random.standard_normal(target.shape))
        # So few probes can fall short by chance.
        return ((combinations @ errors) ** 2).mean(1) * (1 + (2 / _PROBES) ** 0.5)

    @cached_property
    def _balanced(self) -> Floats:
        scale = self.precision**-0.5
        # The ridge is above rounding error, so unknowns that always coincide cannot break a solve.
        return self._normal * scale * scale[:, None] + 1e-13 * np.eye(len(scale))

    def _iterate(self, target: Floats, guess: Floats) -> Floats:
        """Conjugate gradients, on all columns at once."""
        unknowns, residual = guess.copy(), target - self._normal @ guess
        direction = residual / self.precision[:, None]
        size = column_products(residual, direction)
        for _ in range(_MAX_ITERATIONS):
            if size.max() < _TOLERANCE**2 * len(unknowns):
                break
            effect = self._normal @ direction
            step = ratio(size, column_products(direction, effect))
            unknowns += step * direction
            residual -= step * effect
            descent = residual / self.precision[:, None]
            size, before = column_products(residual, descent), size
            direction = descent + ratio(size, before) * direction
        return unknowns


def column_products(left: Matrix, right: Matrix) -> Floats:
    is_dense = isinstance(left, np.ndarray)
    return np.einsum("ij,ij->j", left, right) if is_dense else (left * right).sum(0)


def _dense(values: Matrix) -> Floats:
    return values if isinstance(values, np.ndarray) else values.toarray()
