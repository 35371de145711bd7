"""Traces OpenCL launches through the tap, which hooks each runtime's dispatch table."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import tap
from ...options import Options
from ...recording.merge import merge
from ...recording.model import Device, Recording
from ...tap.log import DEVICE, Log, read_logs
from .. import cpu
from .functions import as_c_functions
from .tracer_cdef import ffi

if TYPE_CHECKING:
    from .queries import OpenClQueries

SOURCE = "opencl"
# A loader reads this as it starts, which is how the tap hears of a runtime that is loaded later.
_LAYERS = "OPENCL_LAYERS"
_UNITS_BY_VENDOR = {0x8086: ("EU", "XMX"), 0x10DE: ("SM", "tensor")}
_PROBLEMS = {
    "loaded unseen": "An OpenCL runtime was first loaded here, by a loader too old to announce it, "
    "so its kernels were not traced. Run this again.",
    "unsupported runtime": "An OpenCL runtime could not be traced: it is older than OpenCL 1.2, "
    "or its functions cannot be replaced.",
    "unfinished": "The program ended before some of its OpenCL work did, which is not counted.",
}
_program_queries: dict[Path, "OpenClQueries"] = {}  # by spool


class OpenClTracer:
    def __init__(self, options: Options, spool: Path) -> None:
        self._spool = spool
        self._tap = _open_tap()
        self._settings = _settings(options, spool)
        self._tap.tap_opencl_release_ended_queries()  # before any stream is opened
        self._queries = None
        if options.mode == "query":
            from .queries import CellQueries

            self._queries = CellQueries(options, self._settings.queries)

    def start(self) -> None:
        if error := self._tap.tap_opencl_start(self._settings):
            raise OSError(error, os.strerror(error))
        # Past os.environ, which stays the user's own, and says what to put back.
        os.putenv(_LAYERS, _layers_with_tap())

    def is_idle(self) -> bool:
        return bool(self._tap.tap_opencl_is_idle())

    def stop(self) -> None:
        if _LAYERS in os.environ:
            os.putenv(_LAYERS, os.environ[_LAYERS])
        else:
            os.unsetenv(_LAYERS)
        self._tap.tap_opencl_stop()

    def read(self) -> Recording:
        recording = _read_logs(self._spool)
        return self._queries.added_to(recording, self._spool) if self._queries else recording


def prepare_program(options: Options, spool: Path) -> dict[str, str]:
    settings = _settings(options, spool)
    if options.mode == "query":
        from .queries import OpenClQueries

        _program_queries[spool] = OpenClQueries(options, settings.queries)
    tap.leave_program_settings(ffi, settings, spool, SOURCE)
    return {_LAYERS: _layers_with_tap()}


def read_program(spool: Path) -> Recording:
    recording, queries = _read_logs(spool), _program_queries.pop(spool, None)
    return queries.added_to(recording, spool) if queries else recording


def _read_logs(spool: Path) -> Recording:
    return merge([_recording(log) for log in read_logs(spool, SOURCE) if len(log.records)])


@cache
def _open_tap() -> Any:
    return tap.open_library(ffi, tap.library_path())


def _layers_with_tap() -> str:
    return f"{os.environ.get(_LAYERS, '')}:{tap.library_path()}".lstrip(":")


def _settings(options: Options, spool: Path) -> Any:
    settings = ffi.new("struct tap_opencl_settings *")
    tap.fill_log_settings(settings.log, spool)
    settings.functions = as_c_functions(hook_all=options.api)
    settings.cpu_period_ns = cpu.period_ns(options)
    settings.logs_calls = options.api
    settings.catches_code = options.mode == "stalls"
    return settings


def _recording(log: Log) -> Recording:
    described = log.records[log.records["kind"] == DEVICE]
    devices = {
        uuid: _device(uuid.hex(), log.names[name].strip(), vendor)
        for uuid, name, vendor in described[["device", "name", "bytes"]].tolist()
    }
    recording = log.to_recording(devices.__getitem__)
    if problems := log.problems():
        recording.notes += [_PROBLEMS[problem] for problem in problems]
        recording.partial = True
    return recording


def _device(uuid: str, name: str, vendor: int) -> Device:
    if uuid == cpu.UUID:
        return cpu.device_named(name)
    return Device("", name, uuid, *_UNITS_BY_VENDOR.get(vendor, ("CU", "")))
