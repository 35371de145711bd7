"""Shares a device's counter windows out among its launches."""

import numpy as np

from ...recording.model import MEASURES, Stream, Table
from .result import Attribution, Launches

__all__ = ["Attribution", "Launches", "attribute", "launch_values"]


def attribute(stream: Stream, launches: Launches) -> Attribution:
    windows = stream.windows
    first = np.searchsorted(windows["end_ns"], launches.start, "right")
    count = (np.searchsorted(windows["start_ns"], launches.end) - first).clip(0)
    launch = np.repeat(np.arange(len(count)), count)
    window = np.arange(len(launch)) + np.repeat(first - np.cumsum(count) + count, count)
    overlap = np.minimum(launches.end[launch], windows["end_ns"][window]) - np.maximum(
        launches.start[launch], windows["start_ns"][window]
    )
    group = launches.group[launch]
    time = np.bincount(launches.group, launches.end - launches.start, launches.groups)
    sampled = np.bincount(group, overlap, launches.groups)
    table = {"sample_count": np.bincount(group, minlength=launches.groups)}
    with np.errstate(invalid="ignore"):
        table["coverage_pct"] = 100 * sampled / time
        for name in windows.keys() & set(MEASURES):
            table[name] = np.bincount(group, overlap * windows[name][window], len(time)) / sampled
    return Attribution(table)


def launch_values(stream: Stream, launches: Launches, offset_ns: int) -> Table:
    return {}
