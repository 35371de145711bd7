"""A matplotlib figure that owes nothing to pyplot or to the user's settings."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle, StepPatch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import NDArray
from pandas import DataFrame

from ..analysis.quantities import time_unit
from . import palette
from .downsample import Span
from .palette import CHART_WIDTH_PX
from .wording import shortened

ROW_PX, KEY_PX, AXIS_PX, RIGHT_PX = 21, 30, 24, CHART_WIDTH_PX - 26
BAR_HALF_HEIGHT = 0.3  # in rows
_LONGEST_LABEL, _CODE_CHARACTER_PX, _LABEL_GAP_PX = 36, 6.65, 10
_DPI = 96  # a browser's, so that the layout can be in the page's pixels
_LEGEND_CHARACTER_PX = 6.4

_SETTINGS: dict[Any, Any] = {
    key: value
    for key, value in dict.items(matplotlib.rcParamsDefault)
    if not key.startswith(("backend", "interactive", "keymap", "webagg"))
} | {
    "font.family": "DejaVu Sans",
    "font.size": 8.25,
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "text.color": palette.INK,
    "figure.facecolor": "none",
    "figure.edgecolor": "none",
    "axes.facecolor": "none",
    "axes.edgecolor": palette.RULE,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.spines.bottom": False,
    "axes.titley": 1.0,  # or else matplotlib measures every tick to place a title
    "grid.color": palette.FAINT,
    "xtick.color": palette.RULE,
    "xtick.labelcolor": palette.INK,
    "xtick.labelsize": 7.5,
    "xtick.major.size": 3,
    "ytick.labelcolor": palette.INK,
    "ytick.labelsize": 7.5,
    "ytick.major.size": 0,
    "patch.linewidth": 0,
}


@contextmanager
def own_settings() -> Iterator[None]:
    """Artists read the settings when they are made, and some again when they are drawn."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # The table spells a name in full, so a letter that the font lacks is no news.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Chart(Figure):
    """Transparent, and laid out in pixels from the top left. Build it within `own_settings`."""

    def __init__(self, height_px: float) -> None:
        super().__init__(figsize=(CHART_WIDTH_PX / _DPI, height_px / _DPI), dpi=_DPI)
        self._height_px = height_px

    def panel(self, left: float, top: float, width: float, height: float, name: str) -> Axes:
        x, y = self._place(left, top + height)
        box = (x, y, width / CHART_WIDTH_PX, height / self._height_px)
        axes = self.add_axes(box, label=name, autoscale_on=False)
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        return axes

    def write(self, left: float, middle: float, text: str, **style: Any) -> None:
        self.text(*self._place(left, middle), text, va="center_baseline", **style)

    def label_rows(self, right: float, top: float, labels: Sequence[str]) -> None:
        for row, label in enumerate(labels):
            place = right - _LABEL_GAP_PX, top + ROW_PX * (row + 0.5)
            self.write(*place, label, ha="right", family="DejaVu Sans Mono")

    def box(self, left: float, middle: float, width: float, height: float, color: str) -> None:
        size = width / CHART_WIDTH_PX, height / self._height_px
        self.add_artist(Rectangle(self._place(left, middle + height / 2), *size, color=color, lw=0))

    def key(self, left: float, middle: float, entries: Sequence[tuple[str, str]]) -> None:
        """A legend in one line, of names and their colours."""
        for name, color in entries:
            self.box(left, middle, 9, 9, color)
            self.write(left + 14, middle, name)
            left += 30 + _LEGEND_CHARACTER_PX * len(name)

    def draw(self, renderer: Any) -> None:
        with own_settings():
            super().draw(renderer)

    def png(self) -> bytes:
        buffer = BytesIO()
        with own_settings():
            self.savefig(buffer, format="png", dpi=2 * _DPI, pil_kwargs={"compress_level": 3})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        # IPython learns to show figures only when pyplot is first used.
        return self.png(), {"width": CHART_WIDTH_PX}

    def _place(self, left: float, top: float) -> tuple[float, float]:
        return left / CHART_WIDTH_PX, 1 - top / self._height_px


class TimeAxis:
    """A span of the recording's clock, counted from the run's start in a unit that suits it."""

    def __init__(self, origin_ns: int, span: Span) -> None:
        self.span = span
        self._origin_ns = origin_ns
        self._unit_ns, self._unit = time_unit((span[1] - origin_ns) / 2)

    def position(self, ns: Any) -> Any:
        return (ns - self._origin_ns) / self._unit_ns

    def bin_edges(self, bins: int) -> NDArray[np.float64]:
        return np.linspace(self.position(self.span[0]), self.position(self.span[1]), bins + 1)

    def apply(self, axes: Axes, *, labelled: bool) -> None:
        axes.set_xlim(*map(self.position, self.span))
        if labelled:
            show_x_axis(axes, f"{{x:,.12g}} {self._unit}", 6)


def row_labels(frame: DataFrame) -> list[str]:
    return [shortened(str(label), _LONGEST_LABEL) for label in frame.index]


def labels_width(labels: Sequence[str]) -> float:
    return _CODE_CHARACTER_PX * max(map(len, labels), default=0) + _LABEL_GAP_PX + 2


def show_y_axis(axes: Axes, tick_format: Any) -> None:
    axes.yaxis.set_visible(True)
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(tick_format)
    axes.yaxis.grid(True)
    axes.set_axisbelow(True)


def show_x_axis(axes: Axes, tick_format: str, ticks: int) -> None:
    axes.xaxis.set_visible(True)
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter(tick_format))
    axes.spines["bottom"].set_visible(True)


def draw_bars(
    axes: Axes,
    left: np.ndarray | float,
    right: np.ndarray | float,
    color: str,
    name: str,
    rows: tuple[float, float] = (-BAR_HALF_HEIGHT, BAR_HALF_HEIGHT),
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


def fill_steps(axes: Axes, edges: Any, low: Any, high: Any, color: str, **style: Any) -> None:
    """Fills between two step functions, leaving out where either is NaN."""
    high = np.where(np.isnan(low), np.nan, high)
    if np.isfinite(high).any():
        # `Axes.stairs` would walk the path in Python, to find limits that are already set.
        axes.add_artist(StepPatch(high, edges, baseline=low, facecolor=color, snap=False, **style))


def trace_steps(axes: Axes, edges: Any, values: Any, color: str, **style: Any) -> None:
    x, y = np.repeat(edges, 2)[1:-1], np.repeat(values, 2)
    axes.plot(x, y, color=color, linewidth=0.8, solid_joinstyle="round", **style)
