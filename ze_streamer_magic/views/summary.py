"""What the report on one run says, in order."""

import math

import numpy as np
from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.quantities import counted, duration, significant, whole
from ..recording.model import Device, Recording, Stream, row_count
from .breakdowns import breakdown_grids
from .document import SEPARATOR, Block, Headline, Remarks
from .tables import (
    MARK_MEANINGS,
    attributed,
    kernel_grid,
    leading,
    marks,
    measured,
    numbers,
)
from .wording import Words

DEFAULT_ROWS = 12
PARTIAL = "Partial result: the code failed or was interrupted, or collection ended early."


def report_blocks(analysis: Analysis, rows: int | None) -> list[Block]:
    """Each table is cut to `rows`; None shows all."""
    blocks: list[Block] = [headline(analysis)]
    if analysis.recording.partial:
        blocks.append(Remarks("warning", [PARTIAL]))
    if len(analysis.kernels):
        blocks.append(kernel_grid(analysis.kernels, words_of(analysis), rows))
    blocks.append(Remarks("reading", analysis.readings))
    blocks += breakdown_grids(analysis, words_of(analysis), rows)
    blocks.append(Remarks("note", analysis.notes))
    small_print = [_legend(analysis, rows), _method(analysis.recording)]
    blocks.append(Remarks("small print", [SEPARATOR.join(each) for each in small_print if each]))
    return blocks


def devices_in_use(analysis: Analysis) -> list[Device]:
    """Those that did something, or else all: a machine's other GPUs are sampled too."""
    used = set(analysis.kernels["device"].unique())
    devices = analysis.recording.devices
    return [device for device in devices if device.id in used] or devices


def words_of(analysis: Analysis) -> Words:
    return Words.of(devices_in_use(analysis))


def device_names(analysis: Analysis) -> str:
    names = [device.name for device in devices_in_use(analysis) if device.name]
    return ", ".join(
        name if names.count(name) == 1 else f"{names.count(name)} × {name}"
        for name in dict.fromkeys(names)
    )


def elapsed_ns(recording: Recording) -> float:
    """NaN for a file from a tool that does not state it."""
    return recording.end_ns - recording.start_ns or math.nan


def headline(analysis: Analysis) -> Headline:
    recording, kernels = analysis.recording, attributed(analysis.kernels)
    facts = []
    if any(stream.per_launch for stream in recording.streams):
        facts.append("query mode")
    if "rank" in kernels:
        facts.append(counted(kernels["rank"].nunique(), "rank"))
    if elapsed_ns(recording) > 0:
        facts.append(f"{duration(elapsed_ns(recording))} elapsed")
    if len(kernels):
        launches = counted(int(kernels["calls"].sum()), "launch")
        facts.append(f"{duration(kernels['time_ns'].sum())} in {launches}")
    else:
        facts.append("no kernels recorded")
    if math.isfinite(clock_mhz := mean_clock_mhz(kernels)):
        facts.append(f"{whole(clock_mhz)} MHz")
    if recording.joules:
        facts.append(f"{significant(sum(recording.joules.values()))} J")
    return Headline(device_names(analysis) or "GPU metrics", facts)


def mean_clock_mhz(kernels: DataFrame) -> float:
    clock, time = numbers(kernels, "clock_mhz"), numbers(kernels, "time_ns")
    known = np.isfinite(clock) & (time > 0)
    return float(np.average(clock[known], weights=time[known])) if known.any() else math.nan


def _legend(analysis: Analysis, rows: int | None) -> list[str]:
    shown = leading(analysis.kernels, rows)
    used = "".join(marks(shown))
    parts = [f"{mark} {meaning}" for mark, meaning in MARK_MEANINGS.items() if mark in used]
    if measured(shown, "eu_active_err"):
        parts.insert(0, "± is a 95% interval, in points")
    return parts


def _method(recording: Recording) -> list[str]:
    streams = [stream for stream in recording.streams if row_count(stream.windows)]
    parts = list(dict.fromkeys(map(_sampling, streams)))
    if recording.setup_ns or recording.drain_ns:
        parts.append(
            f"Profiler's own time, not counted above: {duration(recording.setup_ns)} setup, "
            f"{duration(recording.drain_ns)} drain"
        )
    return parts


def _sampling(stream: Stream) -> str:
    counters = stream.group or "Counters"
    if stream.per_launch:
        return f"Query mode: {stream.group or 'counters'} read around each launch"
    first = slice(1000)
    lengths = stream.windows["end_ns"][first] - stream.windows["start_ns"][first]
    return f"{counters} sampled every {duration(stream.period_ns or float(np.median(lengths)))}"
