"""Finds the tables in a tool's output, among its titles and warnings.

Not plain CSV: one file holds several tables, and most tools leave the commas in a name unquoted.
"""

import csv
import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..intel_metrics import SPELLINGS
from .cells import Cells

MAX_COLUMNS = 2000
MAX_TABLES = 5000

_HEADER = re.compile(
    r"""(?:[^,;\t|]{0,40}[,;\t|])?[ "']*(kernel|function ?name|function)[ "']*([,;\t|])"""
    r"""(?![ "']*\d)""",  # a row for a kernel that is called `kernel`
    re.I,
)
_TITLE = re.compile(r"""[ "']*(==|.{0,40}Performance (Counter )?Timing)""")
_TOTAL = re.compile(r"((grand )?total\w?|gesamt\w*|summe):?", re.I)
_KNOWN_COLUMNS = (
    *("Calls", "Time (ns)", "Time (%)", "Min (ns)", "Max (ns)", "EU Active (%)", "EU Stall (%)"),
    *("GpuTime", "QueryBeginTime", "GlobalInstanceId", "Device", "SubDeviceId", "ReportReason"),
    *("ReportLost", "ReportError", "ReportInconsistent"),
    *(name for spellings in SPELLINGS.values() for name in spellings),
)
_PROPER_SPELLING = {name.lower().replace(" ", ""): name for name in _KNOWN_COLUMNS}


@dataclass
class Section:
    """One table. Its rows are kept as text until a column is asked for."""

    titles: str  # the titles since the table before
    delimiter: str
    subject: str  # what the rows are: "kernel", "function" or "functionname"
    name_position: int
    headings: list[str]  # of the other columns, without their units
    units: dict[str, str]  # by heading
    kernels: list[str] = field(default_factory=list)  # as the file spells them
    rows: list[str] = field(default_factory=list)  # without the kernel
    line_numbers: list[int] = field(default_factory=list)
    is_cut: bool = False

    def column(self, heading: str) -> NDArray[np.float64]:
        """NaN where a cell is empty. Raises ValueError for one that is not a number."""
        return self._cells.numbers(self.headings.index(heading), heading)

    def checked(self, heading: str, most: float, *, whole: bool = False) -> NDArray[np.float64]:
        """A column whose values, where present, must lie between 0 and `most`."""
        values = self.column(heading)
        is_wrong = (values < 0) | (values > most) | (whole & (np.floor(values) < values))
        if is_wrong.any():
            row = int(is_wrong.argmax())
            raise ValueError(
                f"on line {self.line_numbers[row]}, {heading} cannot be {values[row]:.15g}. If a "
                "spreadsheet has changed how numbers are written, open the tool's own file"
            )
        return values

    def is_numeric(self, heading: str) -> bool:
        return self._cells.is_numeric(self.headings.index(heading))

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.rows, self.delimiter, len(self.headings), self.line_numbers)

    def add(self, line: str, number: int, is_last: bool) -> None:
        line = line.rstrip(" " + self.delimiter)
        if line.count('"') % 2 and line.lstrip().startswith('"') and not is_last:
            raise ValueError(f"line {number} opens a quote that it does not close")
        surplus = line.count(self.delimiter) - len(self.headings)
        if surplus >= 0 and not self.name_position and line[-1:].isalnum():
            *pieces, row = line.split(self.delimiter, surplus + 1)
            # The usual row, which needs no CSV parser: a name, and then bare numbers.
            if '"' not in row and row.lstrip()[:1].isdigit() and not _ends_in_number(pieces):
                return self._keep(self.delimiter.join(pieces), row, number)
        return self._add_cells(_split(line, self.delimiter, number), number, is_last)

    def _add_cells(self, cells: list[str], number: int, is_last: bool) -> None:
        first, width = self.name_position, len(self.headings)
        if not any(re.fullmatch(r"-?[0-9][0-9.,eE+ '%\u00a0\u202f-]*", c) for c in cells[1:]):
            self._note_units(cells)
        elif len(cells) > width:
            end = len(cells) - width + first
            if _ends_in_number(cells[first:end]):
                raise ValueError(f"line {number} has more cells than its header. Name every column")
            row = self.delimiter.join(map(_quoted, cells[:first] + cells[end:]))
            self._keep(_quoted(", ".join(cells[first:end])), row, number)
        elif is_last:
            self.is_cut = True
        elif len(cells) > 2:
            raise ValueError(f"line {number} has {len(cells)} cells, and its header {width + 1}")

    def _note_units(self, cells: list[str]) -> None:
        """The intercept layer gives units a row of their own. Any other text is not the table's."""
        if not self.rows and "ns" in map(str.lower, cells) and not cells[0]:
            units = zip(self.headings, cells[self.name_position + 1 :], strict=False)
            self.units |= dict(reversed(list(units)))

    def drop_total(self) -> None:
        """Drops a last row in which somebody has added up the others."""
        heading = next(filter(self.units.__contains__, ("Calls", "GpuTime")), None)
        if heading and len(self.rows) > 1 and _TOTAL.fullmatch(self.kernels[-1].strip(' "')):
            *others, last = np.nan_to_num(self.column(heading))
            if last in (0, sum(others)):
                del self.kernels[-1], self.rows[-1], self.line_numbers[-1], self._cells

    def _keep(self, kernel: str, row: str, number: int) -> None:
        self.kernels.append(kernel)
        self.rows.append(row)
        self.line_numbers.append(number)


def find_sections(text: str) -> list[Section]:
    sections: list[Section] = []
    section, header = None, ""
    titles: list[str] = []
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        if match := _HEADER.match(line):
            # Older versions of unitrace repeat the header for each launch.
            if section is None or line != header:
                section, header = _section(match, number, "\n".join(titles)), line
                sections.append(section)
                titles = []
            if len(sections) > MAX_TABLES:
                raise ValueError(f"it has more than {MAX_TABLES} tables")
        elif ("==" in line or "Timing" in line) and _TITLE.match(line):
            section = None
            titles.append(line[:200])
        elif section and line:
            section.add(line, number, is_last=number == len(lines))
    for section in sections:
        section.drop_total()
    return sections


def _section(header: re.Match[str], number: int, titles: str) -> Section:
    subject, delimiter = header[1], header[2]
    cells = _split(header.string, delimiter, number)
    if len(cells) > MAX_COLUMNS:
        raise ValueError(f"line {number} has more than {MAX_COLUMNS} columns")
    position = int(subject not in cells[0])
    columns = [_heading_and_unit(cell) for cell in cells[:position] + cells[position + 1 :]]
    return Section(
        titles=titles,
        delimiter=delimiter,
        subject=subject.lower().replace(" ", ""),
        name_position=position,
        headings=[heading for heading, _ in columns],
        units=dict(reversed(columns)),
    )


def _heading_and_unit(cell: str) -> tuple[str, str]:
    heading, _, unit = cell.partition("[")
    heading = heading.strip()
    # The vendor's names start with a capital, which keeps them apart from our own columns.
    if not heading.startswith("max_"):
        heading = heading[:1].upper() + heading[1:]
    return _PROPER_SPELLING.get("".join(heading.lower().split()), heading), unit.rstrip("]")


def _split(line: str, delimiter: str, number: int) -> list[str]:
    """The cells of a line, without the empty ones that a spreadsheet pads it with."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"line {number} cannot be split into cells: {error}") from error
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _ends_in_number(name_pieces: list[str]) -> bool:
    """No name with commas in it ends so. The row has a cell too many instead."""
    return len(name_pieces) > 1 and name_pieces[-1].strip().isdigit()


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
