"""Takes each device on its own, so that none lends its counters to another's kernels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..recording.model import Recording, Stream, row_count
from .attribution import Attribution, Launches, attribute
from .groups import Groups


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
    start = table["start_ns"][rows]
    if (start[1:] < start[:-1]).any():
        order = np.argsort(start, kind="stable")
        rows, start = rows[order], start[order]
    is_own = with_launches & (groups.table["device"] == device)
    own_number = np.cumsum(is_own, dtype=np.int32) - 1
    launches = Launches(
        start, table["end_ns"][rows], own_number[groups.of_launch[rows]], int(is_own.sum())
    )
    return DeviceWork(
        device=device,
        launch_rows=rows,
        group_rows=np.flatnonzero(is_own),
        launches=launches,
        concurrent_ns=_concurrent_ns(launches, table["queue"][rows]),
        stream=stream,
        attribution=attribute(stream, launches) if stream else Attribution(),
    )


def _concurrent_ns(launches: Launches, queue: NDArray[np.int32]) -> NDArray[np.float64]:
    """Each group's time beside a launch on another queue."""
    if not len(queue) or (queue == queue[0]).all():
        return np.zeros(launches.groups)
    # Launches of one queue can overlap a little, which must not count: clip each to the next.
    by_queue = np.argsort(queue, kind="stable")
    start, end = launches.start[by_queue], launches.end[by_queue]
    follows = np.diff(queue[by_queue]) == 0
    end[:-1] = np.where(follows, np.minimum(end[:-1], start[1:]), end[:-1])
    edges = np.concatenate([start, end])
    order = np.argsort(edges, kind="stable")
    running = np.cumsum(np.where(order < len(start), 1, -1))
    crowded_until = np.empty(len(edges), np.int64)
    crowded_until[order] = np.r_[0, np.cumsum(np.diff(edges[order]) * (running[:-1] > 1))]
    crowded = crowded_until[len(start) :] - crowded_until[: len(start)]
    return np.bincount(launches.group[by_queue], crowded, launches.groups).astype(float)
