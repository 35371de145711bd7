"""Traces Level Zero launches with PTI View, whose callbacks are in the tap."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ... import tap
from ...errors import GpuMetricsError
from ...options import Options
from ...recording.merge import merge
from ...recording.model import Device, Recording
from ...tap.layouts import as_c_layouts
from ...tap.log import read_logs
from ..base import now_ns
from . import causes
from .devices import Gpu, find_gpus
from .pti_faults import correct
from .pti_files import Pti, find_pti
from .pti_records import API_CALL_LAYOUT, LAUNCH_LAYOUTS
from .queries import Queries
from .tracer_cdef import ffi

SOURCE = "level_zero"
_GET_PTI = "Run: pip install --upgrade intel-pti"
_FIRST_COMPLETE_PTI = (0, 16)
_FIRST_FRUGAL_PTI, _MOST_LAUNCHES_BEFORE = (1, 1), 2_000_000  # earlier ones keep each one's name
_loaded_pti: list[Pti | None] = []  # empty until the tap has loaded one
_program_queries: dict[Path, Queries | None] = {}  # by spool


class LevelZeroTracer:
    def __init__(self, options: Options, spool: Path) -> None:
        self._spool, self._start_ns = spool, 0
        self._tap = _open_tap()
        self._gpus = _gpus()  # first, because PTI aborts the process if it finds no driver
        self._settings = _settings(options, spool)
        self._queries = _add_queries(self._settings, options)
        if not _loaded_pti:
            pti = _add_libraries(self._settings, spool)
            _check(self._tap.tap_level_zero_load(self._settings))
            _loaded_pti.append(pti)
        self.pti = _loaded_pti[0]
        _limit_launches(self._settings, self.pti)

    def start(self) -> None:
        self._start_ns = now_ns()
        _check(self._tap.tap_level_zero_start(self._settings))

    def is_idle(self) -> bool:
        return bool(self._tap.tap_level_zero_is_idle())

    def stop(self) -> None:
        self._tap.tap_level_zero_stop()

    def read(self) -> Recording:
        recording = _recording(self._spool, self._gpus, self.pti, self._start_ns)
        return self._queries.added_to(recording, self._spool) if self._queries else recording


def prepare_program(options: Options, spool: Path) -> None:
    settings = _settings(options, spool)
    _program_queries[spool] = _add_queries(settings, options)
    _limit_launches(settings, _add_libraries(settings, spool))
    tap.leave_program_settings(ffi, settings, spool, SOURCE)


def read_program(spool: Path) -> Recording:
    recording, queries = _recording(spool, [], find_pti(), 0), _program_queries.pop(spool, None)
    return queries.added_to(recording, spool) if queries else recording


@cache
def _open_tap() -> Any:
    return tap.open_library(ffi, tap.library_path())


_gpus = cache(find_gpus)


def _settings(options: Options, spool: Path) -> Any:
    settings = ffi.new("struct tap_level_zero_settings *")
    tap.fill_log_settings(settings.log, spool)
    settings.layouts = as_c_layouts([*LAUNCH_LAYOUTS, *[API_CALL_LAYOUT] * options.api])
    settings.catches_code = options.mode == "stalls"
    return settings


def _add_queries(settings: Any, options: Options) -> Queries | None:
    return Queries(_gpus(), options, settings.queries) if options.mode == "query" else None


def _add_libraries(settings: Any, spool: Path) -> Pti | None:
    pti = find_pti()
    settings.libraries = [bytes(path) for path in pti.libraries(spool)] if pti else []
    # torch.profiler relies on what PTI sets when it loads, and PTI loads only once.
    settings.keeps_variables = find_spec("torch") is not None
    return pti


def _limit_launches(settings: Any, pti: Pti | None) -> None:
    if pti and pti.version < _FIRST_FRUGAL_PTI:
        settings.log.limit = min(settings.log.limit, _MOST_LAUNCHES_BEFORE)


def _check(problem: Any) -> None:
    if problem:
        raise GpuMetricsError(_explain(ffi.string(problem).decode(errors="replace")))


def _explain(problem: str) -> str:
    """The tap's short words for a failure, as a message."""
    if problem == "not installed":
        return f"Kernel names and times need Intel's PTI library, which is missing.\n{_GET_PTI}"
    if problem in ("old driver", "the loader has no tracing layer") or "symbol: ze" in problem:
        return causes.old_driver()
    if problem == "another client":
        return "Kernels were traced only until the program started a profiler of its own."
    if problem == "context ended":
        return (
            "A context was destroyed while kernels were running. PTI drops a launch that ends at "
            "that moment, so a few may be missing."
        )
    return f"Cannot trace kernels with Intel's PTI library: {problem}.\n{_GET_PTI}"


def _recording(spool: Path, gpus: list[Gpu], pti: Pti | None, start_ns: int) -> Recording:
    known = {gpu.device.uuid: gpu for gpu in gpus}
    notes = []

    def device_for(uuid: bytes) -> Device:
        gpu = known.get(uuid.hex())
        if gpu and gpu.has_tiles:
            notes.append(
                f"Kernels that span all tiles of {gpu.device.name} get no counters. Start Python "
                "with ZE_FLAT_DEVICE_HIERARCHY=FLAT, which makes each tile a device."
            )
        return gpu.device if gpu else Device("", "Intel GPU", uuid.hex())

    parts = []
    for log in read_logs(spool, SOURCE):
        notes += correct(log, spool, start_ns, pti.version if pti else ())
        notes += map(_explain, log.problems())
        parts.append(log.to_recording(device_for))
    if parts and pti and pti.version < _FIRST_COMPLETE_PTI:
        notes.append(
            f"PTI {'.'.join(map(str, pti.version))} misses the launches of newer SYCL runtimes, "
            f"so kernels may be missing.\n{_GET_PTI}"
        )
    return merge([*parts, Recording(notes=notes)])
