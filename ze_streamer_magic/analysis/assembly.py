"""A kernel's instructions, with the stall samples that fell on each."""

from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, Series

from ..errors import GpuMetricsError
from ..recording.model import UNKNOWN, KernelCode, row_count
from . import Analysis

ACTIVE = "Active"
_SUGGESTIONS = 8


@dataclass(frozen=True)
class Assembly:
    label: str
    calls: int
    builds: int  # how many different binaries ran under this name
    frame: DataFrame
    reasons: list[str]  # the frame's columns of stall counts
    was_sampled: bool  # whether a sampler ran, even if nothing fell on this kernel
    is_disassembled: bool

    @property
    def samples(self) -> int:
        return int(self.frame["samples"].sum())

    def blocks(self) -> DataFrame:
        """By its first row: each run of one block's instructions, with its `end` and shares."""
        block = self.frame["block"].to_numpy(float)
        starts = np.flatnonzero(block != np.r_[np.nan, block[:-1]])  # NaN: a row stands alone
        shares = {
            name: np.add.reduceat(self.frame[name].to_numpy(), starts)
            for name in ("active_pct", "stall_pct")
        }
        return DataFrame({"end": np.r_[starts, len(block)][1:], **shares}, starts)

    def main_reasons(self) -> list[str]:
        """For each row, what it stalled on most; empty if it never did."""
        counts = np.c_[np.zeros(len(self.frame)), self.frame[self.reasons].to_numpy(float)]
        return np.array(["", *self.reasons], object)[counts.argmax(axis=1)].tolist()


def assembly(analysis: Analysis, kernel: str, build: int = 0) -> Assembly:
    """`kernel` is a label or a full name. Its builds count from the most sampled."""
    if not analysis.recording.code:
        raise GpuMetricsError(
            "This profile holds no kernel code. That takes an Intel or NVIDIA GPU, and "
            '--mode stalls or profile(mode="stalls"). If you had both, see its notes.'
        )
    rows = _rows_named(analysis.kernels, kernel)
    label, name = str(rows.index[0]), rows["name"].iloc[0]
    builds = [code for code in analysis.recording.code if code.name == name]
    if not builds:
        raise GpuMetricsError(
            f"The code of {label!r} was not caught. Copies, fills and launches that were recorded "
            "in a command list or a graph before profiling began have none."
        )
    if not (isinstance(build, int | np.integer) and 0 <= build < len(builds)):
        raise GpuMetricsError(f"{label!r} has builds 0 to {len(builds) - 1}, not {build!r}.")
    code = sorted(builds, key=lambda each: -_totals(each).sum())[build]
    return Assembly(
        label=label,
        calls=int(rows["calls"].sum()),
        builds=len(builds),
        frame=instruction_table(code),
        reasons=_reasons(code),
        was_sampled=bool(code.stalls),
        is_disassembled=bool(code.text),
    )


def instruction_table(code: KernelCode) -> DataFrame:
    """A row for each instruction, and for any other offset that was sampled."""
    nothing = np.empty(0, np.int64)
    known, sampled = (table.get("offset", nothing) for table in (code.instructions, code.stalls))
    offsets = np.union1d(known, sampled).astype(np.int64)
    known_rows, sampled_rows = np.searchsorted(offsets, known), np.searchsorted(offsets, sampled)

    def described(column: str) -> NDArray[np.int64]:
        values = np.full(len(offsets), UNKNOWN, np.int64)
        values[known_rows] = code.instructions.get(column, UNKNOWN)
        return values

    def counted(counts: NDArray[np.number]) -> NDArray[np.int64]:
        return np.bincount(sampled_rows, counts, len(offsets)).astype(np.int64)

    text = np.full(len(offsets), "", object)
    text[known_rows] = code.text or ""
    samples = counted(_totals(code))
    active = counted(code.stalls.get(ACTIVE, np.zeros(len(sampled))))
    total = samples.sum() or np.nan
    columns = {
        "offset": offsets,
        "block": _missing_as_nan(described("block")),
        "instruction": text,
        "samples": samples if code.stalls else np.full(len(offsets), np.nan),
        "active_pct": 100 * active / total,
        "stall_pct": 100 * (samples - active) / total,
        **{reason: counted(code.stalls[reason]) for reason in _reasons(code)},
    }
    if (described("line") != UNKNOWN).any():
        columns["file"] = np.array([*code.files, None], object)[described("file")]
        columns["line"] = _missing_as_nan(described("line"))
    return DataFrame(columns)


def _rows_named(kernels: DataFrame, kernel: str) -> DataFrame:
    """Of all devices and ranks, because samples are kept by name."""
    if not isinstance(kernel, str):
        raise GpuMetricsError(f"Name the kernel by a label of `kernels`, not by {kernel!r}.")
    names: Series[str] = kernels["name"]
    rows = kernels[names == names.get(kernel, kernel)]
    if len(rows):
        return rows
    labels = list(kernels.index[kernels["kind"] == "kernel"])
    similar = get_close_matches(kernel[:200], labels, _SUGGESTIONS, cutoff=0)
    raise GpuMetricsError(
        f"This profile has no kernel {kernel[:200]!r}. Give a label or a full name from its "
        f"`kernels`{': ' if similar else ''}{', '.join(map(repr, similar))}."
    )


def _reasons(code: KernelCode) -> list[str]:
    return [name for name in code.stalls if name not in ("offset", ACTIVE)]


def _totals(code: KernelCode) -> NDArray[np.float64]:
    counts = (column for name, column in code.stalls.items() if name != "offset")
    return sum(counts, np.zeros(row_count(code.stalls)))


def _missing_as_nan(values: NDArray[np.int64]) -> NDArray[np.number]:
    return np.where(values == UNKNOWN, np.nan, values) if (values == UNKNOWN).any() else values
