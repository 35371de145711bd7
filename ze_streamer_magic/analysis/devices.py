"""Takes each device on its own, so that none lends its counters to another's kernels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..recording.model import Recording, Stream, row_count
from .attribution import Attribution, Launches, attribute
from .attribution.result import Spans
from .attribution.rows import time_before
from .groups import Groups

_BLOCK = 500_000  # launches at a time, to bound the memory that millions take


@dataclass(frozen=True)
class DeviceWork:
    device: int  # index into Recording.devices
    launch_rows: NDArray[np.intp]  # of `launches` in the recording
    group_rows: NDArray[np.intp]  # of its groups in the kernel table
    launches: Launches
    concurrent_ns: NDArray[np.float64]  # per group
    stream: Stream | None
    attribution: Attribution


def analyse_devices(recording: Recording, groups: Groups) -> list[DeviceWork]:
    streams = {stream.device: stream for stream in recording.streams if row_count(stream.windows)}
    with_launches = np.zeros(len(groups.labels), bool)
    with_launches[groups.of_launch] = True
    with_launches[groups.size :] = False
    devices = sorted({*groups.table["device"][with_launches].tolist(), *streams})
    return [
        _analyse(recording, groups, with_launches, device, streams.get(device))
        for device in devices
    ]


def _analyse(
    recording: Recording,
    groups: Groups,
    with_launches: NDArray[np.bool_],
    device: int,
    stream: Stream | None,
) -> DeviceWork:
    table = recording.launches
    rows = np.flatnonzero((table["device"] == device) & groups.counted)
    own = slice(None) if len(rows) == row_count(table) else rows  # a slice copies nothing
    start = table["start_ns"][own]
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        own = rows = rows[order]
        start = start[order]
    is_own = with_launches & (groups.table["device"] == device)
    own_number = np.cumsum(is_own, dtype=np.int32) - 1
    launches = Launches(
        start, table["end_ns"][own], own_number[groups.of_launch[own]], int(is_own.sum())
    )
    return DeviceWork(
        device=device,
        launch_rows=rows,
        group_rows=np.flatnonzero(is_own),
        launches=launches,
        concurrent_ns=_concurrent_ns(launches, table["queue"][own]),
        stream=stream,
        attribution=attribute(stream, launches) if stream else Attribution(),
    )


def _concurrent_ns(launches: Launches, queue: NDArray[np.int32]) -> NDArray[np.float64]:
    """Each group's time beside a launch on another queue."""
    if not len(queue) or (queue == queue[0]).all():
        return np.zeros(launches.groups)
    start, end = launches.start, _clipped_ends(launches, queue)
    crowded = _crowded(start, end)
    summed = np.zeros(launches.groups)
    for at in range(0, len(start) if len(crowded.start) else 0, _BLOCK):
        block = slice(at, at + _BLOCK)
        inside = time_before(crowded, end[block]) - time_before(crowded, start[block])
        summed += np.bincount(launches.group[block], inside, launches.groups)
    return summed


def _clipped_ends(launches: Launches, queue: NDArray[np.int32]) -> NDArray[np.int64]:
    """Launches of one queue can overlap a little, which must not count: each ends at the next."""
    end, by_queue = launches.end.copy(), np.argsort(queue, kind="stable")
    for at in range(0, len(end), _BLOCK):
        rows = by_queue[at : at + _BLOCK + 1]
        follows = np.diff(queue[rows]) == 0
        earlier, later = rows[:-1][follows], rows[1:][follows]
        end[earlier] = np.minimum(end[earlier], launches.start[later])
    return end


def _crowded(start: NDArray[np.int64], end: NDArray[np.int64]) -> Spans:
    """The time in which more than one launch ran."""
    reached = np.maximum.accumulate(end)[:-1]
    joins = start[1:] < reached
    until = np.maximum.accumulate(np.minimum(end[1:], reached)[joins])
    since = start[1:][joins]
    since[1:] = np.maximum(since[1:], until[:-1])
    return Spans(since, until)
