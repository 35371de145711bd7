"""Files with one row per counter report: sampled by the clock, or read around each launch."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..merge import concatenate, merge
from ..model import LAUNCH_COLUMNS, MEASURES, Metric, Recording, Stream, Table, row_count, take
from .counters import LONGEST_NS, lost_rows, read_measures, read_metrics
from .naming import device_called, device_in, kinds_of, read_names
from .sections import Section
from .totals import summarise

_MOST_DEVICES = 256
_MOST_PADDING = 8  # how many times its size a file may grow as its tables are stacked
_LONGEST_REPORT_NS = 1e13
# The narrowest clock wraps after 112 s. A small step back is a launch on another queue.
_WRAP_NS = 10e9
# Times are cut to whole nanoseconds, which leaves slivers between windows that touch.
_SLIVER_NS = 2
_NO_KERNEL = re.compile(r"|TBS|NoKernel(\(.*)?", re.I)


def has_reports(section: Section) -> bool:
    return "GpuTime" in section.units and "Calls" not in section.units


def reports_recording(sections: Sequence[Section]) -> Recording:
    tables, modes = [], set()
    metrics: dict[str, Metric] = {}
    device = "0"
    for section in (section for section in sections if section.kernels):
        device = device_in(section.titles) or device
        own_metrics = read_metrics(section)
        tables.append(_rows(section, own_metrics, device))
        metrics |= {metric.name: metric for metric in own_metrics}
        modes.add(_sampled if _is_sampled(section, tables[-1]) else _queried)
    if len(modes) > 1:
        raise ValueError("it mixes sampled and per-launch counters. Put each in a file of its own")
    if not tables:
        return Recording()
    cells = sum(row_count(table) * len(table) for table in tables)
    if sum(map(row_count, tables)) * len(metrics) > _MOST_PADDING * cells:
        raise ValueError("its tables have few columns in common. Put each in a file of its own")
    rows = concatenate(tables)
    codes, device_ids = pd.factorize(rows["device"], sort=True)
    if len(device_ids) > _MOST_DEVICES:
        raise ValueError(f"it names more than {_MOST_DEVICES} devices")
    (read,) = modes
    parts = []
    for code, device_id in enumerate(device_ids):
        own = take(rows, codes == code) if len(device_ids) > 1 else rows
        parts.append(read(own, list(metrics.values())))
        parts[-1].devices = [device_called(device_id)]
    recording = merge(parts)
    if lost := int(rows["lost"].sum()):
        recording.notes.append(
            f"{lost} of the file's {len(codes)} reports were lost. Their counters are NaN."
        )
    return recording


def _rows(section: Section, metrics: list[Metric], device: str) -> Table:
    """Our own columns are in lower case, and the vendor's never are."""
    duration = np.nan_to_num(section.checked("GpuTime", _LONGEST_REPORT_NS, whole=True))
    lost = lost_rows(section) | (duration == 0)
    counters = read_measures(section, np.where(lost, 0, duration))
    for metric in metrics:
        values = section.column(metric.name)
        counters[metric.name] = (
            values if metric.combine == "none" else np.where(lost, np.nan, values)
        )
    return counters | {
        "name": read_names(section.kernels)[0],
        "device": _devices(section, device),
        "instance": _optional(section, "GlobalInstanceId", np.inf),
        "stamp": _optional(section, "QueryBeginTime", 100 * LONGEST_NS),
        "duration": duration,
        "lost": lost,
    }


def _optional(section: Section, heading: str, most: float) -> NDArray[np.float64]:
    if heading not in section.units:
        return np.zeros(len(section.kernels))
    return np.nan_to_num(section.checked(heading, most, whole=True))


def _devices(section: Section, device: str) -> NDArray[np.object_]:
    ids = np.full(len(section.kernels), device, object)
    if "Device" in section.units:
        ids = _optional(section, "Device", _MOST_DEVICES).astype(int).astype(str).astype(object)
    tiles = _optional(section, "SubDeviceId", _MOST_DEVICES).astype(int)
    return ids + "." + tiles.astype(str).astype(object) if tiles.any() else ids


def _is_sampled(section: Section, rows: Table) -> bool:
    headings = section.units.keys()
    is_unitraces = "GlobalInstanceId" in headings and "SubDeviceId" not in headings
    return is_unitraces or "ReportReason" in headings or _names_nothing(rows)


def _names_nothing(rows: Table) -> bool:
    """The intercept layer labels every sample TBS."""
    return all(name.upper() == "TBS" for name in set(rows["name"]))


def _sampled(rows: Table, metrics: list[Metric]) -> Recording:
    """Here QueryBeginTime is the end of a window."""
    rows = _on_timeline(take(rows, rows["duration"] > 0), stamps_are_ends=True)
    start, end = rows["start_ns"], rows["end_ns"]
    if not len(start):
        return Recording()
    touches = start[1:] - end[:-1] <= _SLIVER_NS
    start[1:][touches] = end[:-1][touches]
    codes, names = pd.factorize(rows["name"])
    instance = rows["instance"]
    continues = (np.diff(codes) == 0) & (np.diff(instance) == 0) & (touches | (instance[1:] > 0))
    first, last = np.flatnonzero(np.r_[True, ~continues]), np.flatnonzero(np.r_[~continues, True])
    spans = {"name": rows["name"][first], "start_ns": start[first], "end_ns": end[last]}
    is_idle = np.array([bool(_NO_KERNEL.fullmatch(name)) for name in names])
    spans = take(spans, ~is_idle[codes[first]])
    period_ns = int(np.median(rows["duration"]))
    recording = _recording(spans, Stream(0, _windows(rows), metrics, period_ns=period_ns))
    recording.notes.append(
        f"Launches are known only by their samples, {period_ns / 1000:.3g} µs each. Times "
        "cover only those, short kernels take in their neighbours' counters by more than the "
        "error bars show, and launches with no sample are missing. For exact calls and times, "
        "open the run's timing file with it."
        if row_count(spans)
        else "This file names no kernels, so it gives only the device's timeline."
    )
    return recording


def _queried(rows: Table, metrics: list[Metric]) -> Recording:
    """A lost report takes the launch's duration with it."""
    codes, names = pd.factorize(rows["name"])
    is_timed = rows["duration"] > 0
    mean_ns = np.bincount(codes, rows["duration"]) / np.bincount(codes, is_timed).clip(1)
    rows = rows | {"duration": np.where(is_timed, rows["duration"], mean_ns[codes].round())}
    is_placed = rows["duration"] > 0
    placed = _on_timeline(take(rows, is_placed), stamps_are_ends=False)
    recording = _recording(placed, Stream(0, _windows(placed), metrics, per_launch=True))
    if is_timed.any():
        recording.notes.append(
            "Times are the queries' GpuTime, which includes the cost of reading the counters."
        )
    if guessed := int((is_placed & ~is_timed).sum()):
        recording.notes.append(f"{guessed} launches lost their time, and count as average ones.")
    if not is_placed.all():
        codes, names = pd.factorize(rows["name"][~is_placed])
        untimed = {"name": codes + len(recording.names), "device": np.zeros(len(codes), int)}
        untimed |= {"calls": np.ones(len(codes)), "time_ns": np.full(len(codes), np.nan)}
        recording.names += names.tolist()
        recording.summaries = summarise(untimed | _no_measures(rows, len(codes)), recording.names)
    return recording


def _no_measures(rows: Table, count: int) -> Table:
    return {name: np.full(count, np.nan) for name in MEASURES if name in rows}


def _on_timeline(rows: Table, *, stamps_are_ends: bool) -> Table:
    """The rows in order of time, with `start_ns` and `end_ns` that never overlap."""
    duration = rows["duration"]
    # A row with no stamp follows the one before it.
    stamp = pd.Series(rows["stamp"]).where(rows["stamp"] > 0).ffill().bfill().fillna(0).to_numpy()
    # The file does not say how wide the clock is, so the time across a wrap is taken to be 0.
    step = np.diff(stamp, prepend=stamp[:1])
    stamp = stamp - np.cumsum(np.where(step < -_WRAP_NS, step, 0))
    if duration.sum() + stamp.max(initial=0) > 200 * LONGEST_NS:
        raise ValueError("its times are too large to be real")
    if (np.diff(stamp) < 0).any():
        order = np.argsort(stamp, kind="stable")
        rows, stamp, duration = take(rows, order), stamp[order], duration[order]
    length = duration.astype(np.int64)
    wanted_end = stamp.astype(np.int64) + (0 if stamps_are_ends else length)
    elapsed = np.cumsum(length)
    end = elapsed + np.maximum.accumulate((wanted_end - elapsed).clip(0))
    return rows | {"start_ns": end - length, "end_ns": end}


def _windows(rows: Table) -> Table:
    own = ("name", "device", "instance", "stamp", "duration", "lost")
    times = {name: rows[name] for name in ("start_ns", "end_ns")}
    return times | {name: column for name, column in rows.items() if name not in own}


def _recording(spans: Table, stream: Stream) -> Recording:
    if not row_count(stream.windows):
        return Recording()
    codes, names = pd.factorize(spans["name"])
    zeros = np.zeros(len(codes))
    launches: Table = spans | {
        "name": codes,
        "kind": kinds_of(names)[codes],
        "device": zeros,
        "queue": zeros,
    }
    return Recording(
        start_ns=int(stream.windows["start_ns"][0]),
        end_ns=int(stream.windows["end_ns"][-1]),
        names=names.tolist(),
        launches={name: launches[name].astype(dtype) for name, dtype in LAUNCH_COLUMNS.items()},
        streams=[stream],
    )
