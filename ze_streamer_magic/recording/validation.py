"""Checks that a recording from a file is one that the analysis can rely on."""

from collections.abc import Iterable

import numpy as np

from .model import (
    KINDS,
    LAUNCH_COLUMNS,
    MEASURES,
    OPTIONAL_LAUNCH_COLUMNS,
    UNKNOWN,
    KernelCode,
    Recording,
    Stream,
    Table,
    row_count,
)

# For each integer column, its least value and one past its greatest.
Ranges = dict[str, tuple[int, int]]

# Any two times can be subtracted in 64 bits.
TIME_LIMIT_NS = 2**62
MAX_DEVICES = 2**15 - 1

_LARGEST_MEASURE = float(np.finfo(np.float32).max)
_SPAN = ("start_ns", "end_ns")
_NUMBERS_ONLY = ("summaries", "windows", "stalls")  # the analysis computes with every column
_TIMES: Ranges = dict.fromkeys((*_SPAN, "call_ns", "submit_ns"), (-TIME_LIMIT_NS, TIME_LIMIT_NS))


def validate(recording: Recording) -> None:
    """Raises ValueError with the first fault. Gives the model's columns the model's types."""
    _require(len(recording.devices) <= MAX_DEVICES, "it has too many devices")
    _require(recording.rank is None or 0 <= recording.rank < 2**31, "its rank is out of range")
    ranges = _TIMES | {
        "name": (0, len(recording.names)),
        "kind": (0, len(KINDS)),
        "device": (0, len(recording.devices)),
        "queue": (0, 2**20 + row_count(recording.launches)),
        "thread": (-(2**31), 2**31),
        "api_call": (UNKNOWN, row_count(recording.api_calls)),
        "rank": (-(2**31), 2**31),
        "bytes": (-(2**63), 2**63),
        "calls": (0, 2**48),
        "line": (UNKNOWN, 2**24),
    }
    # A driver can put anything in a launch's times, and the analysis leaves such launches out.
    any_time = dict.fromkeys(_TIMES, (-(2**63), 2**63))
    _check_table("launches", recording.launches, LAUNCH_COLUMNS, ranges | any_time)
    for place, required in {
        "summaries": ("name", "device", "calls", "time_ns"),
        "api_calls": ("name", "thread", *_SPAN),
        "regions": ("name", "thread", *_SPAN),
        "lines": ("line", "start_ns"),
    }.items():
        if table := getattr(recording, place):
            _check_table(place, table, required, ranges)
    for name, dtype in (LAUNCH_COLUMNS | OPTIONAL_LAUNCH_COLUMNS).items():
        for table in (recording.launches, recording.summaries):
            if name in table:
                table[name] = table[name].astype(dtype, copy=False)
    sampled = [stream.device for stream in recording.streams]
    _require(len(set(sampled)) == len(sampled), "two streams have the same device")
    for stream in recording.streams:
        _require(0 <= stream.device < len(recording.devices), "a stream has no device")
        _check_stream(stream)
    for code in recording.code:
        _check_code(code)


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _check_table(place: str, table: Table, required: Iterable[str], ranges: Ranges) -> None:
    for name in required:
        _require(name in table, f"{place} has no column {name}")
    for name, column in table.items():
        _require(column.ndim == 1, f"{place}.{name} is not a column")
        _require(len(column) == row_count(table), f"the columns of {place} differ in length")
        is_number = column.dtype.kind in "biuf" and column.itemsize <= 8
        is_text = column.dtype.kind == "U" and column.itemsize > 0 and place not in _NUMBERS_ONLY
        _require(is_number or is_text, f"{place}.{name} does not hold numbers")
        if name in ranges and len(column):
            least, limit = ranges[name]
            _require(column.dtype.kind in "iu", f"{place}.{name} does not hold whole numbers")
            is_inside = least <= int(column.min()) and int(column.max()) < limit
            _require(is_inside, f"{place}.{name} is out of range")
        lacks_unknown = name in ranges and ranges[name][0] < 0 and column.dtype.kind == "u"
        if lacks_unknown or (name in _TIMES and name in ranges):
            table[name] = column.astype(np.int64, copy=False)


def _check_stream(stream: Stream) -> None:
    windows = stream.windows
    if not windows:
        return
    _check_table("windows", windows, _SPAN, _TIMES)
    start, end = windows["start_ns"], windows["end_ns"]
    _require((start <= end).all() and (end[:-1] <= start[1:]).all(), "windows are out of order")
    _require(stream.period_ns >= 0, "a period is negative")
    for name in windows.keys() & MEASURES:
        _require(windows[name].dtype.kind == "f", f"windows.{name} does not hold real numbers")
        largest = np.abs(windows[name]).max(where=np.isfinite(windows[name]), initial=0)
        _require(float(largest) <= _LARGEST_MEASURE, f"windows.{name} is out of range")


def _check_code(code: KernelCode) -> None:
    _require(code.binary.dtype == np.uint8 and code.binary.ndim == 1, "a binary is not bytes")
    ranges = {
        "offset": (0, 2**32),
        "block": (UNKNOWN, 2**24),
        "line": (UNKNOWN, 2**31),
        "file": (UNKNOWN, len(code.files)),
    }
    if code.instructions:
        _check_table("instructions", code.instructions, ("offset", "block"), ranges)
    _require(len(code.text) in (0, row_count(code.instructions)), "instructions lack their text")
    if code.stalls:
        _check_table("stalls", code.stalls, ("offset",), ranges)
