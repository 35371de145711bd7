"""The default chart: a bar for each kernel, and beside it when that kernel ran.

The devices' timelines stand above the kernels' lanes, on the same time axis.
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.quantities import counted, whole
from ..recording.model import Stream, row_count
from . import palette
from .downsample import running_share
from .figure import (
    AXIS_PX,
    BAR_HALF_HEIGHT,
    KEY_PX,
    RIGHT_PX,
    ROW_PX,
    Chart,
    TimeAxis,
    draw_bars,
    draw_whiskers,
    fill_steps,
    labels_width,
    own_settings,
    row_labels,
    show_x_axis,
)
from .summary import DEFAULT_ROWS, devices_in_use, words_of
from .tables import attributed, leading, measured, numbers, only_busy
from .timeline import draw_utilisation, has_utilisation, whole_span
from .wording import Words, shortened

_MOST_ROWS, _MOST_TIMELINES = 60, 8
_GAP_PX = 12
_BARS_PX, _MATRIX_PX, _SCALE_PX = 190, 40, 44
_LEAST_LANE_HEIGHT = 0.4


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
        bars_left = labels_width(labels)
        beside = _MATRIX_PX * has_matrix
        bars_width = _BARS_PX if has_time else RIGHT_PX - bars_left - beside
        time_left = _SCALE_PX + (bars_left + bars_width + beside if labels else 0)
        timeline_height = 96 if timelines == 1 else 56
        rows_top = KEY_PX + timelines * (timeline_height + _GAP_PX)
        return cls(
            bars_left, bars_width, time_left, timeline_height, rows_top, ROW_PX * len(labels)
        )


def overview(analysis: Analysis, top: int | None = None) -> Chart:
    """Has no axes if nothing was recorded."""
    kernels = leading(analysis.kernels, min(top or DEFAULT_ROWS, _MOST_ROWS))
    labels = row_labels(kernels)
    streams = _streams_in_use(analysis)
    has_lanes = bool(labels and row_count(analysis.recording.launches))
    has_matrix = measured(kernels, "matrix_pct")
    timelines = min(len(streams), _MOST_TIMELINES)
    layout = _Layout.of(labels, timelines, bool(has_lanes or streams), has_matrix)
    span = whole_span(analysis)
    time = TimeAxis(span[0], span)
    words = words_of(analysis)

    with own_settings():
        chart = Chart(layout.rows_top + layout.rows_height + AXIS_PX)
        key: dict[str, str] = {}
        if labels:
            key |= _add_bars(chart, layout, kernels, labels, words)
        if streams:
            key |= _add_timelines(chart, layout, analysis, streams, time, labelled=not has_lanes)
        if has_lanes:
            key |= _add_lanes(chart, layout, analysis, len(attributed(kernels)), time)
        if key:
            # Devices of different kinds have different words for one colour.
            names = {color: name for name, color in reversed(key.items())}
            chart.key(1, 10, [(names[color], color) for color in dict.fromkeys(key.values())])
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
    chart.label_rows(layout.bars_left, layout.rows_top, labels)
    if not (measured(kernels, "busy_pct") or measured(kernels, "eu_active_pct")):
        draw_bars(axes, 0, numbers(kernels, "time_pct"), palette.ACTIVE, "share")
        return {"share of kernel time": palette.ACTIVE}

    key = _draw_stacks(axes, kernels, words)
    if measured(kernels, "matrix_pct"):
        right = layout.bars_left + layout.bars_width + _MATRIX_PX
        for row, percent in enumerate(numbers(kernels, "matrix_pct")):
            if np.isfinite(percent):
                middle = layout.rows_top + ROW_PX * (row + 0.5)
                color = palette.MATRIX if percent >= 0.5 else palette.INK
                chart.write(right, middle, f"{whole(percent)}%", ha="right", color=color)
        chart.write(
            right, layout.rows_top - 6, words.matrix, size=7.5, ha="right", color=palette.MATRIX
        )
    return key


def _draw_stacks(axes: Axes, kernels: DataFrame, words: Words) -> dict[str, str]:
    active, stall = numbers(kernels, "eu_active_pct"), numbers(kernels, "eu_stall_pct")
    busy = np.where(only_busy(kernels), numbers(kernels, "busy_pct"), np.nan)
    known = np.isfinite(active) | np.isfinite(busy)
    parts: dict[str, tuple[np.ndarray | float, np.ndarray | float, str]] = {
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
    for row in np.flatnonzero(~known).tolist():
        axes.text(2, row, "not measured", va="center_baseline", size=7.5, style="italic")
    draw_whiskers(axes, active, numbers(kernels, "eu_active_err"), -0.1)
    draw_whiskers(axes, active + stall, numbers(kernels, "eu_stall_err"), 0.1)
    return key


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
    shown, width = streams[:_MOST_TIMELINES], RIGHT_PX - layout.time_left
    for number, stream in enumerate(shown):
        device = analysis.recording.devices[stream.device]
        top = KEY_PX + number * (layout.timeline_height + _GAP_PX)
        axes = chart.panel(layout.time_left, top, width, layout.timeline_height, device.id)
        time.apply(axes, labelled=labelled and stream is shown[-1])
        drawn = draw_utilisation(axes, stream, time, int(width), Words.of([device]))
        key |= drawn.key
        name = f"Device {shortened(device.id, 8)}" if len(analysis.recording.devices) > 1 else ""
        middle = top + layout.timeline_height / 2
        if layout.rows_height:
            _add_mean(chart, layout, middle, f"{name or 'Device'} over the whole run", drawn.means)
        elif name:
            style = {"rotation": 90, "rotation_mode": "anchor", "ha": "center", "size": 7.5}
            chart.write(RIGHT_PX + 12, middle, name, **style)
    if left_out := len(streams) - len(shown):
        chart.write(RIGHT_PX, 10, f"{counted(left_out, 'more device')} not shown", ha="right")
    return key


def _add_mean(
    chart: Chart, layout: _Layout, middle: float, title: str, means: dict[str, float]
) -> None:
    """A bar like the kernels', of each colour's mean over the timeline."""
    if means:
        chart.write(layout.bars_left, middle - 10, title, size=7.5)
        left = layout.bars_left
        for color, percent in means.items():
            width = layout.bars_width * percent / 100
            chart.box(left, middle + 6, width, 2 * BAR_HALF_HEIGHT * ROW_PX, color)
            left += width


def _add_lanes(
    chart: Chart, layout: _Layout, analysis: Analysis, count: int, time: TimeAxis
) -> dict[str, str]:
    width = RIGHT_PX - layout.time_left
    axes = chart.panel(layout.time_left, layout.rows_top, width, layout.rows_height, "launches")
    axes.set_ylim(layout.rows_height / ROW_PX - 0.5, -0.5)
    time.apply(axes, labelled=True)
    launches, bins = analysis.recording.launches, int(width)
    # Launches that are left out go to a first lane, and kernels not shown to a last one.
    lanes = np.minimum(analysis.kernel_rows, count) + 1
    shares = running_share(
        lanes, launches["start_ns"], launches["end_ns"], time.span, (count + 2, bins)
    )[1:-1]
    heights = np.where(shares > 0, shares.clip(_LEAST_LANE_HEIGHT, 1), 0) * 2 * BAR_HALF_HEIGHT
    floors, edges = np.arange(count) + BAR_HALF_HEIGHT, time.bin_edges(bins)
    axes.hlines(floors, edges[0], edges[-1], palette.FAINT, linewidth=0.75)
    for row, floor in enumerate(floors):
        fill_steps(axes, edges, floor, floor - heights[row], palette.TIME, label=f"lane {row}")
    return {"running": palette.TIME}
