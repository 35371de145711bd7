"""A first reading: what most likely holds a kernel or a run back, with the number that says so.

A reading is given only if it holds at the unfavourable end of the error bar. Every comparison with
NaN is false, so what was not measured supports nothing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from ..recording.model import Device, Recording, row_count
from .devices import DeviceWork
from .measures import with_derived_measures
from .quantities import counted, duration, significant, whole

Mask = NDArray[np.bool_]
Finding = tuple[float, str]  # the time at stake in nanoseconds, and a sentence

_MOST_LINES = 4
_NOTABLE_TIME_PCT = 10

_LEAST_COVERAGE_PCT, _MOST_CONCURRENT_PCT = 50, 20
_SAMPLES_PER_LONG_LAUNCH = 10
_MOSTLY_PCT, _FEW_THREADS_PCT, _MATRIX_AT_WORK_PCT, _MATRIX_UNUSED_PCT = 50, 10, 20, 5
_LEAST_TRAFFIC_GB_S, _LEAST_SHARE_OF_TOP_TRAFFIC = 10, 0.25
_SMALL_LAUNCH_NS, _MANY_LAUNCHES, _LAUNCH_COST_NS = 10_000, 100, 5_000
_LEAST_WAIT_PCT, _LEAST_LOSS_NS, _LEAST_LEAD_IN_NS, _GAPS_CITED = 30, 1_000_000, 50_000_000, 3
_LEAST_COPY_PCT = 20
_CLOCK_PARTS, _LEAST_CLOCK_WINDOWS, _MOST_CLOCK_WINDOWS, _LEAST_FALL_PCT = 8, 24, 8192, 8

_MATRIX_PRODUCT = re.compile(r"gemm|mat_?mul|addmm|bmm|conv(?:olution|_?[123]d)|attention|fmha")
_MATRIX_HELPER = re.compile(r"copy|reorder|pack|transpose|reduc|softmax")


@dataclass(frozen=True)
class _Verdicts:
    """The rows of the kernel table to which each reading applies. None has two."""

    copying: Mask
    small: Mask
    few_threads: Mask
    memory: Mask
    matrix_unused: Mask


def kernel_readings(recording: Recording, kernels: DataFrame) -> list[str]:
    """The `reading` column: a few words and a number, or nothing."""
    verdicts = _judge(recording, kernels)
    readings = [""] * len(kernels)
    for mask, words, column, spell in (
        (verdicts.copying, "time in copies", "time_ns", duration),
        (verdicts.small, "launches too small", "avg_ns", duration),
        (verdicts.few_threads, "too few threads", "eu_idle_pct", "{:.0f}% idle".format),
        (
            verdicts.few_threads & (_floats(kernels, "eu_idle_pct") < _MOSTLY_PCT),
            *("too few threads", "occupancy_pct", "{:.0f}% occupancy".format),
        ),
        (verdicts.memory, "waiting on memory", "eu_stall_pct", "{:.0f}% stall".format),
        (verdicts.matrix_unused, "matrix units unused", "matrix_pct", "{:.0f}%".format),
    ):
        values = _floats(kernels, column)
        for row in np.flatnonzero(mask):
            readings[row] = f"{words} ({spell(values[row])})"
    return readings


def run_readings(
    recording: Recording, kernels: DataFrame, devices: Sequence[DeviceWork]
) -> list[str]:
    """A few sentences, the one with the most time at stake first."""
    if kernels.empty and not devices:
        return []
    verdicts = _judge(recording, kernels)
    findings = [
        *_kernel_findings(recording, kernels, verdicts),
        *_small_launches(kernels, verdicts.small),
        *_copies(kernels, verdicts.copying),
    ]
    for read in (_host_waits, _falling_clock):
        # The ranks of a job tend to share a problem, and the worst case stands for all.
        on_each = [finding for work in devices for finding in read(recording, kernels, work)]
        findings += sorted(on_each)[-1:]
    return [sentence for _, sentence in sorted(findings, reverse=True)[:_MOST_LINES]]


def _floats(kernels: DataFrame, column: str) -> NDArray[np.float64]:
    return kernels[column].to_numpy(float)


def _traffic(kernels: DataFrame) -> NDArray[np.float64]:
    read, write = _floats(kernels, "read_gb_s"), _floats(kernels, "write_gb_s")
    return np.where(np.isnan(read) | np.isnan(write), np.fmax(read, write), read + write)


def _judge(recording: Recording, kernels: DataFrame) -> _Verdicts:
    kind, time = kernels["kind"].to_numpy(), _floats(kernels, "time_ns")
    is_copy, is_kernel = kind == "copy", kind == "kernel"
    copying = is_copy & (time[is_copy].sum() >= _LEAST_LOSS_NS)
    copying &= _floats(kernels, "time_pct")[is_copy].sum() >= _LEAST_COPY_PCT
    brief = _floats(kernels, "avg_ns") < _SMALL_LAUNCH_NS
    small = brief & ~copying & (_floats(kernels, "calls") >= _MANY_LAUNCHES)
    # A brief launch is mostly ramp, and counters cannot tell concurrent kernels apart.
    legible = is_kernel & ~brief & (_floats(kernels, "coverage_pct") >= _LEAST_COVERAGE_PCT)
    legible &= ~(_floats(kernels, "concurrent_pct") > _MOST_CONCURRENT_PCT)

    active_error, stall_error = _error(kernels, "eu_active_err"), _error(kernels, "eu_stall_err")
    idle_error = active_error + stall_error
    matrix, traffic = _floats(kernels, "matrix_pct"), _traffic(kernels)
    has_matrix = kernels["device"].isin([d.id for d in recording.devices if d.matrix_unit])
    is_product = _matrix_products(kernels, legible & has_matrix.to_numpy())
    # Matrix units can work at their peak while the rest of a unit reads as stalled and empty.
    plain = legible & np.where(np.isnan(matrix), ~is_product, matrix < _MATRIX_AT_WORK_PCT)

    occupancy = _floats(kernels, "occupancy_pct")
    sparse = (occupancy > 0) & (occupancy + idle_error < _FEW_THREADS_PCT)
    sparse &= _floats(kernels, "eu_active_pct") + active_error < _MOSTLY_PCT
    few_threads = plain & (sparse | (_floats(kernels, "eu_idle_pct") - idle_error >= _MOSTLY_PCT))
    memory = plain & ~few_threads & _moves_much(kernels, traffic, legible)
    memory &= _floats(kernels, "eu_stall_pct") - stall_error >= _MOSTLY_PCT
    # No product runs without moving a byte, so where both read zero, neither was counted.
    unused = is_product & ~few_threads & ~memory & ~((traffic == 0) & (matrix == 0))
    unused &= matrix + active_error < _MATRIX_UNUSED_PCT
    return _Verdicts(copying, small, few_threads, memory, unused)


def _error(kernels: DataFrame, column: str) -> NDArray[np.float64]:
    """Without an error bar, only launches that span many samples can be believed."""
    samples_per_launch = _floats(kernels, "sample_count") / _floats(kernels, "calls").clip(1)
    assumed = np.where(samples_per_launch >= _SAMPLES_PER_LONG_LAUNCH, 0, np.nan)
    stated = _floats(kernels, column)
    return np.where(np.isnan(stated), assumed, stated)


def _matrix_products(kernels: DataFrame, among: Mask) -> Mask:
    """Counters cannot show that a kernel could use the matrix units. Its name can."""
    found = among.copy()
    names = (name.lower() for name in kernels["name"].to_numpy()[among])
    found[among] = [bool(_MATRIX_PRODUCT.search(n) and not _MATRIX_HELPER.search(n)) for n in names]
    return found


def _moves_much(kernels: DataFrame, traffic: NDArray[np.float64], legible: Mask) -> Mask:
    """A recording does not hold the device's peak bandwidth, but its best kernel bounds it."""
    devices, _ = kernels["device"].factorize()
    top = np.zeros(len(kernels))
    np.fmax.at(top, devices[legible], traffic[legible])
    return traffic >= np.maximum(_LEAST_TRAFFIC_GB_S, _LEAST_SHARE_OF_TOP_TRAFFIC * top[devices])


def _kernel_findings(
    recording: Recording, kernels: DataFrame, verdicts: _Verdicts
) -> Iterator[Finding]:
    """One sentence for each reading, with the numbers of the longest kernel that has it."""
    for mask, sentence in (
        (verdicts.few_threads, _few_threads),
        (verdicts.memory, _memory),
        (verdicts.matrix_unused, _matrix_unused),
    ):
        if _floats(kernels, "time_pct")[mask].sum() >= _NOTABLE_TIME_PCT:
            rows = kernels[mask]
            device = next(each for each in recording.devices if each.id == rows["device"].iloc[0])
            others = f" The same holds for {counted(len(rows) - 1, 'more kernel')}."
            others *= len(rows) > 1
            fact, advice = sentence(rows.iloc[:1], device)
            yield rows["time_ns"].sum(), f"`{rows.index[0]}` {fact}.{others} {advice}."


def _few_threads(kernel: DataFrame, device: Device) -> tuple[str, str]:
    idle, occupancy = kernel["eu_idle_pct"].item(), kernel["occupancy_pct"].item()
    evidence = f"it fills {occupancy:.0f}% of the thread slots"
    if idle >= _MOSTLY_PCT:
        evidence = f"the {device.unit}s are {idle:.0f}% idle while it runs"
    return f"has too few threads: {evidence}", "Try more work-groups per launch"


def _memory(kernel: DataFrame, device: Device) -> tuple[str, str]:
    return (
        f"waits on memory: the {device.unit}s stall for {kernel['eu_stall_pct'].item():.0f}% of "
        f"its time while it moves {significant(_traffic(kernel).item())} GB/s",
        "Try fusing kernels, or a smaller data type",
    )


def _matrix_unused(kernel: DataFrame, device: Device) -> tuple[str, str]:
    return (
        f"leaves the {device.matrix_unit} units unused: they work for "
        f"{kernel['matrix_pct'].item():.0f}% of its time, "
        "though its name suggests a matrix product",
        "Try bfloat16 or float16",
    )


def _small_launches(kernels: DataFrame, small: Mask) -> Iterator[Finding]:
    calls, time = _floats(kernels, "calls"), _floats(kernels, "time_ns")
    count, total = calls[small].sum(), calls.sum()
    cost = time[small].sum() + count * _LAUNCH_COST_NS
    if count and 100 * cost >= _NOTABLE_TIME_PCT * time[calls > 0].sum():
        yield (
            cost,
            f"Launches are too small: {whole(count)} of {whole(total)} last "
            f"{duration(time[small].sum() / count)} on average. Try fusing or batching them.",
        )


def _copies(kernels: DataFrame, copying: Mask) -> Iterator[Finding]:
    if copying.any():
        time, percent, calls = (
            _floats(kernels, column)[copying].sum() for column in ("time_ns", "time_pct", "calls")
        )
        yield (
            time,
            f"Copies take {percent:.0f}% of the device's time: {duration(time)} in "
            f"{counted(int(calls), 'call')}. Try keeping the data on the device.",
        )


def _device_name(recording: Recording, work: DeviceWork) -> str:
    device = recording.devices[work.device]
    if len(recording.devices) > 1:
        return f"Device {device.id}"
    return "The device" if device.id == "cpu" else "The GPU"


def _host_waits(recording: Recording, kernels: DataFrame, work: DeviceWork) -> Iterator[Finding]:
    start, end = work.launches.start, work.launches.end
    if not len(start) or _ran_unseen_work(recording, kernels, work):
        return
    # Any cell takes a moment to reach its first launch.
    stated = recording.end_ns > recording.start_ns
    is_late = stated and start[0] - recording.start_ns >= _LEAST_LEAD_IN_NS
    origin = recording.start_ns if is_late else start[0]
    free_from = np.empty(len(end) + 1, np.int64)
    free_from[0] = origin
    np.maximum.accumulate(end, out=free_from[1:])
    span, gaps = free_from[-1] - origin, start - free_from[:-1]
    np.maximum(gaps, 0, out=gaps)
    least = max(_LEAST_LOSS_NS, span * _LEAST_WAIT_PCT / 100)
    if gaps.sum() >= least and "submit_ns" in recording.launches:
        # A launch that the driver had already handed over waited for something else.
        submit = recording.launches["submit_ns"][work.launch_rows]
        np.minimum(gaps, (submit - free_from[:-1]).clip(0), out=gaps, where=submit > 0)
    if (wait := gaps.sum()) < least:
        return
    cited: list[str] = []
    for _ in range(min(_GAPS_CITED, int(np.count_nonzero(gaps)))):
        row = gaps.argmax()
        elapsed = free_from[row] - (recording.start_ns if stated else origin)
        at = duration(elapsed) if elapsed else "the start"
        label = kernels.index[work.group_rows[work.launches.group[row]]]
        cited.append(f"{duration(gaps[row])} at {at}" + f" (before `{label}`)" * (not cited))
        gaps[row] = 0
    yield (
        wait,
        f"{_device_name(recording, work)} waited for the host for {duration(wait)} of "
        f"{duration(span)} ({100 * wait / span:.0f}%). "
        f"Longest {'gaps' if len(cited) > 1 else 'gap'}: {', '.join(cited)}.",
    )


def _ran_unseen_work(recording: Recording, kernels: DataFrame, work: DeviceWork) -> bool:
    """Whether the gaps between launches may not be gaps."""
    launched = int(np.count_nonzero(recording.launches["device"] == work.device))
    own = kernels["device"].to_numpy() == recording.devices[work.device].id
    return launched > len(work.launch_rows) or "unattributed" in kernels["kind"].to_numpy()[own]


def _falling_clock(recording: Recording, _: DataFrame, work: DeviceWork) -> Iterator[Finding]:
    if not work.stream or "clock_mhz" not in work.stream.windows:
        return
    step = row_count(work.stream.windows) // _MOST_CLOCK_WINDOWS + 1
    windows: dict[str, Any] = {name: each[::step] for name, each in work.stream.windows.items()}
    # A device with little to do lowers its clock, and that costs nothing.
    loaded = (with_derived_measures(windows)["busy_pct"] >= _MOSTLY_PCT) & (
        windows["clock_mhz"] > 0
    )
    if loaded.sum() < _LEAST_CLOCK_WINDOWS:
        return
    *earlier, last = np.array_split(windows["clock_mhz"][loaded], _CLOCK_PARTS)
    best = max(earlier, key=lambda part: float(np.median(part)))
    high, low = np.median(best), np.median(last)
    fall = 1 - low / high
    if 100 * fall >= _LEAST_FALL_PCT and np.quantile(last, 0.75) < np.quantile(best, 0.25):
        yield (
            fall * step * (windows["end_ns"] - windows["start_ns"])[loaded].sum(),
            f"{_device_name(recording, work)}'s clock fell under load, from {whole(high)} to "
            f"{whole(low)} MHz ({100 * fall:.0f}%). Check its power limit and cooling.",
        )
