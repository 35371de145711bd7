"""The kernels that the tap caught at launch, on Level Zero and on OpenCL."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...recording.model import KERNEL
from ...tap.log import CODE, Log, read_logs
from . import zebin

FOREVER_NS = 2**63 - 1
_CATCHES_AFTER_LAUNCH = {"level_zero": False, "opencl": True}
_LARGEST_KERNEL = 2**20  # assumed only where the driver does not give the code


@dataclass
class Load:
    """A kernel at one address of one process."""

    name: str
    address: int  # 0 if the driver does not tell
    code: bytes  # empty if it does not
    module: zebin.Module | None
    threads: NDArray[np.uint32]  # those of its process that launched kernels, if known
    caught_ns: int
    size: int = 0
    replaced_ns: int = FOREVER_NS  # when other code took its place


def read_loads(spool: Path) -> list[Load]:
    modules: dict[bytes, zebin.Module] = {}
    loads = []
    for source, is_late in _CATCHES_AFTER_LAUNCH.items():
        for log in read_logs(spool, source):
            own = list(_loads(log, _times(log, is_late), modules))
            _measure(own)
            # Each device has its own addresses, and the log does not say whose these are.
            devices = log.records["device"][log.records["kind"] == KERNEL]
            if (devices == devices[:1]).all():
                _mark_replaced([load for load in own if load.address])
            loads += own
    return loads


def _times(log: Log, is_late: bool) -> list[int]:
    """For each piece of code, a moment before its first launch."""
    records = log.records
    times = records["start_ns"][records["kind"] == CODE]
    if is_late:
        calls = np.sort(np.append(records["call_ns"][records["kind"] == KERNEL], 0))
        times = calls[np.searchsorted(calls, times, "right") - 1]
    return times.tolist()


def _loads(log: Log, times: list[int], modules: dict[bytes, zebin.Module]) -> Iterator[Load]:
    """A record holds a kernel's own code, or its module, or only a module that later ones use."""
    records = log.records
    threads = np.unique(records["thread"][(records["kind"] == KERNEL) & (records["thread"] > 0)])
    earlier: list[zebin.Module] = []
    for (name, address, code), caught_ns in zip(log.code(), times, strict=True):
        if code.startswith(zebin.MAGIC):
            if code not in modules:
                modules[code] = zebin.Module(code)
            earlier.append(modules[code])
            code = modules[code].code(name)
        if name:
            module = next((each for each in earlier[::-1] if _holds(each, name, code)), None)
            code = module.code(name) if module else code
            yield Load(name, address, code, module, threads, caught_ns)


def _holds(module: zebin.Module, name: str, code: bytes) -> bool:
    found = module.code(name)
    return found == code if code and found else bool(found)


def _measure(loads: list[Load]) -> None:
    addresses = np.unique([load.address for load in loads])
    gaps = np.diff(addresses, append=addresses[-1:] + _LARGEST_KERNEL).clip(max=_LARGEST_KERNEL)
    for load in loads:
        load.size = len(load.code) or int(gaps[np.searchsorted(addresses, load.address)])


def _mark_replaced(loads: list[Load]) -> None:
    starts = np.array([load.address for load in loads], np.uint64)
    ends = starts + np.array([load.size for load in loads], np.uint64)
    for row, load in enumerate(loads):
        overlaps = (starts[row + 1 :] < ends[row]) & (ends[row + 1 :] > starts[row])
        if overlaps.any():
            load.replaced_ns = loads[row + 1 + int(overlaps.argmax())].caught_ns
