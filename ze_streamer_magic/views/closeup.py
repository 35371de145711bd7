"""The explorer's view of a span of time: one metric, and one kernel's launches in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ..analysis import Analysis
from ..analysis.quantities import counted, duration, time_unit, whole
from ..recording.model import MEASURES, Stream
from . import palette
from .document import Block, Cell, Column, Grid, Headline
from .downsample import Span, launch_steps
from .figure import (
    AXIS_PX,
    KEY_PX,
    RIGHT_PX,
    Chart,
    TimeAxis,
    fill_steps,
    own_settings,
    show_y_axis,
    trace_steps,
)
from .timeline import draw_metric, draw_utilisation, has_utilisation
from .wording import Words, shortened

UTILISATION = ""  # stands for the stack of active and stall among the names of metrics
_LEFT_PX, _PANEL_PX, _SPREAD_PX, _GAP_PX = 72, 104, 120, 14
_WIDTH_PX = RIGHT_PX - _LEFT_PX - _SPREAD_PX
_BINS = _WIDTH_PX // 2
_SPREAD_BINS, _LONGEST_LISTED = 26, 3
_UNITS = {"pct": "%", "s": "GB/s", "mhz": "MHz"}  # by the ending of a measure's name


@dataclass(frozen=True)
class KernelLaunches:
    """Launches of one kernel, in order of their start."""

    rows: NDArray[np.intp]  # in the recording
    start: NDArray[np.int64]
    duration: NDArray[np.int64]

    @classmethod
    def of(cls, analysis: Analysis, kernel_row: int) -> "KernelLaunches":
        launches = analysis.recording.launches
        rows = np.flatnonzero(analysis.kernel_rows == kernel_row)
        start = launches["start_ns"][rows]
        if (start[1:] < start[:-1]).any():
            order = np.argsort(start, kind="stable")
            rows, start = rows[order], start[order]
        return cls(rows, start, launches["end_ns"][rows] - start)

    def within(self, span: Span) -> "KernelLaunches":
        first, last = np.searchsorted(self.start, span)
        still_running = np.flatnonzero(self.duration[:first] > span[0] - self.start[:first])
        kept: Any = np.r_[still_running, first:last] if len(still_running) else slice(first, last)
        return KernelLaunches(self.rows[kept], self.start[kept], self.duration[kept])


def metric_choices(stream: Stream, words: Words) -> dict[str, str]:
    """What can be drawn of a stream: a title for each column's name."""
    choices = {UTILISATION: "utilisation"} if has_utilisation(stream) else {}
    for name in MEASURES:
        if name in stream.windows:
            choices[name] = f"{words.measure(name)} ({_UNITS[name.rpartition('_')[2]]})"
    for metric in stream.metrics:
        unit = f"{metric.unit} per sample".strip() if metric.combine == "sum" else metric.unit
        choices[metric.name] = shortened(f"{metric.name} ({unit})" if unit else metric.name, 80)
    return choices


def closeup_chart(
    time: TimeAxis,
    stream: Stream | None,
    metric: str,
    words: Words,
    launches: KernelLaunches | None,
) -> Chart:
    panels = (stream is not None) + (launches is not None)
    with own_settings():
        chart = Chart(panels * (KEY_PX + _PANEL_PX) + AXIS_PX)
        top = KEY_PX
        if stream is not None:
            axes = chart.panel(_LEFT_PX, top, _WIDTH_PX, _PANEL_PX, "metric")
            time.apply(axes, labelled=launches is None)
            if metric == UTILISATION:
                key = draw_utilisation(axes, stream, time, _BINS, words).key
            else:
                title = metric_choices(stream, words)[metric]
                key = draw_metric(axes, stream, metric, title, time, _BINS)
            chart.key(_LEFT_PX, top - 12, list(key.items()))
            top += _PANEL_PX + KEY_PX
        if launches is not None:
            _add_launches(chart, top, time, launches)
    return chart


def _add_launches(chart: Chart, top: float, time: TimeAxis, launches: KernelLaunches) -> None:
    axes = chart.panel(_LEFT_PX, top, _WIDTH_PX, _PANEL_PX, "launches")
    time.apply(axes, labelled=True)
    if not len(launches.rows):
        chart.write(_LEFT_PX, top - 12, "No launch of this kernel lies in this span.")
        return
    ceiling = 1.08 * max(launches.duration.max(), 1)
    size, unit = time_unit(ceiling / 2)
    axes.set_ylim(0, ceiling / size)
    show_y_axis(axes, f"{{x:,.12g}} {unit}")
    steps = launch_steps(launches.start, launches.duration, time.span, _BINS)
    edges = time.position(steps.edges_ns)
    # Each NaN would start another polygon, which matplotlib builds in Python.
    high, low = np.nan_to_num([steps.high, steps.low]) / size
    fill_steps(axes, edges, 0, high, palette.BEFORE, label="longest")
    fill_steps(axes, edges, 0, low, palette.TIME, label="shortest")
    key = [("duration of a launch", palette.TIME)]
    if (steps.high > steps.low).any():
        trace_steps(axes, edges, steps.mean / size, palette.ACTIVE, label="mean")
        key = [
            ("shortest launch", palette.TIME),
            ("mean", palette.ACTIVE),
            ("longest", palette.BEFORE),
        ]
    chart.key(_LEFT_PX, top - 12, key)

    chart.write(_LEFT_PX + _WIDTH_PX + _GAP_PX, top - 12, "spread")
    _draw_spread(axes, launches, ceiling)


def _draw_spread(axes: Axes, launches: KernelLaunches, ceiling: float) -> None:
    """A histogram on its side, to the right of `axes`, in which a single outlier still shows."""
    bins = (launches.duration * (_SPREAD_BINS / ceiling)).astype(np.intp)
    counts = np.bincount(bins, minlength=_SPREAD_BINS)
    lengths = np.where(counts, np.maximum(counts / counts.max(), 0.025), 0)
    # Axes of its own would cost more to make than the histogram does.
    style = {"transform": axes.transAxes, "clip_on": False, "orientation": "horizontal"}
    base = 1 + _GAP_PX / _WIDTH_PX
    tips = base + lengths * _SPREAD_PX / _WIDTH_PX
    fill_steps(axes, np.linspace(0, 1, _SPREAD_BINS + 1), base, tips, palette.TIME, **style)


def launch_blocks(
    analysis: Analysis, label: str, launches: KernelLaunches, origin_ns: int
) -> list[Block]:
    """The spread in figures, and the longest launches."""
    durations = launches.duration
    if not len(durations):
        return [Headline(label, ["no launches in view"])]
    ordered = np.sort(durations)
    facts = [
        f"{name} {duration(ordered[round(share * (len(ordered) - 1))])}"
        for name, share in (
            ("shortest", 0),
            ("median", 0.5),
            ("95th percentile", 0.95),
            ("longest", 1),
        )
    ]
    listed = min(_LONGEST_LISTED, len(ordered))
    longest = np.flatnonzero(durations >= ordered[-listed])
    longest = longest[np.argsort(-durations[longest], kind="stable")[:listed]]
    rows = launches.rows[longest]
    columns = {
        "Longest launches": map(duration, durations[longest]),
        "Start": (f"{ns / 1e6:,.3f} ms" for ns in launches.start[longest] - origin_ns),
        "Queue": map(whole, analysis.recording.launches["queue"][rows]),
        "Row in .launches": map(str, rows),
    }
    return [
        Headline(label, [f"{counted(len(durations), 'launch')} in view", *facts]),
        Grid([Column(header, [*map(Cell, texts)]) for header, texts in columns.items()]),
    ]
