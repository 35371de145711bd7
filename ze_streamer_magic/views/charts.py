"""The default chart: a bar for each kernel, and beside it when that kernel ran.

The devices' timelines stand above the kernels' lanes, on the same time axis.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.quantities import counted, whole
from ..recording.model import Stream, row_count
from . import palette
from .downsample import running_share
from .figure import (
    CODE_CHARACTER_PX,
    CODE_FONT,
    ROW_PX,
    Chart,
    TimeAxis,
    fill_steps,
    own_settings,
    show_x_axis,
)
from .palette import CHART_WIDTH_PX
from .summary import DEFAULT_ROWS, devices_in_use, words_of
from .tables import measured, numbers, only_busy
from .timeline import draw_utilisation, has_utilisation, whole_span
from .wording import Words, capitalized, shortened

_MOST_ROWS, _MOST_TIMELINES = 60, 8
_LONGEST_LABEL = 36
_KEY_PX, _AXIS_PX, _GAP_PX, _RIGHT_PX = 30, 24, 12, CHART_WIDTH_PX - 26
_BARS_PX, _MATRIX_PX, _SCALE_PX = 190, 40, 44
_BAR_HALF_HEIGHT = 0.3
_LEAST_LANE_HEIGHT = 0.25


@dataclass(frozen=True)
class _Layout:
    bars_left: float
    bars_width: float
    time_left: float
    timeline_height: float
    rows_top: float
    rows_height: float

    @classmethod
    def of(cls, labels: list[str], timelines: int, has_time: bool, has_matrix: bool) -> "_Layout":
        bars_left = CODE_CHARACTER_PX * max(map(len, labels), default=0) + _GAP_PX
        beside = _MATRIX_PX * has_matrix
        bars_width = _BARS_PX if has_time else _RIGHT_PX - bars_left - beside
        time_left = _SCALE_PX + (bars_left + bars_width + beside if labels else 0)
        timeline_height = 96 if timelines == 1 else 56
        rows_top = _KEY_PX + timelines * (timeline_height + _GAP_PX)
        return cls(
            bars_left, bars_width, time_left, timeline_height, rows_top, ROW_PX * len(labels)
        )


def overview(analysis: Analysis, top: int | None = None) -> Chart:
    """Has no axes if nothing was recorded."""
    kernels = analysis.kernels.iloc[: min(top or DEFAULT_ROWS, _MOST_ROWS)]
    labels = [shortened(str(label), _LONGEST_LABEL) for label in kernels.index]
    streams = _streams_in_use(analysis)
    has_lanes = bool(labels and row_count(analysis.recording.launches))
    has_matrix = measured(kernels, "matrix_pct")
    timelines = min(len(streams), _MOST_TIMELINES)
    layout = _Layout.of(labels, timelines, bool(has_lanes or streams), has_matrix)
    span = whole_span(analysis)
    time = TimeAxis(span[0], span)
    words = words_of(analysis)

    with own_settings():
        chart = Chart(layout.rows_top + layout.rows_height + _AXIS_PX)
        key: dict[str, str] = {}
        if labels:
            key |= _add_bars(chart, layout, kernels, labels, words)
        if streams:
            key |= _add_timelines(chart, layout, analysis, streams, time, labelled=not has_lanes)
        if has_lanes:
            key |= _add_lanes(chart, layout, analysis, len(labels), time)
        if key:
            chart.key(1, 10, list(key.items()))
        else:
            chart.write(1, 10, "No kernels or counters were recorded.")
    return chart


def _streams_in_use(analysis: Analysis) -> list[Stream]:
    recording, devices = analysis.recording, devices_in_use(analysis)
    return [
        stream
        for stream in recording.streams
        if recording.devices[stream.device] in devices and has_utilisation(stream)
    ]


def _add_bars(
    chart: Chart, layout: _Layout, kernels: DataFrame, labels: list[str], words: Words
) -> dict[str, str]:
    axes = chart.panel(
        layout.bars_left, layout.rows_top, layout.bars_width, layout.rows_height, "kernels"
    )
    axes.set(xlim=(0, 100), ylim=(len(labels) - 0.5, -0.5))
    show_x_axis(axes, "{x:g}%", 2)
    middles = layout.rows_top + ROW_PX * (np.arange(len(labels)) + 0.5)
    for middle, label in zip(middles, labels, strict=True):
        chart.write(layout.bars_left - _GAP_PX + 2, middle, label, ha="right", family=CODE_FONT)
    if not (measured(kernels, "busy_pct") or measured(kernels, "eu_active_pct")):
        draw_bars(axes, 0, numbers(kernels, "time_pct"), palette.ACTIVE, "share")
        return {"share of kernel time": palette.ACTIVE}

    key = _draw_stacks(axes, kernels, words)
    if measured(kernels, "matrix_pct"):
        right = layout.bars_left + layout.bars_width + _MATRIX_PX
        style = {"ha": "right", "color": palette.MATRIX}
        for middle, percent in zip(middles, numbers(kernels, "matrix_pct"), strict=True):
            if percent >= 0.5:
                chart.write(right, middle, f"{whole(percent)}%", **style)
        chart.write(right, layout.rows_top - 6, words.matrix, size=7.5, **style)
    return key


def _draw_stacks(axes: Axes, kernels: DataFrame, words: Words) -> dict[str, str]:
    active, stall = numbers(kernels, "eu_active_pct"), numbers(kernels, "eu_stall_pct")
    busy = np.where(only_busy(kernels), numbers(kernels, "busy_pct"), np.nan)
    known = np.isfinite(active) | np.isfinite(busy)
    parts = {
        words.measure("eu_active_pct"): (0, active, palette.ACTIVE),
        "stall": (active, active + stall, palette.STALL),
        words.measure("busy_pct"): (0, busy, palette.BUSY),
        "idle": (np.fmax(active + stall, busy), 100, palette.FAINT),
    }
    key = {
        name: color
        for name, (left, right, color) in parts.items()
        if draw_bars(axes, left, right, color, name)
    }
    for row in np.flatnonzero(~known):
        axes.text(2, row, "not measured", va="center_baseline", size=7.5, style="italic")
    draw_whiskers(axes, active, numbers(kernels, "eu_active_err"), -0.1)
    draw_whiskers(axes, active + stall, numbers(kernels, "eu_stall_err"), 0.1)
    return key


def draw_bars(
    axes: Axes,
    left: np.ndarray | float,
    right: np.ndarray | float,
    color: str,
    name: str,
    rows: tuple[float, float] = (-_BAR_HALF_HEIGHT, _BAR_HALF_HEIGHT),
) -> bool:
    """A bar in each row where both ends are known. Says whether there was any."""
    ends = np.column_stack(np.broadcast_arrays(left, right))
    boxes = [
        [(a, row + rows[0]), (b, row + rows[0]), (b, row + rows[1]), (a, row + rows[1])]
        for row, (a, b) in enumerate(ends)
        if np.isfinite(a + b)
    ]
    if boxes:
        axes.add_collection(PolyCollection(boxes, facecolors=color, label=name), autolim=False)
    return bool(boxes)


def draw_whiskers(axes: Axes, middles: np.ndarray, errors: np.ndarray, shift: float) -> None:
    rows = np.flatnonzero(np.isfinite(middles + errors))
    if len(rows):
        low, high = (middles - errors)[rows], (middles + errors)[rows]
        axes.hlines(rows + shift, low, high, palette.WHISKER, linewidth=1.1, label="error")


def _add_timelines(
    chart: Chart,
    layout: _Layout,
    analysis: Analysis,
    streams: list[Stream],
    time: TimeAxis,
    *,
    labelled: bool,
) -> dict[str, str]:
    key: dict[str, str] = {}
    shown, width = streams[:_MOST_TIMELINES], _RIGHT_PX - layout.time_left
    for number, stream in enumerate(shown):
        device = analysis.recording.devices[stream.device]
        top = _KEY_PX + number * (layout.timeline_height + _GAP_PX)
        axes = chart.panel(layout.time_left, top, width, layout.timeline_height, device.id)
        time.apply(axes, labelled=labelled and stream is shown[-1])
        key |= draw_utilisation(axes, stream, time, int(width), Words.of([device]))
        if len(analysis.recording.devices) > 1:
            name = shortened(capitalized(f"device {device.id}"), _LONGEST_LABEL)
            chart.write(layout.time_left + width + 12, top + layout.timeline_height / 2, name,
                        rotation=90, rotation_mode="anchor", ha="center", size=7.5)  # fmt: skip
    if left_out := len(streams) - len(shown):
        chart.write(_RIGHT_PX, 10, f"{counted(left_out, 'more device')} not shown", ha="right")
    return key


def _add_lanes(
    chart: Chart, layout: _Layout, analysis: Analysis, count: int, time: TimeAxis
) -> dict[str, str]:
    width = _RIGHT_PX - layout.time_left
    axes = chart.panel(layout.time_left, layout.rows_top, width, layout.rows_height, "launches")
    axes.set_ylim(count - 0.5, -0.5)
    time.apply(axes, labelled=True)
    launches, bins = analysis.recording.launches, int(width)
    # Launches that are left out go to a first lane, and kernels not shown to a last one.
    lanes = np.minimum(analysis.kernel_rows, count) + 1
    shares = running_share(
        lanes, launches["start_ns"], launches["end_ns"], time.span, (count + 2, bins)
    )[1:-1]
    heights = np.where(shares > 0, shares.clip(_LEAST_LANE_HEIGHT, 1), 0) * 2 * _BAR_HALF_HEIGHT
    floors, edges = np.arange(count) + _BAR_HALF_HEIGHT, time.bin_edges(bins)
    axes.hlines(floors, edges[0], edges[-1], palette.FAINT, linewidth=0.75)
    for row, floor in enumerate(floors):
        fill_steps(axes, edges, floor, floor - heights[row], palette.TIME, label=f"lane {row}")
    return {"running": palette.TIME}
