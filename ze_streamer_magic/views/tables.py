"""The report's tables. A column appears only where something in it was measured."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from ..analysis.quantities import (
    UNMEASURED,
    counted,
    duration,
    half_width,
    share,
    significant,
    tenths,
    whole,
)
from . import palette
from .document import Cell, Column, Grid
from .wording import Words, capitalized, printable, shortened

LONGEST_LABEL = 64
CONCURRENT_MARK, UNSAMPLED_MARK = "†", "‡"
MARK_MEANINGS = {
    CONCURRENT_MARK: "ran beside launches on another queue",
    UNSAMPLED_MARK: "part of its time was not sampled",
}
_NOTABLE_PCT = 10
_USUAL_COLUMNS = (
    *("calls", "time_ns", "avg_ns", "occupancy_pct"),
    *("eu_active_pct", "eu_stall_pct", "eu_idle_pct", "matrix_pct"),
)


def numbers(frame: DataFrame, column: str) -> NDArray[np.float64]:
    """A column as floats, all NaN if the frame has none of that name."""
    if column not in frame:
        return np.full(len(frame), np.nan)
    return frame[column].to_numpy(float, na_value=np.nan)


def measured(frame: DataFrame, column: str) -> bool:
    return bool(np.isfinite(numbers(frame, column)).any())


def only_busy(frame: DataFrame) -> NDArray[np.bool_]:
    """The rows from a device that cannot split busy into active and stall."""
    return np.isfinite(numbers(frame, "busy_pct")) & np.isnan(numbers(frame, "eu_active_pct"))


def attributed(kernels: DataFrame) -> DataFrame:
    """All rows but those for activity outside any launch."""
    return kernels[kernels["kind"] != "unattributed"]


def leading(kernels: DataFrame, count: int | None) -> DataFrame:
    """The first `count` kernels. Activity outside any launch is never cut off."""
    if count is None:
        return kernels
    return kernels[(np.arange(len(kernels)) < count) | (kernels["kind"] == "unattributed")]


def kernel_grid(
    kernels: DataFrame, words: Words, top: int | None, *, picked: str | None = None, also: str = ""
) -> Grid:
    """`also` names a column to show even if it is none of the usual ones."""
    shown = leading(kernels, top)
    columns = [Column("Kernel", _labels(shown), "code")]
    for column in ("rank", "device"):
        if column in kernels and kernels[column].nunique() > 1:
            columns.append(Column(column.title(), [Cell(str(each)) for each in shown[column]]))
    columns += [
        number_column("Calls", shown, "calls", whole),
        *time_columns(shown),
        number_column("Average", shown, "avg_ns", duration),
        *utilisation_columns(shown, words),
        *_resource_columns(shown),
        *_further_columns(shown, words, also),
        *_word_columns(shown, {"Main stall": "main_stall", "Reading": "reading"}),
    ]
    if len(shown) < len(kernels):
        add_time_remainder(columns, attributed(kernels.iloc[top:]), "kernel")
    return Grid(columns, list(shown.index).index(picked) if picked in shown.index else None)


def marks(kernels: DataFrame) -> list[str]:
    has_counters = np.isfinite(numbers(kernels, "busy_pct"))
    concurrent = numbers(kernels, "concurrent_pct") >= _NOTABLE_PCT
    unsampled = has_counters & (numbers(kernels, "coverage_pct") <= 100 - _NOTABLE_PCT)
    return [
        CONCURRENT_MARK * bool(beside) + UNSAMPLED_MARK * bool(missed)
        for beside, missed in zip(concurrent, unsampled, strict=True)
    ]


def number_column(
    header: str, frame: DataFrame, column: str, spell: Callable[[float], str], tooltip: str = ""
) -> Column:
    errors = numbers(frame, column.removesuffix("_pct") + "_err").tolist()
    cells = [
        Cell(spell(value), half_width(error)) if math.isfinite(value) else _UNMEASURED_CELL
        for value, error in zip(numbers(frame, column).tolist(), errors, strict=True)
    ]
    return Column(header, cells, tooltip=tooltip)


_UNMEASURED_CELL = Cell(UNMEASURED, tooltip="not measured", quiet=True)


def time_columns(frame: DataFrame) -> list[Column]:
    shares = numbers(frame, "time_pct").tolist()
    bars = [Cell(bar=[(each, palette.TIME)] if math.isfinite(each) else ()) for each in shares]
    return [
        number_column("Time", frame, "time_ns", duration),
        number_column("Share", frame, "time_pct", share),
        Column("", bars, "bar"),
    ]


def utilisation_columns(frame: DataFrame, words: Words) -> list[Column]:
    unit = words.unit
    # A matrix product at its peak reads as stalled, so the matrix share stands next to stall.
    candidates = {
        "eu_active_pct": ("active", f"the {unit}s issued instructions"),
        "eu_stall_pct": ("stall", f"the {unit}s held threads, and all of them waited"),
        "matrix_pct": (words.matrix, f"the {words.matrix} units worked; can read as stall"),
        "busy_pct": ("busy", f"the {unit}s had work"),
        "eu_idle_pct": ("idle", f"the {unit}s had no work"),
    }
    unsplit = only_busy(frame)
    if not unsplit.any():
        del candidates["busy_pct"]
    columns: list[Column] = []
    for column, (name, meaning) in candidates.items():
        explains_stall = column == "matrix_pct" and words.matrix_reads_as_stall and bool(columns)
        if measured(frame, column) or explains_stall:
            header = name if columns or column == "matrix_pct" else f"{unit} {name}"
            tooltip = f"Share of the time in which {meaning}"
            columns.append(
                number_column(f"{capitalized(header)} %", frame, column, tenths, tooltip)
            )
    stacks = zip(
        numbers(frame, "eu_active_pct").tolist(),
        numbers(frame, "eu_stall_pct").tolist(),
        np.where(unsplit, numbers(frame, "busy_pct"), np.nan).tolist(),
        strict=True,
    )
    colors = (palette.ACTIVE, palette.STALL, palette.BUSY)
    bars = [
        Cell(bar=[part for part in zip(stack, colors, strict=True) if math.isfinite(part[0])])
        for stack in stacks
    ]
    return [*columns, Column("", bars, "bar")] if columns else []


def add_time_remainder(columns: list[Column], rest: DataFrame, noun: str) -> None:
    totals = {
        "Calls": whole(numbers(rest, "calls").sum()),
        "Time": duration(numbers(rest, "time_ns").sum()),
        "Share": share(numbers(rest, "time_pct").sum()),
    }
    add_remainder(columns, counted(len(rest), f"more {noun}"), totals)


def add_remainder(columns: list[Column], title: str, totals: dict[str, str]) -> None:
    """Sums up the rows that were cut off in one more. `totals` go under their headers."""
    texts = totals | {columns[0].header: title}
    for column in columns:
        column.cells.append(Cell(texts.get(column.header, ""), quiet=True))


def _labels(kernels: DataFrame) -> list[Cell]:
    rows = zip(kernels.index, marks(kernels), kernels.to_dict("records"), strict=True)
    return [
        Cell(shortened(str(label), LONGEST_LABEL), mark, tooltip=_details(row))
        for label, mark, row in rows
    ]


def _details(row: dict[Any, Any]) -> str:
    lines = [printable(row["name"])]
    if math.isfinite(row["min_ns"]):
        lines.append(f"Launches last {duration(row['min_ns'])} to {duration(row['max_ns'])}")
    if row["sample_count"] > 0:
        lines.append(
            f"{counted(int(row['sample_count']), 'sample')} cover {share(row['coverage_pct'])} "
            f"of its time; {share(row['shared_pct'])} is in samples shared with other kernels"
        )
    return "\n".join(lines)


def _resource_columns(kernels: DataFrame) -> list[Column]:
    columns = []
    if measured(kernels, "occupancy_pct"):
        tooltip = "Occupancy: the share of thread slots in use"
        columns.append(number_column("Occup. %", kernels, "occupancy_pct", whole, tooltip))
    traffic = DataFrame({"gb_s": numbers(kernels, "read_gb_s") + numbers(kernels, "write_gb_s")})
    if measured(traffic, "gb_s"):
        spell = whole if traffic["gb_s"].max() >= 100 else tenths
        columns.append(number_column("GB/s", traffic, "gb_s", spell, "Memory read and written"))
    return columns


def _further_columns(kernels: DataFrame, words: Words, column: str) -> list[Column]:
    if column not in kernels or column in _USUAL_COLUMNS:
        return []
    if column == "max_ns":
        return [number_column("Longest", kernels, column, duration)]
    header = capitalized(words.measures().get(column, column))
    return [number_column(header, kernels, column, significant)]


def _word_columns(kernels: DataFrame, columns: dict[str, str]) -> list[Column]:
    texts = {
        header: [each if isinstance(each, str) else "" for each in kernels[column]]
        for header, column in columns.items()
        if column in kernels
    }
    return [
        Column(header, [Cell(text) for text in column], "words")
        for header, column in texts.items()
        if any(column)
    ]
