"""A comparison's chart: each kernel's time before and after, and beside it the change."""

import numpy as np
from pandas import DataFrame

from ..analysis.quantities import time_unit
from . import palette
from .document import Cell
from .figure import (
    AXIS_PX,
    KEY_PX,
    RIGHT_PX,
    ROW_PX,
    Chart,
    draw_bars,
    draw_whiskers,
    labels_width,
    own_settings,
    row_labels,
    show_x_axis,
)
from .tables import numbers

_BETWEEN_PX, _CHANGE_TEXT_PX = 56, 72


def comparison_chart(frame: DataFrame, changes: list[Cell]) -> Chart:
    labels = row_labels(frame)
    left, height = labels_width(labels), ROW_PX * max(len(labels), 1)
    width = (RIGHT_PX - left - _BETWEEN_PX - _CHANGE_TEXT_PX) / 2
    old, new = numbers(frame, "before_time_ns"), numbers(frame, "after_time_ns")
    longest = max(old.max(initial=1), new.max(initial=1))
    change, noise = new - old, numbers(frame, "noise_ns")
    reach = 1.05 * (np.abs(change) + np.nan_to_num(noise)).max(initial=1)
    colors = np.array([cell.color or palette.TIME for cell in changes], str)

    with own_settings():
        chart = Chart(KEY_PX + height + AXIS_PX)
        chart.label_rows(left, KEY_PX, labels)
        chart.key(left, 10, [("before", palette.BEFORE), ("after", palette.ACTIVE)])
        times = chart.panel(left, KEY_PX, width, height, "times")
        size, unit = time_unit(longest / 2)
        times.set(xlim=(0, longest / size), ylim=(height / ROW_PX - 0.5, -0.5))
        show_x_axis(times, f"{{x:,.12g}} {unit}", 5)
        draw_bars(times, 0, old / size, palette.BEFORE, "before", (-0.34, -0.02))
        draw_bars(times, 0, new / size, palette.ACTIVE, "after", (0.02, 0.34))

        left += width + _BETWEEN_PX
        key = {
            "less time": palette.BETTER,
            "more time": palette.WORSE,
            "within noise": palette.TIME,
        }
        chart.key(left, 10, list(key.items()))
        axes = chart.panel(left, KEY_PX, width, height, "changes")
        size, unit = time_unit(reach / 2)
        axes.set(xlim=(-reach / size, reach / size), ylim=times.get_ylim())
        show_x_axis(axes, f"{{x:,.12g}} {unit}", 5)
        axes.axvline(0, color=palette.RULE, linewidth=0.8)
        for name, color in key.items():
            draw_bars(axes, 0, np.where(colors == color, change / size, np.nan), color, name)
        draw_whiskers(axes, change / size, noise / size, 0)
        for row, cell in enumerate(changes):
            text = f"{cell.aside} {cell.text}"
            middle = KEY_PX + ROW_PX * (row + 0.5)
            chart.write(RIGHT_PX, middle, text, ha="right", color=cell.color or palette.INK)
    return chart
