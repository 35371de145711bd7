"""Turns the tap's readings of the workers' clocks into windows of `busy_pct`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...options import Options
from ...recording.model import Recording, Stream, Table
from . import UUID, period_ns

READING = np.dtype([(name, "i8") for name in ("time_ns", "used_ns", "waited_ns", "cores")])
Readings = NDArray[np.void]
_NOTABLE_WAIT, _SHORTEST_NOTABLE_WAIT_NS = 0.2, 5_000_000


def add_stream(recording: Recording, options: Options, spool: Path) -> None:
    if not period_ns(options):
        recording.notes.append(
            f"Kernels ran on the CPU, but only device {options.device_id} was to be sampled. "
            "Use --device cpu."
        )
        return
    processes = [each for each in map(_read, spool.glob("cpu-*.clocks")) if len(each) > 1]
    if not processes:
        recording.notes.append(
            "How busy the CPU was is not measured: the runtime's threads could not be told apart. "
            "That takes glibc, and a sandbox that allows get_robust_list and process_vm_readv."
        )
        return
    windows = busy_windows(processes)
    period = int(np.median(windows["end_ns"] - windows["start_ns"]))
    device = [device.uuid for device in recording.devices].index(UUID)
    recording.streams.append(Stream(device, windows, period_ns=period, shares_clock=True))
    used, waited = (sum(each[name][-1] for each in processes) for name in ("used_ns", "waited_ns"))
    if waited > max(used * _NOTABLE_WAIT, _SHORTEST_NOTABLE_WAIT_NS):
        recording.notes.append(
            f"Other threads or programs held the cores for {waited / (used + waited):.0%} of the "
            "time that the kernels wanted them. That lengthens the kernels, and shows as idle."
        )
    if options.group:
        recording.notes.append(f"The CPU has no metric groups, so {options.group} is not in use.")


def busy_windows(processes: Sequence[Readings]) -> Table:
    """The processes share the cores, so their time adds up."""
    edges = np.empty(0, np.int64)
    for times in sorted((each["time_ns"] for each in processes), key=lambda times: times[0]):
        edges = np.r_[edges, times[times > edges[-1]] if len(edges) else times]
    used_ns = np.zeros(len(edges))
    for each in processes:
        times, origin = each["time_ns"], edges[0]  # a float cannot hold a whole timestamp
        first, stop = np.searchsorted(edges, times[[0, -1]])
        used = np.interp(edges[first : stop + 1] - origin, times - origin, each["used_ns"])
        used_ns[first : stop + 1] += np.diff(used, prepend=each["used_ns"][0])
    cores = max(int(each["cores"].max()) for each in processes)
    busy_pct = 100 * used_ns[1:] / (np.diff(edges) * cores)
    return {"start_ns": edges[:-1], "end_ns": edges[1:], "busy_pct": busy_pct.astype(np.float32)}


def _read(path: Path) -> Readings:
    return np.fromfile(path, READING, path.stat().st_size // READING.itemsize)
