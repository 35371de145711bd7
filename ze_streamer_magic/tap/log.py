"""Reads the logs that the tap writes: one per tracer and process."""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..recording.model import UNKNOWN, Device, Recording, Table, take
from . import open_library
from .log_cdef import ffi

# The kinds of record that follow KERNEL, COPY and FILL.
API_CALL, CODE, LIMIT, PROBLEM, DEVICE, MISTAKEN = range(3, 9)
RECORD = np.dtype(
    [(name, "i8") for name in ("start_ns", "end_ns", "call_ns", "submit_ns", "bytes")]
    + [("queue", "u8"), ("device", "V16")]
    + [(name, "u4") for name in ("name", "thread", "correlation", "kind")]
)


@dataclass
class Log:
    path: Path
    records: NDArray[np.void]  # of RECORD; a back end may correct them in place
    names: list[str]

    @classmethod
    def read(cls, path: Path) -> "Log":
        records = np.fromfile(path, RECORD, path.stat().st_size // RECORD.itemsize)
        # Read second, so that it has every name that the records use.
        names = path.with_suffix(".names").read_bytes().split(b"\0")
        return cls(path, records, [readable(name) for name in names])

    def problems(self) -> list[str]:
        """Why tracing failed or ended early, in the tracer's own short words."""
        return [self.names[name] for name in self.records["name"][self.records["kind"] == PROBLEM]]

    def code(self) -> Iterator[tuple[str, int, bytes]]:
        """The name, address and binary of each kernel that was caught."""
        with self.path.with_suffix(".code").open("rb") as binaries:
            for record in self.records[self.records["kind"] == CODE]:
                name, address = self.names[record["name"]], int(record["queue"])
                yield name, address, binaries.read(record["bytes"])

    def to_recording(self, device_for: Callable[[bytes], Device]) -> Recording:
        """`device_for` is given each distinct `device` field."""
        columns = {name: self.records[name] for name in RECORD.names or ()}
        launches = _where(columns, columns["kind"] < API_CALL)
        calls = _where(columns, columns["kind"] == API_CALL)
        device_keys, device = _factorize(launches["device"])
        table: Table = {
            "name": launches["name"].astype(np.int32),
            "kind": launches["kind"].astype(np.int8),
            "device": device.astype(np.int16),
            "queue": _factorize(launches["queue"])[1].astype(np.int32),
            "start_ns": launches["start_ns"].copy(),
            "end_ns": launches["end_ns"].copy(),
        }
        optional = {"call_ns": "i8", "submit_ns": "i8", "thread": "i4", "bytes": "i8"}
        for name, dtype in optional.items():
            if launches[name].any():
                table[name] = np.where(launches[name], launches[name].astype(dtype), UNKNOWN)
        api_calls = {}
        if len(calls["name"]):
            table["api_call"] = _rows_of(launches["correlation"], calls["correlation"])
            api_calls = {name: calls[name].astype(np.int32) for name in ("name", "thread")}
            api_calls |= {name: calls[name].copy() for name in ("start_ns", "end_ns")}
        notes = self._losses()
        return Recording(
            devices=[device_for(key.tobytes()) for key in device_keys],
            names=self.names,
            launches=take(table, np.argsort(table["start_ns"], kind="stable")),
            api_calls=api_calls,
            notes=notes,
            partial=bool(notes),
        )

    def _losses(self) -> list[str]:
        kinds, notes = self.records["kind"], []
        for notice in self.records[kinds == LIMIT]:
            are_calls = notice["bytes"] == API_CALL
            starts = self.records["start_ns"][kinds == API_CALL if are_calls else kinds < API_CALL]
            seconds = (notice["start_ns"] - starts.min(initial=notice["start_ns"])) / 1e9
            notes.append(
                f"Tracing stopped at its limit of {len(starts):,} "
                f"{'API calls' if are_calls else 'launches'}, {seconds:.3g} s after the first. "
                "The code ran on, but later ones are not counted."
            )
        if not self.path.stat().st_mode & stat.S_IWUSR:
            notes.append(
                f"Tracing stopped early: {self.path.parent.parent} is full. "
                "Free some space there, or set TMPDIR to another folder."
            )
        return notes


def read_logs(spool: Path, source: str) -> list[Log]:
    return [Log.read(path) for path in sorted(spool.glob(f"{source}-*.records"))]


def _where(table: Table, wanted: NDArray[np.bool_]) -> Table:
    return table if wanted.all() else take(table, wanted)


def _factorize(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Sorts only where the value changes, which is seldom."""
    words = np.ascontiguousarray(values).view(np.uint64).reshape(-1, values.itemsize // 8)
    changes = np.zeros(len(values), bool)
    changes[:1] = True
    for word in words.T:
        changes[1:] |= word[1:] != word[:-1]
    distinct, codes = np.unique(values[changes], return_inverse=True)
    return distinct, codes[np.cumsum(changes) - 1]


def _rows_of(wanted: NDArray[np.uint32], keys: NDArray[np.uint32]) -> NDArray[np.int32]:
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where((keys[rows] == wanted) & (wanted != 0), rows, UNKNOWN).astype(np.int32)


def readable(name: bytes) -> str:
    if name.startswith(b"_Z"):
        runtime = _cxx_runtime()
        demangled = runtime.__cxa_demangle(name, ffi.NULL, ffi.NULL, ffi.NULL)
        if demangled:
            # SYCL names a kernel after a type.
            name = ffi.string(demangled).removeprefix(b"typeinfo name for ")
            runtime.free(demangled)
    return name.decode(errors="replace")


@cache
def _cxx_runtime() -> Any:
    return open_library(ffi, "libstdc++.so.6")
