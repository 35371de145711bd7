"""Makes a recording from DataFrames of launches and counter windows."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import GpuMetricsError
from .model import (
    KINDS,
    LAUNCH_COLUMNS,
    MEASURES,
    UNKNOWN,
    Device,
    Metric,
    Recording,
    Stream,
    Table,
    take,
)

_TIMES = ("start_ns", "end_ns")
_MAX_TIME_NS = 2**62
_MAX_DEVICES = 10_000
_MAX_PERCENT = 150  # Counters overshoot a little; more than this is another unit.
_CLOCK_STEP = 0.02  # Windows may overlap by this share of their length, as clocks are corrected.


def recording_from_frames(launches: pd.DataFrame, samples: pd.DataFrame) -> Recording:
    """Rows may come in any order. Raises `GpuMetricsError` with the frame, column and row."""
    launch_frame = _Frame("launches", launches, ("kernel", *_TIMES))
    sample_frame = _Frame("samples", samples, _TIMES)
    ids, launch_devices, sample_devices = _devices(launch_frame, sample_frame)
    name_codes, names = launch_frame.categories("kernel")
    table = _launches(launch_frame) | {"name": name_codes, "device": launch_devices}
    windows = _windows(sample_frame)
    times = [each[name] for each in (table, windows) for name in _TIMES if len(each[name])]
    return Recording(
        start_ns=min((int(column.min()) for column in times), default=0),
        end_ns=max((int(column.max()) for column in times), default=0),
        devices=[Device(each, f"device {each}", each.encode().hex()) for each in ids],
        names=names,
        launches=table | {name: table[name].astype(to) for name, to in LAUNCH_COLUMNS.items()},
        streams=[
            _stream(device, windows, sample_devices == device)
            for device in np.flatnonzero(np.bincount(sample_devices)).tolist()
        ],
    )


class _Frame:
    """One of the user's frames, whose columns come out as checked arrays."""

    def __init__(self, title: str, frame: pd.DataFrame, required: tuple[str, ...]) -> None:
        self.title = title
        if not isinstance(frame, pd.DataFrame):
            raise GpuMetricsError(f"{title} must be a DataFrame, not {type(frame).__name__}.")
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise GpuMetricsError(f"{title} has two columns called {twice!r}. Drop one.")
        missing = [name for name in required if name not in frame]
        if missing and len(frame):
            raise GpuMetricsError(
                f"{title} has no column {', '.join(missing)}. It needs {', '.join(required)}, "
                f"and has {', '.join(map(str, frame.columns[:20])) or 'none'}."
            )
        if "counted" in frame and frame["counted"].dtype == bool:
            frame = frame[frame["counted"]]
        self.frame = frame.assign(**dict.fromkeys(missing, 0)) if missing else frame

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    def __len__(self) -> int:
        return len(self.frame)

    def refuse(self, is_bad: NDArray[np.bool_], name: str, problem: str) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            raise GpuMetricsError(
                f"{self.title}: {name} {problem} in {is_bad.sum():,} of {len(self):,} rows, "
                f"first in row {self.frame.index[row]} ({str(self.frame[name].iloc[row])[:60]}). "
                "Correct or drop those rows."
            )

    def numbers(self, name: str) -> NDArray[Any]:
        column = self.frame[name]
        if column.dtype.kind in "mMc":
            raise GpuMetricsError(
                f"{self.title}: {name} holds {column.dtype}, and must hold plain numbers. "
                "Give times as whole nanoseconds."
            )
        if column.dtype.kind not in "iuf":
            parsed = pd.to_numeric(column.astype(object), errors="coerce")
            self.refuse((parsed.isna() & column.notna()).to_numpy(), name, "is not a number")
            column = parsed
        if column.dtype.kind in "iu" and not column.hasnans:
            return column.to_numpy(np.uint64 if column.dtype.kind == "u" else np.int64)
        return column.to_numpy(np.float32 if column.dtype == "float32" else float, na_value=np.nan)

    def integers(self, name: str, limit: int = _MAX_TIME_NS, missing: bool = False) -> NDArray[Any]:
        values = self.numbers(name)
        if values.dtype.kind == "f":
            if not missing:
                self.refuse(np.isnan(values), name, "is missing")
            values = np.where(np.isnan(values), UNKNOWN, values.round())
        if len(values) and not -limit < float(values.min()) <= float(values.max()) < limit:
            self.refuse(np.abs(values.astype(float)) >= limit, name, "is out of range")
        return values.astype(np.int64)

    def times(self) -> Table:
        times = {name: self.integers(name) for name in _TIMES}
        self.refuse(times["end_ns"] < times["start_ns"], "end_ns", "is before start_ns")
        return times

    def categories(self, name: str) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's index into the column's distinct values, as text."""
        try:
            codes, values = pd.factorize(self.frame[name])
        except TypeError as error:
            raise GpuMetricsError(f"{self.title}: {name} must hold text ({error}).") from None
        self.refuse(codes < 0, name, "is missing")
        text_codes, texts = pd.factorize(np.array([str(each) for each in values], object))
        return (codes if len(texts) == len(values) else text_codes[codes]), list(texts)


def _devices(launches: _Frame, samples: _Frame) -> tuple[list[str], NDArray[Any], NDArray[Any]]:
    """The devices' ids, and each launch's and each window's index into them."""
    named = {each: each.categories("device") for each in (launches, samples) if "device" in each}
    ids = sorted({each for _, own in named.values() for each in own}) or ["0"]
    if len(ids) > _MAX_DEVICES:
        raise GpuMetricsError(f"device has {len(ids):,} values, and at most {_MAX_DEVICES:,} fit.")
    index = {each: number for number, each in enumerate(ids)}

    def indices(frame: _Frame) -> NDArray[np.int16]:
        if frame in named:
            codes, own = named[frame]
            return np.array([index[each] for each in own], np.int16)[codes]
        if len(ids) > 1 and len(frame):
            raise GpuMetricsError(
                f"{frame.title} has no column device, but the other frame names {len(ids)} "
                "devices. Add the column, so that no kernel gets another device's counters."
            )
        return np.zeros(len(frame), np.int16)

    return ids, indices(launches), indices(samples)


def _launches(frame: _Frame) -> Table:
    table = frame.times() | {name: np.zeros(len(frame), np.int8) for name in ("kind", "queue")}
    if "kind" in frame:
        codes, kinds = frame.categories("kind")
        known = [KINDS.index(kind) if kind in KINDS else UNKNOWN for kind in kinds]
        table["kind"] = np.array(known, np.int8)[codes]
        frame.refuse(table["kind"] == UNKNOWN, "kind", f"is none of {', '.join(KINDS)}")
    if "queue" in frame:
        codes, queues = frame.categories("queue")
        # Sorted by length first, numbers keep their order.
        order = sorted(range(len(queues)), key=lambda each: (len(queues[each]), queues[each]))
        table["queue"] = np.argsort(order)[codes]
    for name in ("thread", "rank"):
        if name in frame:
            table[name] = frame.integers(name, 2**31, missing=True).astype(np.int32)
    if "bytes" in frame:
        table["bytes"] = frame.integers("bytes", missing=True)
    if "wait_ns" in frame:
        wait = frame.integers("wait_ns", missing=True)
        table["submit_ns"] = np.where(wait == UNKNOWN, UNKNOWN, table["start_ns"] - wait)
    return table


def _windows(frame: _Frame) -> Table:
    windows = frame.times()
    for name, dtype in frame.frame.dtypes.items():
        is_own = isinstance(name, str) and dtype.kind in "iuf"
        if name in MEASURES or (is_own and name not in (*_TIMES, "device", "eu_idle_pct")):
            values = frame.numbers(str(name))
            if name in MEASURES:
                _check_measure(frame, str(name), values)
            if not np.isnan(values).all():
                windows[str(name)] = values.astype(np.result_type(values, np.float32))
    if {"eu_active_pct", "eu_stall_pct", "busy_pct"} <= windows.keys():
        is_split = ~np.isnan(windows["eu_active_pct"] + windows["eu_stall_pct"])
        windows["busy_pct"][is_split] = np.nan
    return windows


def _check_measure(frame: _Frame, name: str, values: NDArray[Any]) -> None:
    frame.refuse(np.isinf(values), name, "is infinite")
    if name.endswith("_pct"):
        is_wild = (values > _MAX_PERCENT) | (values < 100 - _MAX_PERCENT)
        frame.refuse(is_wild, name, "is far outside 0 to 100")


def _stream(device: int, windows: Table, is_own: NDArray[np.bool_]) -> Stream:
    if not is_own.all():
        windows = take(windows, is_own)
    if (windows["start_ns"][1:] <= windows["start_ns"][:-1]).any():
        windows = take(windows, np.lexsort((windows["end_ns"], windows["start_ns"])))
    start, end = windows["start_ns"], windows["end_ns"]
    length = end - start
    overlaps = np.flatnonzero(end[:-1] > start[1:])
    clashes = overlaps[end[overlaps] - start[overlaps + 1] > _CLOCK_STEP * length[overlaps]]
    if len(clashes):
        first = clashes[0]
        raise GpuMetricsError(
            f"samples: the window from {start[first]} to {end[first]} ns overlaps the one from "
            f"{start[first + 1]} ns. One device's windows must be disjoint: drop repeated rows, "
            "or tell devices apart with a column device."
        )
    end[overlaps] = start[overlaps + 1]
    kept = {
        name: column
        for name, column in windows.items()
        if name not in MEASURES or not np.isnan(column).all()
    }
    # A frame cannot say whether a column is a count or a mean. Its unit is the only sign.
    metrics = [
        Metric(name, "mean" if name.endswith(("_pct", "_gb_s", "_mhz")) else "none")
        for name in kept
        if name not in (*_TIMES, *MEASURES)
    ]
    typical = np.median(length[:: len(length) // 1000 + 1])
    return Stream(device, kept, metrics, period_ns=int(typical))
