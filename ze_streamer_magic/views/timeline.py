"""A device's counters over time."""

import numpy as np
from matplotlib.axes import Axes

from ..analysis import Analysis
from ..recording.model import Stream, row_count
from . import palette
from .downsample import Span, WindowBins
from .figure import TimeAxis, fill_steps, trace_steps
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


def draw_utilisation(
    axes: Axes, stream: Stream, time: TimeAxis, bins: int, words: Words
) -> dict[str, str]:
    """Stacks the mean of each bin, before a shadow of its busiest window. Returns the key."""
    axes.set_ylim(0, 100)
    axes.yaxis.set_visible(True)
    axes.set_yticks([0, 100], ["0", "100%"])
    windows = stream.windows
    if not (groups := WindowBins(windows, time.span, bins)):
        return {}
    layers = {"busy_pct": (words.measure("busy_pct"), palette.BUSY)}
    if "eu_active_pct" in windows:
        layers = {"eu_active_pct": (words.measure("eu_active_pct"), palette.ACTIVE)}
        if "eu_stall_pct" in windows:
            layers["eu_stall_pct"] = ("stall", palette.STALL)

    key, columns = {}, []
    floor: np.ndarray | float = 0.0
    for column, (name, color) in layers.items():
        columns.append(windows[column])
        stacked = groups.steps(*columns)
        edges = time.position(stacked.edges_ns)
        fill_steps(axes, edges, floor, stacked.mean, color, label=name)
        floor, key[name] = stacked.mean, color
    fill_steps(axes, edges, floor, 100, palette.FAINT, label="idle")
    key["idle"] = palette.FAINT
    if groups.merges_windows:
        fill_steps(axes, edges, floor, stacked.high, palette.PEAK, label="peak")
        key["peak"] = palette.RULE
    if "matrix_pct" in windows and ((matrix := groups.steps(windows["matrix_pct"]).mean) > 0).any():
        trace_steps(axes, edges, matrix, palette.MATRIX, label=words.matrix)
        key[words.matrix] = palette.MATRIX
    return key
