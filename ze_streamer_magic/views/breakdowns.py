"""The report's further tables: time by region, by line of the cell, and by driver call."""

import numpy as np
from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.api_calls import api_call_table
from ..analysis.origins import line_table, region_table
from ..analysis.quantities import counted, duration, whole
from ..recording.model import row_count
from .document import Cell, Column, Grid
from .tables import (
    LONGEST_LABEL,
    add_remainder,
    add_time_remainder,
    number_column,
    numbers,
    time_columns,
    utilisation_columns,
)
from .wording import Words, shortened

_LONGEST_LINE = 72
_WHOLE_CELL_ROWS = 3  # A cell up to this many times a table's length is shown whole.


def breakdown_grids(analysis: Analysis, words: Words, rows: int | None) -> list[Grid]:
    recording, grids = analysis.recording, []
    if row_count(recording.regions):
        grids.append(_region_grid(region_table(analysis), words, rows))
    if recording.source and row_count(recording.lines):
        grids.append(_line_grid(line_table(analysis), words, rows))
    if row_count(recording.api_calls):
        grids.append(_api_grid(api_call_table(analysis), rows))
    return grids


def _longest(frame: DataFrame, rows: int | None) -> DataFrame:
    """The rows with the most time, in their own order."""
    order = np.argsort(-numbers(frame, "time_ns"), kind="stable")
    return frame.iloc[np.sort(order[:rows])]


def _work_columns(frame: DataFrame, words: Words) -> list[Column]:
    """Blank in a row that launched nothing."""
    columns = [
        number_column("Calls", frame, "calls", whole),
        *time_columns(frame),
        *utilisation_columns(frame, words),
    ]
    for row in np.flatnonzero(numbers(frame, "calls") == 0):
        for column in columns:
            column.cells[row] = Cell()
    return columns


def _region_grid(regions: DataFrame, words: Words, rows: int | None) -> Grid:
    shown = _longest(regions, rows)
    columns = [
        Column("Region", [Cell(shortened(path, LONGEST_LABEL)) for path in shown.index], "code"),
        number_column("Entries", shown, "entries", whole),
        number_column("On the host", shown, "host_ns", duration),
        *_work_columns(shown, words),
    ]
    if len(shown) < len(regions):
        add_remainder(columns, counted(len(regions) - len(shown), "more region"), {})
    return Grid(columns)


def _line_grid(lines: DataFrame, words: Words, rows: int | None) -> Grid:
    shown = lines
    if rows and len(lines) > _WHOLE_CELL_ROWS * rows:
        shown = _longest(lines[lines["calls"] != 0], rows)
    source = [Cell(shortened(text.expandtabs(4), _LONGEST_LINE)) for text in shown["source"]]
    columns = [
        Column("Line", [Cell(str(number), quiet=True) for number in shown.index]),
        Column("Source", source, "source"),
        *_work_columns(shown, words),
    ]
    if len(shown) < len(lines):
        add_remainder(columns, "", {"Source": counted(len(lines) - len(shown), "more line")})
    return Grid(columns)


def _api_grid(calls: DataFrame, rows: int | None) -> Grid:
    shown = calls.iloc[:rows]
    columns = [
        Column(
            "Driver call", [Cell(shortened(each, LONGEST_LABEL)) for each in shown.index], "code"
        ),
        number_column("Calls", shown, "calls", whole),
        *time_columns(shown),
        number_column("Average", shown, "avg_ns", duration),
        number_column("Longest", shown, "max_ns", duration),
    ]
    if len(shown) < len(calls):
        add_time_remainder(columns, calls.iloc[rows:], "function")
    return Grid(columns)
