"""A recording: plain data, with every time in `CLOCK_MONOTONIC_RAW` nanoseconds."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Columns of one length. A column that was not measured is absent. A single missing value is NaN
# in a float column and UNKNOWN in an integer one.
Table = dict[str, NDArray[Any]]
UNKNOWN = -1

KINDS = ("kernel", "copy", "fill")
KERNEL, COPY, FILL = range(len(KINDS))

LAUNCH_COLUMNS = {
    "name": np.int32,  # index into Recording.names
    "kind": np.int8,  # index into KINDS
    "device": np.int16,  # index into Recording.devices
    "queue": np.int32,  # numbered from 0
    "start_ns": np.int64,
    "end_ns": np.int64,
}
OPTIONAL_LAUNCH_COLUMNS = {
    "call_ns": np.int64,  # when the host made the call that launched it
    "submit_ns": np.int64,  # when the driver handed it to the device
    "thread": np.int32,  # the launching thread's native id
    "api_call": np.int32,  # row of Recording.api_calls
    "bytes": np.int64,  # of a copy or fill
    "rank": np.int32,
}

# What a window may hold under the same name on every device. Each is a mean over the window.
# `busy_pct` is recorded only by a device that cannot split it into active and stall.
MEASURES = (
    "eu_active_pct",
    "eu_stall_pct",
    "busy_pct",
    "occupancy_pct",
    "matrix_pct",
    "read_gb_s",
    "write_gb_s",
    "clock_mhz",
)

# How a column combines over windows: by a time-weighted mean, by a sum, or not at all.
Combine = Literal["mean", "sum", "none"]


def row_count(table: Table) -> int:
    return len(next(iter(table.values()), ()))


def take(table: Table, rows: Any) -> Table:
    return {name: column[rows] for name, column in table.items()}


def no_launches() -> Table:
    return {name: np.empty(0, dtype) for name, dtype in LAUNCH_COLUMNS.items()}


@dataclass(frozen=True)
class Device:
    id: str  # what --device takes: "0", "0.1" or "cpu"; empty until a merge numbers it
    name: str
    uuid: str  # in hex; pairs a tracer's launches with a counter source's windows
    unit: str = "EU"  # the vendor's word for an execution unit: EU, SM or core
    matrix_unit: str = "XMX"  # and for its matrix engine; empty if it has none


@dataclass(frozen=True)
class Metric:
    """One of a metric group's own columns, under the vendor's name."""

    name: str
    combine: Combine
    unit: str = ""
    description: str = ""


@dataclass
class Stream:
    """One device's counter windows, in order and disjoint. Time between two was not sampled."""

    device: int  # index into Recording.devices
    windows: Table  # start_ns, end_ns, any of MEASURES, and a column for each of `metrics`
    metrics: list[Metric] = field(default_factory=list)
    group: str = ""
    period_ns: int = 0  # what the driver delivered, which is not what was asked for
    per_launch: bool = False  # query mode: each window has exactly the times of one launch
    shares_clock: bool = False  # one library stamped windows and launches: no offset lies between


@dataclass
class KernelCode:
    """A kernel's machine code, and where its stall samples fell."""

    name: str  # as in Recording.names
    binary: NDArray[np.uint8]
    # One row per instruction: offset, block, and where known line and file (index into `files`).
    instructions: Table = field(default_factory=dict)
    text: list[str] = field(default_factory=list)  # the assembly of each instruction
    files: list[str] = field(default_factory=list)
    # One row per sampled offset: offset, and a count for "Active" and for each stall reason.
    stalls: Table = field(default_factory=dict)


@dataclass
class Recording:
    start_ns: int = 0  # when the profiled code began
    end_ns: int = 0  # when it, and the work that it launched, had ended
    devices: list[Device] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # what every `name` column points into
    launches: Table = field(default_factory=no_launches)
    streams: list[Stream] = field(default_factory=list)  # at most one per device
    # From tools that keep no launches. One row per kernel: name, device, calls, time_ns, and any
    # of kind, min_ns, max_ns and MEASURES.
    summaries: Table = field(default_factory=dict)
    api_calls: Table = field(default_factory=dict)  # name, thread, start_ns, end_ns
    regions: Table = field(
        default_factory=dict
    )  # name (as "outer/inner"), thread, start_ns, end_ns
    lines: Table = field(default_factory=dict)  # line (from 1), start_ns: each change of line
    source: str = ""  # the code that `lines` counts in
    code: list[KernelCode] = field(default_factory=list)
    joules: dict[str, float] = field(default_factory=dict)  # by device UUID
    notes: list[str] = field(default_factory=list)
    partial: bool = False  # the code failed or was interrupted, or collection ended early
    setup_ns: int = 0  # the profiler's own time before start_ns
    drain_ns: int = 0  # and after end_ns
    host: str = ""  # recordings with the same value share a clock, and their UUIDs compare
    rank: int | None = None
