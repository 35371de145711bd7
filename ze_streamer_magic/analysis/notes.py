"""What the user should know about the numbers: a few sentences, never one per kernel."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from ..recording.model import Recording
from .devices import DeviceWork
from .groups import UNATTRIBUTED, Groups
from .quantities import counted, duration, share

_NAMED = 3
_NOTABLE_PCT = 1.0


def analysis_notes(
    recording: Recording, groups: Groups, devices: Sequence[DeviceWork], kernels: DataFrame
) -> list[str]:
    notes = list(_left_out(groups))
    unsampled = [recording.devices[work.device].id for work in devices if not work.stream]
    # Where nothing was sampled, whatever collected the recording has said why.
    if 0 < len(unsampled) < len(devices):
        notes.append(
            f"No counters were sampled on device {', '.join(unsampled)}, so kernels there have "
            "times only."
        )
    for work in devices:
        device = recording.devices[work.device]
        own = kernels.iloc[work.group_rows]
        found = [
            *_inseparable(work, own, has_queries=device.unit == "EU"),
            *_unsampled(work, own),
            *_concurrent(work, own),
            *_unattributed(work),
        ]
        notes += [f"Device {device.id}: {each}" if len(devices) > 1 else each for each in found]
    return notes


def _left_out(groups: Groups) -> Iterator[str]:
    rows = groups.of_launch[~groups.counted]
    if len(rows):
        labels = [groups.labels[row] for row in np.unique(rows).tolist()]
        yield (
            f"Left out of all totals: {counted(len(rows), 'launch')} of {_some(labels)}, whose "
            "times cannot be true, such as a duration longer than the run. In `launches`, "
            "`counted` is False for them."
        )


def _inseparable(work: DeviceWork, kernels: DataFrame, has_queries: bool) -> Iterator[str]:
    if work.attribution.inseparable.any():
        query = ", or read counters around each launch with --mode query" if has_queries else ""
        yield (
            f"The samples cannot tell {_subject(kernels, work.attribution.inseparable)} from "
            "neighbouring kernels, so the counters there are NaN. Run the code more often with "
            f"--repeat N, or sample with a shorter --period{query}."
        )


def _unsampled(work: DeviceWork, kernels: DataFrame) -> Iterator[str]:
    if not work.stream or not work.attribution.groups or not kernels["time_ns"].sum():
        return
    missed = (kernels["sample_count"] == 0).to_numpy()
    if missed.any():
        yield f"No sample covers {_subject(kernels, missed)}, so the counters there are NaN."
    if not missed.all() and kernels["time_ns"][~missed].sum():
        seen = kernels[~missed]
        lost = 100 - np.average(seen["coverage_pct"], weights=seen["time_ns"])
        if lost >= _NOTABLE_PCT:
            yield (
                f"Samples are missing for {share(lost)} of the measured kernels' time, which is "
                "taken to be like the rest. See coverage_pct."
            )


def _concurrent(work: DeviceWork, kernels: DataFrame) -> Iterator[str]:
    overlapping = (kernels["concurrent_pct"] >= 5 * _NOTABLE_PCT).to_numpy()
    if work.stream and overlapping.any():
        yield (
            f"Several queues ran at once during {_subject(kernels, overlapping)}. Each kernel gets "
            "its own part of the device's counters, and times add up to more than the wall time. "
            "See concurrent_pct."
        )


def _unattributed(work: DeviceWork) -> Iterator[str]:
    if stray := work.attribution.unattributed:
        yield (
            f"The device was busy for {duration(stray['time_ns'])} outside any traced launch: "
            "another process, the desktop, or work that was not traced. It is in the row "
            f"{UNATTRIBUTED}. What ran at the same time as a kernel counts towards that kernel."
        )


def _subject(kernels: DataFrame, chosen: NDArray[np.bool_]) -> str:
    percent = kernels["time_pct"][chosen].sum()
    return f"{_some(kernels.index[chosen].tolist())} ({share(percent)} of kernel time)"


def _some(labels: list[str]) -> str:
    named, others = ", ".join(labels[:_NAMED]), len(labels) - _NAMED
    return f"{named} and {others:,} more" if others > 0 else named
