"""Writes a profile in the JSON trace event format, which Perfetto opens."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from gzip import GzipFile
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..analysis import Analysis
from ..errors import GpuMetricsError
from ..recording.atomic import atomic_write
from ..recording.model import MEASURES, UNKNOWN, Device, Recording, Stream, Table, row_count
from .lanes import assign_lanes

_EVENTS_PER_WRITE = 2**14
# A C++ name can take kilobytes. Past this in all, only a kernel's first launch repeats it.
_DETAIL_BYTES = 2**25
# Shorter breaks between windows come from rounding.
_GAP_NS = 1000

_COUNTER_TITLES = {
    "eu_active_pct": "{unit} active (%)",
    "eu_stall_pct": "{unit} stall (%)",
    "busy_pct": "{unit} busy (%)",
    "occupancy_pct": "occupancy (%)",
    "matrix_pct": "{matrix_unit} active (%)",
    "read_gb_s": "read (GB/s)",
    "write_gb_s": "write (GB/s)",
    "clock_mhz": "clock (MHz)",
}


def write_trace(analysis: Analysis, path: Path) -> None:
    """Compressed if the name ends with .gz. Times count from the start of the profile."""
    recording = analysis.recording
    if row_count(recording.summaries) and not _timed_tables(recording):
        raise GpuMetricsError(
            "Cannot write a trace: this profile has each kernel's totals, but no timeline. "
            "Save it as .csv or .html."
        )
    trace = _Trace(analysis)
    about = {"start_ns": trace.origin_ns, "partial": recording.partial, "notes": analysis.notes}
    is_packed = path.name.lower().endswith(".gz")
    with (
        atomic_write(path) as file,
        GzipFile("", "wb", 1, file, mtime=0) if is_packed else nullcontext(file) as output,
    ):
        output.write(b'{"traceEvents":[')
        # Every event starts with a comma, which the first must not.
        for number, events in enumerate(trace.events()):
            output.write((events if number else events[1:]).encode())
        output.write(f'\n],"displayTimeUnit":"ns","metadata":{json.dumps(about)}}}\n'.encode())


def _timed_tables(recording: Recording) -> list[Table]:
    tables = [recording.launches, recording.api_calls, recording.regions]
    return list(filter(row_count, tables + [stream.windows for stream in recording.streams]))


@dataclass(frozen=True)
class _Placement:
    """Where each row of a table is drawn."""

    pid: NDArray[np.int64]
    tid: NDArray[np.int64]  # 0 for a row that is not


class _Trace:
    """A process for each device and for each rank's host, and a thread for each track.

    Perfetto adds its own number to every title, so ours stand in brackets.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._recording = recording = analysis.recording
        self._launch_rows = np.flatnonzero(analysis.kernel_rows >= 0)
        starts = [recording.launches["start_ns"][self._launch_rows]]
        starts += [t["start_ns"] for t in _timed_tables(recording) if t is not recording.launches]
        first_ns = [int(start.min()) for start in starts if len(start)]
        # Perfetto drops events before 0.
        self.origin_ns = min(first_ns + [recording.start_ns] * bool(recording.end_ns), default=0)
        self._pids: dict[str, int] = {}
        self._numbers = count(1)  # Perfetto takes a thread with its process's number for the main
        self._titles: list[dict[str, Any]] = []

    def events(self) -> Iterator[str]:
        recording = self._recording
        regions = self._place_on_host(recording.regions, "regions")
        calls = self._place_on_host(recording.api_calls, "driver calls")
        launches = self._place_launches()
        yield from self._slices(recording.regions, regions, self._host_heads("region"))
        yield from self._slices(recording.api_calls, calls, self._host_heads("api"))
        yield from self._slices(recording.launches, launches, self._launch_heads)
        yield from self._flows(calls, launches)
        for stream in recording.streams:
            if row_count(stream.windows):
                yield from self._counters(stream)
                yield from self._gaps(stream)
        for title in self._titles:
            yield ",\n" + json.dumps({"ph": "M", **title})

    def _process(self, title: str) -> int:
        if title not in self._pids:
            self._pids[title] = pid = next(self._numbers)
            self._titles.append({"name": "process_name", "pid": pid, "args": {"name": title}})
        return self._pids[title]

    def _device_process(self, index: int) -> int:
        device = self._recording.devices[index]
        return self._process(f"{device.name} (device {device.id})")

    def _thread(self, pid: int, title: str) -> int:
        tid = next(self._numbers)
        self._titles.append(
            {"name": "thread_name", "pid": pid, "tid": tid, "args": {"name": title}}
        )
        return tid

    def _place_launches(self) -> _Placement:
        def describe(device: int, rank: int, queue: int) -> tuple[int, str]:
            owner = "" if rank == UNKNOWN else f"rank {rank}, "
            return self._device_process(device), f"launches ({owner}queue {queue})"

        keys = ("device", "rank", "queue")
        return self._place(self._recording.launches, self._launch_rows, keys, describe, False)

    def _place_on_host(self, table: Table, content: str) -> _Placement:
        def describe(rank: int, thread: int) -> tuple[int, str]:
            pid = self._process("Host" if rank == UNKNOWN else f"Host (rank {rank})")
            return pid, f"{content} (thread {thread})"

        rows = np.flatnonzero(table["end_ns"] >= table["start_ns"] if table else ())
        return self._place(table, rows, ("rank", "thread"), describe, True)

    def _place(
        self,
        table: Table,
        rows: NDArray[np.intp],
        key_names: Iterable[str],
        describe: Callable[..., tuple[int, str]],
        may_nest: bool,
    ) -> _Placement:
        """Gives `rows` a track for each distinct key. `describe` names its process and title."""
        placement = _Placement(*np.zeros((2, row_count(table)), np.int64))
        if not len(rows):
            return placement
        keys = [table.get(name, np.full(row_count(table), UNKNOWN)) for name in key_names]
        start, end = table["start_ns"], table["end_ns"]
        rows = rows[np.lexsort([column[rows] for column in (-end, start, *reversed(keys))])]
        changes = np.any([np.diff(key[rows], prepend=key[rows[0]]) != 0 for key in keys], axis=0)
        track = np.cumsum(changes)
        lane = assign_lanes(track, start[rows], end[rows], may_nest=may_nest)
        _, examples, which = np.unique(track << 32 | lane, return_index=True, return_inverse=True)
        numbers = []
        for example in examples:
            pid, title = describe(*(int(key[rows[example]]) for key in keys))
            numbers.append((pid, self._thread(pid, title + ", overlapping" * bool(lane[example]))))
        placement.pid[rows], placement.tid[rows] = np.array(numbers)[which].T
        return placement

    def _host_heads(self, category: str) -> Callable[[Table, NDArray[np.intp]], NDArray[Any]]:
        def heads(table: Table, rows: NDArray[np.intp]) -> NDArray[Any]:
            used, which = np.unique(table["name"][rows], return_inverse=True)
            names = [self._recording.names[index] for index in used]
            return np.array([_members(name=name, cat=category) for name in names], object)[which]

        return heads

    def _launch_heads(self, table: Table, rows: NDArray[np.intp]) -> NDArray[Any]:
        kernels, of_row = self._analysis.kernels, self._analysis.kernel_rows[rows]
        brief, detailed = np.empty((2, len(kernels)), object)
        values = kernels[list(MEASURES)].to_numpy(float).round(2).tolist()
        described = zip(kernels.index, kernels["name"], kernels["kind"], values, strict=True)
        for row, (label, name, kind, measures) in enumerate(described):
            means = {k: v for k, v in zip(MEASURES, measures, strict=True) if np.isfinite(v)}
            brief[row] = _members(name=label, cat=kind)
            detailed[row] = _members(name=label, cat=kind, args={"name": name, "all_calls": means})
        if np.array([len(each) for each in detailed])[of_row].sum() <= _DETAIL_BYTES:
            return detailed[of_row]
        heads = brief[of_row]
        used, first = np.unique(of_row, return_index=True)
        heads[first] = detailed[used]
        return heads

    def _slices(
        self,
        table: Table,
        placement: _Placement,
        heads: Callable[[Table, NDArray[np.intp]], NDArray[Any]],
    ) -> Iterator[str]:
        rows = np.flatnonzero(placement.tid)
        if not len(rows):
            return
        # Of two that start together, the one that encloses the other must come first.
        rows = rows[np.lexsort((-table["end_ns"][rows], table["start_ns"][rows]))]
        start, end = table["start_ns"][rows], table["end_ns"][rows]
        yield from _events(
            '"ph":"X","pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f,%s',
            *(placement.pid[rows], placement.tid[rows], self._us(start), (end - start) / 1000),
            heads(table, rows),
        )

    def _flows(self, calls: _Placement, launches: _Placement) -> Iterator[str]:
        """An arrow from each driver call to each launch that it made."""
        table = self._recording.launches
        if "api_call" not in table or not len(calls.tid):
            return
        rows = np.flatnonzero((table["api_call"] != UNKNOWN) & (launches.tid > 0))
        call = table["api_call"][rows]
        leaves = self._recording.api_calls["start_ns"][call]
        # The clocks can be a few microseconds apart, and an arrow must not end before it starts.
        arrives = np.maximum(table["start_ns"][rows], leaves)
        is_drawn = (calls.tid[call] > 0) & (arrives <= table["end_ns"][rows])
        for phase, placement, row, moment in (
            ('"s"', calls, call, leaves),
            ('"f","bp":"e"', launches, rows, arrives),
        ):
            columns = (rows + 1, placement.pid[row], placement.tid[row], self._us(moment))
            yield from _events(
                f'"ph":{phase},"name":"launch","cat":"api","id":%d,"pid":%d,"tid":%d,"ts":%.3f',
                *(column[is_drawn] for column in columns),
            )

    def _counters(self, stream: Stream) -> Iterator[str]:
        """A value lasts until the next, so repeats are left out. JSON cannot say NaN."""
        windows, device = stream.windows, self._recording.devices[stream.device]
        names = [name for name in MEASURES if name in windows]
        # The last window comes twice, since a counter track ends at its last event.
        moments = np.r_[windows["start_ns"], windows["end_ns"][-1]]
        values = {name: np.r_[windows[name], windows[name][-1]].astype(float) for name in names}
        present = np.zeros(len(moments), np.int64)
        for bit, name in enumerate(names):
            rounded = values[name][:-1].round(2)
            is_new = np.r_[True, rounded[1:] != rounded[:-1], True]
            present |= (is_new & np.isfinite(values[name])).astype(np.int64) << bit
        pid = self._device_process(stream.device)
        for pattern in np.unique(present[present > 0]):
            rows = np.flatnonzero(present == pattern)
            chosen = [name for bit, name in enumerate(names) if pattern >> bit & 1]
            arguments = ",".join(f"{_counter_key(name, device)}:%.2f" for name in chosen)
            yield from _events(
                f'"ph":"C","name":"Device","pid":{pid},"ts":%.3f,"args":{{{arguments}}}',
                self._us(moments[rows]),
                *(values[name][rows] for name in chosen),
            )

    def _gaps(self, stream: Stream) -> Iterator[str]:
        """Marks where a counter track holds its last value for want of a newer one."""
        windows = stream.windows
        is_measured = np.zeros(row_count(windows), bool)
        for name in windows.keys() & MEASURES:
            is_measured |= np.isfinite(windows[name])
        start = np.r_[windows["start_ns"][0], windows["end_ns"][is_measured]]
        end = np.r_[windows["start_ns"][is_measured], windows["end_ns"][-1]]
        is_gap = end - start > _GAP_NS
        if is_gap.any():
            pid = self._device_process(stream.device)
            yield from _events(
                f'"ph":"X","name":"not sampled","cat":"gap","pid":{pid},'
                f'"tid":{self._thread(pid, "gaps in the counters")},"ts":%.3f,"dur":%.3f',
                self._us(start[is_gap]),
                (end - start)[is_gap] / 1000,
            )

    def _us(self, moment_ns: NDArray[np.int64]) -> NDArray[np.float64]:
        return (moment_ns - self.origin_ns) / 1000


def _counter_key(measure: str, device: Device) -> str:
    title = _COUNTER_TITLES[measure].format(unit=device.unit, matrix_unit=device.matrix_unit)
    return json.dumps(title).replace("%", "%%")


def _members(**members: Any) -> str:
    return json.dumps(members, separators=(",", ":"))[1:-1]


def _events(members: str, *columns: NDArray[Any]) -> Iterator[str]:
    """One event per row. A single `%` for thousands of them is far quicker than `json`."""
    template = ",\n{" + members + "}"
    for first in range(0, len(columns[0]), _EVENTS_PER_WRITE):
        block = [column[first : first + _EVENTS_PER_WRITE].tolist() for column in columns]
        yield template * len(block[0]) % tuple(chain.from_iterable(zip(*block, strict=True)))
