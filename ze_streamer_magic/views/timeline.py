"""A device's counters over time."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from ..analysis import Analysis
from ..recording.model import Stream, row_count
from . import palette
from .downsample import Span, WindowBins
from .figure import TimeAxis, fill_steps, show_y_axis, trace_steps
from .wording import Words


def whole_span(analysis: Analysis) -> Span:
    """The run, or where a recording does not state it, all that was recorded."""
    recording = analysis.recording
    if recording.end_ns > recording.start_ns:
        return recording.start_ns, recording.end_ns
    tables = [recording.launches, *(stream.windows for stream in recording.streams)]
    tables = [table for table in tables if row_count(table)]
    start = min((int(table["start_ns"].min()) for table in tables), default=0)
    return start, max([start + 1, *(int(table["end_ns"].max()) for table in tables)])


def has_utilisation(stream: Stream) -> bool:
    columns = stream.windows.keys() & {"eu_active_pct", "busy_pct"}
    return bool(columns and row_count(stream.windows))


class Drawn(NamedTuple):
    key: dict[str, str]  # a colour for each name
    means: dict[str, float]  # each colour's share of the sampled time, bottom first


def draw_utilisation(axes: Axes, stream: Stream, time: TimeAxis, bins: int, words: Words) -> Drawn:
    """Stacks the mean of each bin, before a shadow of its busiest window."""
    axes.set_ylim(0, 100)
    axes.yaxis.set_visible(True)
    axes.set_yticks([0, 100], ["0", "100%"])
    windows = stream.windows
    if not (groups := WindowBins(windows, time.span, bins)):
        return Drawn({}, {})
    layers = {"busy_pct": (words.measure("busy_pct"), palette.BUSY)}
    if "eu_active_pct" in windows:
        layers = {"eu_active_pct": (words.measure("eu_active_pct"), palette.ACTIVE)}
        if "eu_stall_pct" in windows:
            layers["eu_stall_pct"] = ("stall", palette.STALL)

    key, columns, levels = {}, [], {}
    floor: np.ndarray | float = 0.0
    for column, (name, color) in layers.items():
        columns.append(windows[column])
        stacked = groups.steps(*columns)
        edges = time.position(stacked.edges_ns)
        fill_steps(axes, edges, floor, stacked.mean, color, label=name)
        floor, key[name], levels[color] = stacked.mean, color, min(stacked.overall, 100)
    fill_steps(axes, edges, floor, 100, palette.FAINT, label="idle")
    key["idle"] = palette.FAINT
    if groups.merges_windows:
        fill_steps(axes, edges, floor, stacked.high, palette.PEAK, label="peak")
        key["peak"] = palette.RULE
    if "matrix_pct" in windows and ((matrix := groups.steps(windows["matrix_pct"]).mean) > 0).any():
        trace_steps(axes, edges, matrix, palette.MATRIX, label=words.matrix)
        key[words.matrix] = palette.MATRIX
    levels[palette.FAINT] = 100
    means = np.diff([0, *levels.values()])
    return Drawn(key, dict(zip(levels, means, strict=True)) if np.isfinite(means).all() else {})


def draw_metric(
    axes: Axes, stream: Stream, column: str, title: str, time: TimeAxis, bins: int
) -> dict[str, str]:
    """The mean of each bin, in a band from its lowest window to its highest. Returns the key."""
    key = {title: palette.ACTIVE}
    if not (groups := WindowBins(stream.windows, time.span, bins)):
        return key
    steps = groups.steps(stream.windows[column])
    edges = time.position(steps.edges_ns)
    known = np.isfinite(steps.low + steps.high)
    axes.set_ylim(steps.low[known].min(initial=0), 1.08 * steps.high[known].max(initial=0) or 1)
    show_y_axis(axes, EngFormatter(sep="") if axes.get_ylim()[1] >= 1e5 else "{x:,.12g}")
    if groups.merges_windows:
        fill_steps(axes, edges, steps.low, steps.high, palette.PEAK, label="range")
        key["lowest to highest"] = palette.RULE
    trace_steps(axes, edges, steps.mean, palette.ACTIVE, label="mean")
    return key
