"""Streams stall samples to the spool, beside a GPU's counter windows."""

import threading
import time
from pathlib import Path

import numpy as np

from ...errors import describe
from ...recording.model import Metric, Table
from ..base import now_ns
from .devices import Gpu
from .groups import Group
from .stall_files import ADDRESS_MASK, KEYS, append_samples, leave_note, sums_by
from .streamer import Streamer, WindowStream

STALL_GROUP = "EuStallSampling"  # its rows are addresses, not windows
_ADDRESS_COLUMN, _ADDRESS_UNIT = "IP", 8
# The driver rounds this down to its slowest rate, at which each Xe core still takes about a
# million samples a second. Its buffer can fill in less time than passes between reads of windows.
STALL_PERIOD_NS, _POLL_S = 1_000_000, 0.004
_DELIVERY_S = 0.012  # the kernel driver looks for new samples every 10 ms
_MOST_READS = 16  # in a row; enough to empty the largest buffer
_SPANS_PER_DOUBLING = 4
_MOST_FINE_BYTES = 64 * 2**20


class StallStream:
    """Sums samples over spans of time, since they carry no time of their own.

    Spans are short just after new code was caught, which may have taken another's address. They
    then grow with its age, so that a long run takes little room.
    """

    def __init__(self, gpu: Gpu, group: Group, spool: Path) -> None:
        self._device, self._spool = gpu.device, spool
        self._reasons = [each.name for each in group.metrics if each.name != _ADDRESS_COLUMN]
        self._addresses = np.empty(0, np.int64)
        self._counts = np.empty((0, len(self._reasons)), np.int64)
        self._start_ns = self._end_ns = self._new_code_ns = now_ns()
        self._code_bytes = self._written_bytes = 0
        self._streamer = Streamer(gpu, group, STALL_PERIOD_NS, reports=1)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._streamer.close()

    def _run(self) -> None:
        try:
            self._write()  # no rows, but the names of the columns
            while not self._closing.wait(_POLL_S):
                self._poll()
            time.sleep(_DELIVERY_S)
            self._poll()
            self._write()
        except Exception as error:
            self._note(f"Stall sampling of {self._device.name} ended early. {describe(error)}")

    def _poll(self) -> None:
        had_overflowed = self._streamer.has_overflowed
        chunks = [self._streamer.read()]
        while self._streamer.has_more and len(chunks) < _MOST_READS:
            chunks.append(self._streamer.read())
        read_ns = now_ns()
        if self._has_new_code():
            self._new_code_ns = read_ns
        age_ns = max(self._start_ns - self._new_code_ns, 0)
        is_due = (self._end_ns - self._start_ns) * _SPANS_PER_DOUBLING > age_ns
        if not len(self._addresses):
            self._start_ns = self._end_ns
        elif is_due:
            self._write()
        for columns in filter(None, chunks):
            self._add(columns)
        self._end_ns = read_ns
        if self._streamer.has_overflowed and not had_overflowed:
            self._note(
                f"Some stall samples were lost on {self._device.name}, because they came faster "
                "than they were read. The shares rest on the others. Free a CPU core to avoid that."
            )

    def _has_new_code(self) -> bool:
        if self._written_bytes > _MOST_FINE_BYTES:
            return False
        before = self._code_bytes
        self._code_bytes = sum(path.stat().st_size for path in self._spool.glob("*.code"))
        return self._code_bytes != before

    def _add(self, columns: Table) -> None:
        addresses = (columns[_ADDRESS_COLUMN] * _ADDRESS_UNIT & ADDRESS_MASK).astype(np.int64)
        counts = np.column_stack([columns[name] for name in self._reasons]).astype(np.int64)
        self._addresses, self._counts = sums_by(
            np.concatenate([self._addresses, addresses]), np.concatenate([self._counts, counts])
        )

    def _write(self) -> None:
        rows = np.empty(len(self._addresses), [(name, "i8") for name in (*KEYS, *self._reasons)])
        columns = self._start_ns, self._end_ns, self._addresses, *self._counts.T
        for name, column in zip(rows.dtype.names or (), columns, strict=True):
            rows[name] = column
        self._written_bytes = append_samples(self._spool, self._device.uuid, rows)
        self._addresses, self._counts = self._addresses[:0], self._counts[:0]
        self._start_ns = self._end_ns

    def _note(self, text: str) -> None:
        leave_note(self._spool, self._device.uuid, text)


class WithStalls:
    """A GPU's windows, or the reason why it has none, and its stall samples."""

    def __init__(self, windows: WindowStream | str, stalls: StallStream) -> None:
        self._windows, self._stalls = windows, stalls
        self.group, self.period_ns, self.metrics = STALL_GROUP, 0, list[Metric]()
        if not isinstance(windows, str):
            self.group, self.period_ns = windows.group, windows.period_ns
            self.metrics = windows.metrics

    def read(self) -> Table:
        return {} if isinstance(self._windows, str) else self._windows.read()

    def close(self) -> list[str]:
        self._stalls.close()
        return [self._windows] if isinstance(self._windows, str) else self._windows.close()
