"""Whose kernel is it: GPU work by the region and by the line that launched it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, Index

from ..errors import GpuMetricsError
from ..recording.model import UNKNOWN, Table, row_count, take
from . import Analysis
from .measures import SHOWN_MEASURES

Rows = NDArray[np.intp]
# A mean over less of a row's time than this would describe some of its kernels only.
_LEAST_MEASURED = 0.5


def region_table(analysis: Analysis) -> DataFrame:
    """A region includes those inside it, which follow it in the order of their first entry."""
    recording = analysis.recording
    none = {name: np.empty(0, np.int64) for name in ("name", "thread", "start_ns", "end_ns")}
    spans = recording.regions or none
    spans = take(spans, np.argsort(spans["start_ns"], kind="stable"))
    names, first_span, name_of_span = np.unique(
        spans["name"], return_index=True, return_inverse=True
    )
    found = [recording.names[name] for name in names.tolist()]
    paths = _in_tree_order([found[at] for at in np.argsort(first_span)])
    row_of = {path: row for row, path in enumerate(paths)}
    row = np.array([row_of[path] for path in found], np.intp)[name_of_span]
    depth = np.array([path.count("/") for path in paths], np.intp)

    by_depth = np.argsort(depth[row], kind="stable")
    innermost = _innermost(recording.launches, take(spans | {"row": row}, by_depth))
    sums = _sums(analysis, innermost, len(paths))
    own_ns = sums["time_ns"].copy()
    _add_to_parents(sums, row_of, depth)
    totals = _totals(analysis, sums)
    columns = {
        "entries": np.bincount(row[spans.get("resumed", 0 * row) == 0], minlength=len(paths)),
        **{name: totals.pop(name) for name in ("calls", "time_ns", "time_pct")},
        "self_ns": _counts(analysis, own_ns),
        "host_ns": np.bincount(row, spans["end_ns"] - spans["start_ns"], len(paths)).astype(int),
    }
    return DataFrame(columns | totals, Index(paths, name="region", dtype=str))


def line_table(analysis: Analysis) -> DataFrame:
    recording = analysis.recording
    if not recording.source:
        raise GpuMetricsError(
            "This profile has no lines. Use %%gpumetrics --lines, or profile(lines=True)."
        )
    source = re.split(r"\r\n?|\n", recording.source.rstrip())
    first = next((at for at, text in enumerate(source) if text.strip()), 0)
    source = source[first:]
    row = np.full(row_count(recording.launches), UNKNOWN, np.intp)
    if recording.lines and "call_ns" in recording.launches:
        changes = np.searchsorted(
            recording.lines["start_ns"], recording.launches["call_ns"], "right"
        )
        row = np.r_[UNKNOWN, recording.lines["line"]][changes] - first - 1
        row[row >= len(source)] = UNKNOWN
    columns = {"source": source} | _totals(analysis, _sums(analysis, row, len(source)))
    return DataFrame(columns, Index(np.arange(len(source)) + first + 1, name="line"))


def _ancestors(path: str) -> list[str]:
    """Outermost first."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]


def _in_tree_order(paths: list[str]) -> list[str]:
    place = {path: at for at, path in enumerate(paths)}
    return sorted(
        place, key=lambda path: [place[each] for each in (*_ancestors(path), path) if each in place]
    )


def _innermost(launches: Table, spans: Table) -> Rows:
    """Each launch's region. `spans` come outermost first.

    A thread with no region open, such as autograd's, works for the thread that is profiled.
    """
    row = np.full(row_count(launches), UNKNOWN, np.intp)
    if "call_ns" not in launches:
        return row
    order = np.argsort(launches["call_ns"], kind="stable")
    threads = launches.get("thread", row.copy())
    is_main = spans["thread"] == spans.get("main_thread", spans["thread"])
    ranks = spans.get("rank", np.zeros(len(is_main), int))
    for rank in np.unique(ranks):
        of_rank = order[launches["rank"][order] == rank] if "rank" in launches else order
        _paint(row, launches, of_rank, take(spans, (ranks == rank) & is_main))
        for thread in np.unique(spans["thread"][(ranks == rank) & ~is_main]):
            own = take(spans, (ranks == rank) & (spans["thread"] == thread))
            _paint(row, launches, of_rank[threads[of_rank] == thread], own)
    return row


def _paint(row: Rows, launches: Table, in_order: Rows, spans: Table) -> None:
    """Gives each of the launches `in_order` the last of `spans` that holds its call."""
    calls = launches["call_ns"][in_order]
    low, high = (np.searchsorted(calls, spans[edge]) for edge in ("start_ns", "end_ns"))
    painted = row[in_order]
    filled = (column[high > low].tolist() for column in (low, high, spans["row"]))
    for start, end, value in zip(*filled, strict=True):
        painted[start:end] = value
    row[in_order] = painted


def _sums(analysis: Analysis, row: Rows, size: int) -> dict[Any, NDArray[Any]]:
    """What adds up, by row. A launch too short for values of its own takes its kernel's."""
    chosen = (row >= 0) & (analysis.kernel_rows >= 0)
    row, kernel = row[chosen], analysis.kernel_rows[chosen]
    duration = analysis.launches["duration_ns"].to_numpy()[chosen]
    weights: dict[Any, Any] = {"calls": None, "time_ns": duration}
    for name in SHOWN_MEASURES:
        values = analysis.launches[name].to_numpy(float)[chosen]
        values = np.where(np.isnan(values), analysis.kernels[name].to_numpy(float)[kernel], values)
        weights[name, "total"] = np.nan_to_num(values) * duration
        weights[name, "measured_ns"] = np.where(np.isnan(values), 0, duration)
    return {name: np.bincount(row, each, size) for name, each in weights.items()}


def _add_to_parents(sums: dict[Any, NDArray[Any]], row_of: dict[str, int], depth: Rows) -> None:
    above = ([row_of[each] for each in _ancestors(path) if each in row_of] for path in row_of)
    parent = np.array([rows[-1] if rows else UNKNOWN for rows in above], np.intp)
    for level in np.unique(depth)[::-1]:
        children = (depth == level) & (parent >= 0)
        for column in sums.values():
            np.add.at(column, parent[children], column[children])


def _totals(analysis: Analysis, sums: dict[Any, NDArray[Any]]) -> Table:
    time_ns = sums["time_ns"]
    all_ns = analysis.launches["duration_ns"].to_numpy()[analysis.kernel_rows >= 0].sum()
    table = {
        "calls": _counts(analysis, sums["calls"]),
        "time_ns": _counts(analysis, time_ns),
        "time_pct": 100 * _counts(analysis, time_ns) / (all_ns or np.nan),
    }
    for name in SHOWN_MEASURES:
        measured_ns = sums[name, "measured_ns"]
        enough = measured_ns > _LEAST_MEASURED * time_ns
        table[name] = sums[name, "total"] / np.where(enough, measured_ns, np.nan)
    return table


def _counts(analysis: Analysis, column: NDArray[Any]) -> NDArray[Any]:
    """NaN if no call was traced, which does not show that none was made."""
    known = "call_ns" in analysis.recording.launches
    return column.astype(np.int64) if known else np.full(len(column), np.nan)
