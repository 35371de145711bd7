"""Adds each kernel's code to a recording, with its disassembly, source lines and stalls."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from ...errors import GpuMetricsError
from ...recording.model import KERNEL, UNKNOWN, Device, KernelCode, Recording, Table, take
from . import causes
from .caught_code import Load, read_loads
from .devices import find_gpus
from .iga import disassemble
from .stall_files import KEYS, read_notes, read_samples, sums_by
from .stall_owners import DELIVERY_NS, NOBODY, SEVERAL, Claim, owners

_NOTABLE_PCT = 1.0
_MOST_THREADS = 8
_STRAYS = {
    NOBODY: "fell outside the kernels whose code was caught: in other programs, in the driver's "
    "own kernels, or in command lists that were recorded before profiling began",
    SEVERAL: "fell at addresses that different kernels had at nearly the same time. Profile "
    "those kernels apart",
}
# Disassembling takes most of the time, and a cell tends to be run again.
_in_living_profiles = WeakValueDictionary[tuple[bytes, tuple[int, int]], KernelCode]()


@dataclass
class _Build:
    code: KernelCode
    load: Load  # one that has its module, if any has
    ip_version: tuple[int, int]


def add_kernel_code(recording: Recording, spool: Path) -> None:
    launches = take(recording.launches, recording.launches["kind"] == KERNEL)
    used = {index: recording.devices[index] for index in np.unique(launches["device"]).tolist()}
    for device in used.values():
        recording.notes += read_notes(spool, device.uuid)
    if not (loads := read_loads(spool)):
        return
    gpus = {gpu.device.uuid: gpu for gpu in find_gpus()}
    builds: dict[tuple[str, bytes], int] = {}
    found: list[_Build] = []
    for index, device in used.items():
        if device.uuid not in gpus:
            continue
        ip_version, claims = gpus[device.uuid].ip_version, []
        here = take(launches, launches["device"] == index)
        for load, ran in _with_launches(loads, here, recording.names):
            number = builds.setdefault((load.name, load.code), len(builds))
            if number == len(found):
                code = KernelCode(load.name, np.frombuffer(load.code, np.uint8))
                found.append(_Build(code, load, ip_version))
            elif load.module:
                found[number].load = load
            if load.address:
                claims.append(Claim(number, load.address, load.size, *ran))
        if (samples := read_samples(spool, device.uuid)) is not None:
            recording.notes += _add_stalls([each.code for each in found], samples, claims, device)
    recording.code += [build.code for build in found]
    if not all(build.load.address for build in found):
        recording.notes.append(causes.no_kernel_addresses())
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        recording.notes += filter(None, pool.map(_add_instructions, found))
    recording.notes += filter(None, map(_add_lines, found))


def _with_launches(
    loads: list[Load], launches: Table, names: list[str]
) -> list[tuple[Load, tuple[NDArray[np.int64], NDArray[np.int64]]]]:
    """The loads that ran, each with the starts and ends of the launches that may be its own."""
    launches = take(launches, np.argsort(launches["name"], kind="stable"))
    edges = np.searchsorted(launches["name"], np.arange(len(names) + 1))
    rows_of = {name: slice(*edges[index : index + 2]) for index, name in enumerate(names)}
    found = []
    for load in loads:
        named = take(launches, rows_of.get(load.name, slice(0)))
        start, end = named["start_ns"], named["end_ns"]
        is_own = (end >= load.caught_ns - DELIVERY_NS) & (start < load.replaced_ns)
        if len(load.threads) and "thread" in named:
            is_own &= np.isin(named["thread"], load.threads)
        if is_own.any():
            found.append((load, (start[is_own], end[is_own])))
    return found


def _add_stalls(
    builds: Sequence[KernelCode], samples: NDArray[np.void], claims: list[Claim], device: Device
) -> list[str]:
    reasons = [name for name in samples.dtype.names or () if name not in KEYS]
    counts = np.column_stack([samples[name] for name in reasons])
    owner, offsets = owners(samples, claims)
    order = np.argsort(owner)
    for number in {claim.build for claim in claims}:
        rows = order[slice(*np.searchsorted(owner, [number, number + 1], sorter=order))]
        own = np.column_stack([offsets[rows], counts[rows]])
        if earlier := builds[number].stalls:  # from another device
            own = np.vstack([own, np.column_stack(list(earlier.values()))])
        distinct, sums = sums_by(own[:, 0], own[:, 1:])
        builds[number].stalls = {"offset": distinct, **dict(zip(reasons, sums.T, strict=True))}
    shares = {key: 100 * counts[owner == key].sum() / max(counts.sum(), 1) for key in _STRAYS}
    return [
        f"Left out: {share:.0f}% of the stall samples of {device.name} {_STRAYS[key]}."
        for key, share in shares.items()
        if share >= _NOTABLE_PCT
    ]


def _add_instructions(build: _Build) -> str | None:
    """Returns what went wrong."""
    code, key = build.code, (build.load.code, build.ip_version)
    if not build.load.code:
        return causes.no_kernel_code()
    if known := _in_living_profiles.get(key):
        code.instructions = {name: known.instructions[name] for name in ("offset", "block")}
        code.text = known.text
    else:
        try:
            code.instructions, code.text = disassemble(*key)
        except GpuMetricsError as error:
            return str(error)
    _in_living_profiles[key] = code
    return None


def _add_lines(build: _Build) -> str | None:
    """Returns what went wrong."""
    code, module = build.code, build.load.module
    if not module:
        return None
    sampled = code.stalls.get("offset", np.empty(0, np.int64))
    instructions = code.instructions or {"offset": sampled, "block": np.full(len(sampled), UNKNOWN)}
    try:
        lines, code.files = module.lines(code.name, instructions["offset"])
    except Exception as error:  # pyelftools raises many kinds for DWARF that it does not know
        return f"Cannot read some kernels' source lines: {type(error).__name__}: {error}"
    if lines:
        code.instructions = instructions | lines
    return None
