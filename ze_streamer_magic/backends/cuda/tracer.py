"""Traces CUDA launches with CUPTI's activity API, whose callbacks are in the tap."""

import math
import os
import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ... import tap
from ...errors import GpuMetricsError
from ...options import Options
from ...recording.merge import merge
from ...recording.model import KERNEL, UNKNOWN, Device, Recording, row_count
from ...tap.layouts import as_c_layouts
from ...tap.log import read_logs
from . import causes
from .binding import cupti, driver, version
from .devices import is_at_rest, nvidia_device, start_driver, started_gpus
from .files import find_cupti
from .records import CALL_LAYOUTS, LAUNCH_LAYOUTS, NEWEST_VERSION, OLDEST_VERSION
from .tracer_cdef import ffi

SOURCE = "cuda"
NO_STALLS = "cuda.no-stalls"  # in the spool, where the sampler process may leave it
_INJECTION_VARIABLE = "CUDA_INJECTION64_PATH"
_STALL_PERIOD_NS, _CYCLES_PER_NS = 10_000, 1.7
_FUNCTION = re.compile(r"(cu(?:da)?[A-Z]\w+?)(?:_pt[sd][sz])?(?:_v\d+)*(?:_pt[sd][sz])?")


class CudaTracer:
    def __init__(self, options: Options, spool: Path) -> None:
        self._options, self._spool = options, spool
        self._tap = _open_tap()
        driver()  # without it, CUPTI 13.2 crashes the process
        self._cupti = find_cupti()

    def start(self) -> None:
        settings = _settings(self._options, self._spool, self._cupti)
        settings.may_detach = bool(settings.log2_stall_cycles) and is_at_rest()
        if error := self._tap.tap_cuda_start(settings):
            raise OSError(error, os.strerror(error))

    def is_idle(self) -> bool:
        return bool(self._tap.tap_cuda_is_idle())

    def stop(self) -> None:
        self._tap.tap_cuda_stop()

    def read(self) -> Recording:
        return read_recording(self._options, self._spool)


def trace_origins() -> None:
    with suppress(GpuMetricsError):
        _open_tap().tap_cuda_trace_origins()


def prepare_program(options: Options, spool: Path) -> dict[str, str]:
    if os.environ.get(_INJECTION_VARIABLE):
        raise GpuMetricsError(
            f"Cannot trace CUDA kernels: {_INJECTION_VARIABLE} names another profiler, and CUDA "
            f"takes one.\nRun: unset {_INJECTION_VARIABLE}"
        )
    tap.leave_program_settings(ffi, _settings(options, spool, find_cupti()), spool, SOURCE)
    return {_INJECTION_VARIABLE: str(tap.library_path())}


def read_recording(options: Options, spool: Path) -> Recording:
    known: dict[str, Device] = {}
    with suppress(GpuMetricsError):
        known = {gpu.device.uuid: gpu.device for gpu in started_gpus()}
    parts = []
    for log in read_logs(spool, SOURCE):
        part = log.to_recording(lambda uuid: known.get(uuid.hex()) or nvidia_device(uuid))
        _add_origins(part)
        _finish_calls(part, keep=options.api)
        problems = [text.partition(" ")[::2] for text in dict.fromkeys(log.problems())]
        part.notes += [causes.tracing_problem(what, int(number)) for what, number in problems]
        part.partial |= any(what in causes.LOSSES for what, _ in problems)
        if options.mode == "stalls" and row_count(part.launches):
            from .stalls import add_stalls

            add_stalls(part, log)
        parts.append(part)
    return merge([*parts, Recording()])


def try_tracing() -> tuple[bool, str]:
    """For a process of its own, since it starts the driver."""
    try:
        start_driver()
        with tempfile.TemporaryDirectory() as spool:
            tracer = CudaTracer(Options(), Path(spool))
            tracer.start()
            tracer.stop()
            problems = tracer.read().notes
        found = f"CUPTI {causes.release_of(version(cupti()))} in {find_cupti().parent}"
    except GpuMetricsError as error:
        return False, str(error)
    return not problems, "\n".join(problems) or found


def tap_clock() -> int:
    """The address of a C function that reads the recording's clock."""
    return int(ffi.cast("uintptr_t", _open_tap().tap_cuda_now_ns))


@cache
def _open_tap() -> Any:
    return tap.open_library(ffi, tap.library_path())


def _settings(options: Options, spool: Path, cupti_path: Path) -> Any:
    settings = ffi.new("struct tap_cuda_settings *")
    tap.fill_log_settings(settings.log, spool)
    settings.library = bytes(cupti_path)
    settings.oldest_version, settings.newest_version = OLDEST_VERSION, NEWEST_VERSION
    settings.layouts = as_c_layouts([*LAUNCH_LAYOUTS.values(), *CALL_LAYOUTS.values()])
    settings.traces_all_calls = options.api
    # Otherwise they wait for the first region, since they add a microsecond to each launch.
    settings.traces_origins = options.api or options.lines or options.mode == "stalls"
    if options.mode == "stalls" and not (spool / NO_STALLS).exists():
        cycles = (options.period_ns or _STALL_PERIOD_NS) * _CYCLES_PER_NS
        settings.log2_stall_cycles = round(math.log2(cycles))
    return settings


def _add_origins(recording: Recording) -> None:
    """Only the call that launched some work says when it was asked for, and on which thread."""
    launches, calls = recording.launches, recording.api_calls
    if not calls:
        return
    row, start = launches["api_call"], launches["start_ns"]
    called, returned = calls["start_ns"][row], calls["end_ns"][row]
    # A launch is handed over just before its call returns, but a copy's call may wait for it.
    handed_over = np.where(launches["kind"] == KERNEL, start, called)
    submitted = np.where(returned <= start, returned, handed_over)
    origins = {"call_ns": called, "submit_ns": submitted, "thread": calls["thread"][row]}
    for name, column in origins.items():
        launches[name] = np.where(row == UNKNOWN, UNKNOWN, column).astype(column.dtype)


def _finish_calls(recording: Recording, keep: bool) -> None:
    if not keep:
        recording.api_calls = {}
        recording.launches.pop("api_call", None)
    elif recording.api_calls:
        # CUPTI's names carry the release that last changed the function, as in cudaFree_v3020.
        for index in np.unique(recording.api_calls["name"]):
            if match := _FUNCTION.fullmatch(recording.names[index]):
                recording.names[index] = match[1]
