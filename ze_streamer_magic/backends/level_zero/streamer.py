"""Level Zero's metric streamer, and the counter windows that come out of it."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...errors import GpuMetricsError
from ...recording.intel_metrics import measures_of
from ...recording.model import Table, take
from ..base import now_ns
from .binding import call, ffi, new_struct
from .clock import CounterClock, wrap_length_ns
from .devices import Gpu
from .groups import Group
from .pti_times import leave_timer

END_COLUMN, LENGTH_COLUMN = "QueryBeginTime", "GpuTime"  # despite its name, the first is the end
_READ_BYTES = 4 * 2**20  # calculating makes copies, so a read must stay small
_ALL_REPORTS = 2**32 - 1
# The driver sizes its buffer from the number of reports, in 32 bits and up to 128 MiB.
_BUFFERED_NS, _REPORTS_RANGE = 4 * 10**9, (8192, 116_000)
_GAP_PERIODS = 1.5
_CLOCK_TOLERANCE_NS = 50_000_000


class Streamer:
    """The raw stream of an activated group."""

    def __init__(self, gpu: Gpu, group: Group, period_ns: int, reports: int) -> None:
        description = new_struct(
            "zet_metric_streamer_desc_t",
            "ZET_STRUCTURE_TYPE_METRIC_STREAMER_DESC",
            notifyEveryNReports=reports,
            samplingPeriod=period_ns,
        )
        handle = ffi.new("void **")
        place = gpu.context, gpu.handle
        call("zetMetricStreamerOpen", *place, group.handle, description, ffi.NULL, handle)
        self.period_ns: int = description.samplingPeriod
        self.has_overflowed = False
        self.has_more = False  # than the last read took
        self._handle, self._group = handle[0], group
        self._reports = np.empty(_READ_BYTES, np.uint8)

    def read(self) -> Table:
        size = ffi.new("size_t *", _READ_BYTES)
        target = ffi.from_buffer("uint8_t[]", self._reports)
        lost = bool(call("zetMetricStreamerReadData", self._handle, _ALL_REPORTS, size, target))
        columns = self._group.calculate(self._reports[: size[0]]) if size[0] else {}
        self.has_overflowed |= lost or (bool(columns) and self._group.found_loss)
        self.has_more = lost or size[0] == _READ_BYTES  # a read that reports a loss takes nothing
        return columns

    def close(self) -> None:
        call("zetMetricStreamerClose", self._handle)


class WindowStream:
    """A group's rows as windows on the host's clock."""

    def __init__(self, gpu: Gpu, group: Group, period_ns: int, spool: Path) -> None:
        self.group, self.metrics = group.name, group.metrics
        self._gpu, self._spool = gpu, spool
        timer_hz = group.timer_hz or gpu.timer_hz
        self._opened_ns = now_ns()
        self._last_end_ns: int | None = None
        self._lost_ns = 0
        reports = int(np.clip(_BUFFERED_NS // period_ns, *_REPORTS_RANGE))
        self._streamer = Streamer(gpu, group, period_ns, reports)
        # The period is a power of two of ticks, which the driver reports with a truncated tick.
        ticks = 2 ** round(math.log2(self._streamer.period_ns * timer_hz / 1e9))
        self.period_ns = ticks * 10**9 // timer_hz
        wrap_ns = wrap_length_ns(group.timer_bits or 32, timer_hz)
        try:
            # After opening, which keeps the GPU awake and its timer running.
            self._clock = CounterClock(self._read_clocks, gpu.timer_hz, wrap_ns)
        except GpuMetricsError:
            self._streamer.close()
            raise

    def read(self) -> Table:
        columns = self._streamer.read()
        if not columns:
            return {}
        start, end = self._edges(columns)
        # After an overflow one row spans the loss, over which its counters may have wrapped.
        is_gap = end - start > _GAP_PERIODS * self.period_ns
        self._lost_ns += int((end - start)[is_gap].sum())
        windows = {"start_ns": start, "end_ns": end} | measures_of(columns, columns[LENGTH_COLUMN])
        for metric in self.metrics:
            if (column := columns.get(metric.name)) is not None:
                is_label = metric.combine == "none" and column.dtype.kind != "f"
                windows[metric.name] = column.astype(np.int64 if is_label else np.float32)
        kept = ~is_gap & (end > start)
        return windows if kept.all() else take(windows, kept)

    def close(self) -> list[str]:
        self._streamer.close()
        leave_timer(self._spool, self._gpu.device.uuid, self._gpu.timer_hz, self._clock.drift())
        if not (self._lost_ns or self._streamer.has_overflowed):
            return []
        amount = f"{self._lost_ns / 1e6:,.1f} ms of" if self._lost_ns else "Some"
        return [
            f"{amount} samples were lost on {self._gpu.device.name}, because they came faster than "
            "they were read. A longer --period avoids that."
        ]

    def _edges(self, columns: Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        end = self._clock.to_host(columns[END_COLUMN])
        if not self._opened_ns - _CLOCK_TOLERANCE_NS < end[-1] < now_ns() + _CLOCK_TOLERANCE_NS:
            raise GpuMetricsError(
                "The counters' timestamps do not follow the GPU's clock, so they cannot be "
                "matched with kernels.\nRun: gpumetrics doctor --hardware, and report its output"
            )
        if self._last_end_ns is None:
            self._last_end_ns = int(end[0]) - int(columns[LENGTH_COLUMN][0])
        # Each row is the difference of two reports, so it starts where the last one ended.
        edges = np.maximum.accumulate(np.concatenate([[self._last_end_ns], end]))
        self._last_end_ns = int(edges[-1])
        return edges[:-1], edges[1:]

    def _read_clocks(self) -> tuple[int, int]:
        both = ffi.new("uint64_t[2]")
        call("zeDeviceGetGlobalTimestamps", self._gpu.handle, both, both + 1)
        return both[0], both[1]
