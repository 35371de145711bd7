"""Counter windows on disk: the sampler writes them, so they outlive it, and its parent reads."""

import json
import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.base import CounterStream
from ..recording.compaction import compact
from ..recording.model import Device, Metric, Recording, Stream, Table, row_count, take

# A stream keeps two segments: all that came before, compacted, and its newest windows.
SEGMENT_BYTES = 80 * 2**20
_BLOCK_ROWS = 2048  # between rows and columns, a block at a time stays in the cache
_RECENT_NS = 250_000_000


class WindowWriter:
    def __init__(self, spool: Path, device: Device, stream: CounterStream) -> None:
        self._header = spool / f"{device.uuid}.stream"
        self._device, self._stream = device, stream
        self._dtype: np.dtype[Any] | None = None
        self._segment = 0
        self._compaction: threading.Thread | None = None

    def append(self, windows: Table) -> None:
        if self._dtype is None:
            self._dtype = np.dtype([(name, column.dtype) for name, column in windows.items()])
            self._write_header(self._dtype)
        with self._segment_path(self._segment).open("ab") as file:
            _write_rows(file, windows, self._dtype)
            is_full = file.tell() >= SEGMENT_BYTES
        if is_full and not (self._compaction and self._compaction.is_alive()):
            if self._segment:
                self._compaction = threading.Thread(
                    target=self._compact, args=[self._segment, self._dtype], daemon=True
                )
                self._compaction.start()
            self._segment += 1

    def close(self) -> None:
        if self._compaction:
            self._compaction.join()

    def _segment_path(self, number: int) -> Path:
        return self._header.with_suffix(f".{number:06}.windows")

    def _write_header(self, dtype: np.dtype[Any]) -> None:
        header = {
            "device": asdict(self._device),
            "group": self._stream.group,
            "period_ns": self._stream.period_ns,
            "metrics": [asdict(metric) for metric in self._stream.metrics],
            "columns": dtype.descr,
        }
        draft = self._header.with_suffix(".draft")
        draft.write_text(json.dumps(header))
        draft.replace(self._header)

    def _compact(self, last: int, dtype: np.dtype[Any]) -> None:
        """Replaces the segments up to `last` by one. A crash at any point loses none of them."""
        segments = [path for path in _segments(self._header) if path <= self._segment_path(last)]
        rows = SEGMENT_BYTES // dtype.itemsize
        windows = compact(_read_segments(segments, dtype), self._stream.metrics, rows)
        draft = self._header.with_suffix(".draft")
        with draft.open("wb") as file:
            _write_rows(file, windows, dtype)
        draft.replace(segments.pop())
        for path in segments:
            path.unlink()


def read_streams(spool: Path, start_ns: int, end_ns: int) -> Recording:
    """The windows that reach into the given time."""
    recording = Recording()
    for header in sorted(spool.glob("*.stream")):
        device, stream, dtype = _read_header(header)
        segments = _segments(header)
        windows = _read_segments(segments, dtype)
        first = np.searchsorted(windows["end_ns"], start_ns, "right")
        stream.windows = take(windows, slice(first, np.searchsorted(windows["start_ns"], end_ns)))
        stream.device = len(recording.devices)
        recording.devices.append(device)
        recording.streams.append(stream)
        if segments and segments[-1].name > f"{header.stem}.{1:06}.windows":
            recording.notes.append(
                f"To bound memory, similar neighbouring samples of {device.name} were merged. "
                "Means and sums over them are exact."
            )
    return recording


def recent_windows(spool: Path) -> list[tuple[Device, Table]]:
    """The last quarter of a second of each stream, while it is being written."""
    recent = []
    for header in sorted(spool.glob("*.stream")):
        device, stream, dtype = _read_header(header)
        for newest in _segments(header)[-1:]:
            written = newest.stat().st_size // dtype.itemsize
            wanted = min(written, _RECENT_NS // stream.period_ns + 1)
            rows = np.fromfile(newest, dtype, wanted, offset=(written - wanted) * dtype.itemsize)
            recent.append((device, {name: rows[name] for name in dtype.names or ()}))
    return recent


def _segments(header: Path) -> list[Path]:
    return sorted(header.parent.glob(f"{header.stem}.*.windows"))


def _read_header(path: Path) -> tuple[Device, Stream, np.dtype[Any]]:
    header = json.loads(path.read_text())
    metrics = [Metric(**metric) for metric in header["metrics"]]
    stream = Stream(0, {}, metrics, header["group"], header["period_ns"])
    return Device(**header["device"]), stream, np.dtype(list(map(tuple, header["columns"])))


def _write_rows(file: Any, windows: Table, dtype: np.dtype[Any]) -> None:
    for first in range(0, row_count(windows), _BLOCK_ROWS):
        block = take(windows, slice(first, first + _BLOCK_ROWS))
        rows = np.empty(row_count(block), dtype)
        for name, column in block.items():
            rows[name] = column
        file.write(rows.data)


def _read_segments(segments: list[Path], dtype: np.dtype[Any]) -> Table:
    capacity = sum(path.stat().st_size // dtype.itemsize for path in segments)
    windows = {name: np.empty(capacity, dtype[name]) for name in dtype.names or ()}
    filled = 0
    for path in segments:
        with path.open("rb") as file:
            while len(rows := np.fromfile(file, dtype, _BLOCK_ROWS)):
                # A compacted segment repeats those that a crash left beside it.
                if filled and rows["start_ns"][0] <= windows["start_ns"][0]:
                    filled = 0
                for name, column in windows.items():
                    column[filled : filled + len(rows)] = rows[name]
                filled += len(rows)
    return take(windows, slice(filled))
