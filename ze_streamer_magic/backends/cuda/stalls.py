"""Turns the tap's PC samples and cubins into each kernel's code, with where it stalled."""

import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from ...errors import GpuMetricsError
from ...recording.model import KERNEL, KernelCode, Recording, Table
from ...tap.log import Log, readable
from .disassembly import add_instructions
from .tracer_cdef import ffi

_STALL = ffi.integer_const("TAP_CUDA_STALL")
_REASON_PREFIX, _ISSUING = "smsp__pcsamp_warps_issue_stalled_", "selected"
_SECTION_PREFIX = ".text."
_MOST_THREADS = 8
_NO_COUNTERS = (
    "An NVIDIA GPU samples either stalls or counters, so the counter columns are NaN. "
    "Run without --mode stalls for those."
)
_NO_BINARY = np.empty(0, np.uint8)


def add_stalls(recording: Recording, log: Log) -> None:
    samples = log.records[log.records["kind"] == _STALL]
    recording.notes.append(_NO_COUNTERS)
    reasons = {
        index: log.names[index].removeprefix(_REASON_PREFIX)
        for index in np.unique(samples["thread"]).tolist()
    }
    cubins = {checksum: cubin for _, checksum, cubin in log.code()}
    jobs = []
    for checksum in np.unique(samples["queue"]).tolist():
        own, cubin = samples[samples["queue"] == checksum], cubins.get(checksum)
        kernels = _kernels(own, cubin, log.names, reasons)
        recording.code += kernels.values()
        if cubin:
            jobs.append((cubin, kernels))
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        recording.notes += filter(None, pool.map(_disassemble, jobs))
    _add_unsampled(recording)


def _kernels(
    samples: NDArray[np.void], cubin: bytes | None, names: list[str], reasons: dict[int, str]
) -> dict[int, KernelCode]:
    """Those of one cubin, each by the index of one of its symbols."""
    symbols, first, symbol_of = np.unique(
        samples["correlation"], return_index=True, return_inverse=True
    )
    codes = [KernelCode(names[name], _NO_BINARY) for name in samples["name"][first]]
    offsets, owners = samples["start_ns"], np.arange(len(symbols))
    if cubin:
        elf = ELFFile(io.BytesIO(cubin))
        table: Any = next(elf.iter_sections("SHT_SYMTAB"))
        entries = [table.get_symbol(index) for index in symbols.tolist()]
        # A subroutine has a symbol of its own, but lies in its kernel's section.
        owners = np.array([entry["st_shndx"] for entry in entries])
        offsets = offsets + np.array([entry["st_value"] for entry in entries])[symbol_of]
        for code, section in zip(codes, map(elf.get_section, owners.tolist()), strict=True):
            code.name = readable(section.name.removeprefix(_SECTION_PREFIX).encode())
            code.binary = np.frombuffer(section.data(), np.uint8)
    kernels = {}
    for owner, row in zip(*np.unique(owners, return_index=True), strict=True):
        is_own = owners[symbol_of] == owner
        codes[row].stalls = _stall_table(offsets[is_own], samples[is_own], reasons)
        kernels[int(symbols[row])] = codes[row]
    return kernels


def _stall_table(
    offsets: NDArray[np.int64], samples: NDArray[np.void], reasons: dict[int, str]
) -> Table:
    distinct, row = np.unique(offsets, return_inverse=True)
    table = {"offset": distinct, "Active": np.zeros(len(distinct), np.int64)}
    for index, reason in reasons.items():
        counts = np.bincount(row, samples["bytes"] * (samples["thread"] == index), len(distinct))
        table["Active" if reason == _ISSUING else reason] = counts.astype(np.int64)
    return table


def _disassemble(job: tuple[bytes, dict[int, KernelCode]]) -> str | None:
    """Returns what went wrong."""
    try:
        add_instructions(*job)
    except GpuMetricsError as error:
        return str(error)
    return None


def _add_unsampled(recording: Recording) -> None:
    """A kernel may be too short for any sample to fall on it."""
    launches, sampled = recording.launches, {code.name for code in recording.code}
    for index in np.unique(launches["name"][launches["kind"] == KERNEL]):
        if recording.names[index] not in sampled:
            stalls = {name: np.empty(0, np.int64) for name in ("offset", "Active")}
            recording.code.append(KernelCode(recording.names[index], _NO_BINARY, stalls=stalls))
