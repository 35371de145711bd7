"""Bounds a long run's windows by merging neighbours, without knowing the launches.

Two kinds of boundary are worth keeping. Bursts at full resolution, spread evenly over the run,
separate short kernels that repeat. Changes between long, steady stretches delimit the kernels
that are launched once. Each kind gets half of the rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .model import MEASURES, Metric, Table, row_count

_BURST_BITS = 20  # a burst lasts 2**20 ns: 20 windows at Intel's default period
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread evenly, however many are kept
_SAME_POINTS = 0.05
_CLOCK_STEP_NS = 1000  # a shorter gap is a correction of the clock, not a loss
_BURST_COST, _GAP_COST = 1e25, 1e30  # above any change's


def compact(windows: Table, metrics: Sequence[Metric], rows: int) -> Table:
    """At most `rows` windows over the same time. Means and sums over them stay exact."""
    if row_count(windows) <= rows:
        return windows
    return _merged(windows, metrics, _first_rows(windows, max(rows, 1)))


def _first_rows(windows: Table, rows: int) -> NDArray[np.intp]:
    """The row at which each merged window begins."""
    length = (windows["end_ns"] - windows["start_ns"]).clip(1).astype(np.float32)
    levels = _levels(windows)
    # Entry i is about the boundary between rows i and i + 1.
    is_gap = _gaps(windows)
    differs = np.zeros_like(is_gap)
    for level in levels:
        differs |= np.abs(np.diff(level)) > _SAME_POINTS
    floor = np.zeros(len(is_gap), np.float32)
    floor[_bursts(windows["start_ns"][1:], differs, rows // 2)] = _BURST_COST
    floor[is_gap] = _GAP_COST

    first = np.arange(len(length))
    while len(first) > rows:
        kept = _kept_boundaries(length, levels, floor, len(first) - rows)
        starts = np.flatnonzero(np.r_[True, kept])
        run = np.cumsum(np.r_[False, kept])
        merged_length = np.bincount(run, length)
        levels = [
            (np.bincount(run, each * length) / merged_length).astype(np.float32) for each in levels
        ]
        length, first, floor = merged_length.astype(np.float32), first[starts], floor[kept]
    return first


def _levels(windows: Table) -> list[NDArray[np.float32]]:
    """The measures that show where kernels change, each on a scale of 0 to 100."""
    levels = []
    for name in MEASURES:
        if name in windows and name != "clock_mhz":
            level = np.nan_to_num(windows[name].astype(np.float32), posinf=0, neginf=0)
            levels.append(level if name.endswith("_pct") else level * (100 / max(level.max(), 1)))
    return levels


def _gaps(windows: Table) -> NDArray[np.bool_]:
    """Boundaries with unsampled time at them, or with a value missing on one side only."""
    is_gap = windows["start_ns"][1:] - windows["end_ns"][:-1] > _CLOCK_STEP_NS
    for name in windows.keys() & set(MEASURES):
        is_gap |= np.diff(np.isnan(windows[name]))
    return is_gap


def _bursts(time: NDArray[np.int64], differs: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
    """About `count` boundaries. The clock alone ranks them, so each pass prefers the same ones."""
    candidates = np.flatnonzero(differs)
    if len(candidates) <= count:
        return candidates
    rank = (time[candidates] >> _BURST_BITS).astype(np.uint64) * _GOLDEN_RATIO
    return candidates[rank < np.partition(rank, count)[count]]


def _kept_boundaries(
    length: NDArray[np.float32],
    levels: list[NDArray[np.float32]],
    floor: NDArray[np.float32],
    excess: int,
) -> NDArray[np.bool_]:
    """One round of Ward's method: drops up to `excess` boundaries whose loss blurs least."""
    change = np.full(len(floor), _SAME_POINTS**2, np.float32)
    for level in levels:
        change += np.diff(level) ** 2
    cost = np.maximum(change * (length[1:] * length[:-1] / (length[1:] + length[:-1])), floor)
    # Dropping a boundary changes its neighbours' costs, so they wait for the next round.
    limit = np.partition(cost, excess - 1)[excess - 1]
    is_cheap = cost <= limit
    is_cheap[1::2] &= (cost[1::2] < cost[:-1:2]) & (
        cost[1::2] < np.r_[cost[2::2], np.inf][: len(cost) // 2]
    )
    is_cheap[:-1:2] &= ~is_cheap[1::2]
    is_cheap[2::2] &= ~is_cheap[1:-1:2]
    dropped = np.flatnonzero(is_cheap)
    if len(dropped) > excess:  # ties
        dropped = dropped[np.argpartition(cost[dropped], excess)[:excess]]
    kept = np.ones(len(cost), bool)
    kept[dropped] = False
    return kept


def _merged(windows: Table, metrics: Sequence[Metric], first: NDArray[np.intp]) -> Table:
    size = np.diff(first, append=row_count(windows))
    run = np.repeat(np.arange(len(first)), size)
    length = (windows["end_ns"] - windows["start_ns"]).clip(1).astype(float)
    merged_length = np.bincount(run, length)
    combine = {each.name: each.combine for each in metrics} | dict.fromkeys(MEASURES, "mean")

    def merge(name: str, column: NDArray[Any]) -> NDArray[Any]:
        if combine.get(name) == "mean":
            return (np.bincount(run, column * length) / merged_length).astype(column.dtype)
        if combine.get(name) == "sum":
            wide = float if column.dtype.kind == "f" else column.dtype
            return np.add.reduceat(column, first, dtype=wide).astype(column.dtype)
        if name == "end_ns":
            return column[first + size - 1]
        if column.dtype.kind == "f":
            return np.where(size == 1, column[first], np.nan).astype(column.dtype)
        return column[first]

    return {name: merge(name, column) for name, column in windows.items()}
