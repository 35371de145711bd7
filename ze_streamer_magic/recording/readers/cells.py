"""Reads a table's numbers, as a tool wrote them or as a spreadsheet saved them again."""

import csv
import re
from io import BytesIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# A spreadsheet translates the intercept layer's TRUE and FALSE into its user's language.
_TRUE = ("TRUE", "WAHR", "VRAI", "VERDADERO", "VERO", "VERDADEIRO", "WAAR", "PRAWDA", "ИСТИНА")
_FALSE = ("FALSE", "FALSCH", "FAUX", "FALSO", "ONWAAR", "FAŁSZ", "ЛОЖЬ")
_ABSENT = ("", "NAN", "-NAN", "N/A", "#N/A", "NA", "-")
_WORDS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0) | dict.fromkeys(_ABSENT, np.nan)

_ROWS_IN_TRIAL = 200
_DECORATION = re.compile(r"[\s'%’]")  # noqa: RUF001
# A mark that cannot be one between thousands: 0,123 or 1234,567 or 1,5 or 1,2345 or 1.234,567.
_DECIMAL_MARK = re.compile(
    r"-?(?:(?:0|\d{4,}|\d+[.,][\d.,]+)([.,])\d{3}|[\d.,]*([.,])(?!\d{3}$).+)"
)


class Cells:
    def __init__(self, rows: list[str], delimiter: str, width: int, line_numbers: list[int]):
        self._line_numbers = line_numbers
        trial = rows[:: len(rows) // _ROWS_IN_TRIAL + 1]
        self._decimal = _decimal_mark(trial, delimiter)
        self._frame = pd.read_csv(
            BytesIO("\n".join(rows).encode()),
            sep=delimiter,
            header=None,
            names=range(width),
            index_col=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            # With a decimal comma, 26.666 is thousands, which pandas would take for a fraction.
            dtype=None if self._decimal == "." else str,
        )

    def numbers(self, position: int, heading: str) -> NDArray[np.float64]:
        column = self._frame[position]
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64)
            return np.where(np.isfinite(values), values, np.nan)
        codes, texts = pd.factorize(column)
        numbers = [self._number(str(text)) for text in texts]
        if None in numbers:
            wrong = numbers.index(None)
            line = self._line_numbers[int(np.argmax(codes == wrong))]
            raise ValueError(f"on line {line}, {heading} is {texts[wrong]!r:.60}, not a number")
        return np.array([*numbers, np.nan], np.float64)[codes]

    def is_numeric(self, position: int) -> bool:
        """False for a column of remarks that somebody has added."""
        column = self._frame[position]
        first = column.first_valid_index()
        return first is not None and self._number(str(column.loc[first])) is not None

    def _number(self, text: str) -> float | None:
        text = _DECORATION.sub("", text).upper()
        if text in _WORDS:
            return _WORDS[text]
        thousands = "," if self._decimal == "." else "."
        if thousands in text and not re.fullmatch(
            rf"-?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{self._decimal}]\d*)?", text
        ):
            return None
        try:
            number = float(text.replace(thousands, "").replace(",", "."))
        except ValueError:
            return None
        return number if np.isfinite(number) else np.nan


def _decimal_mark(rows: list[str], delimiter: str) -> str:
    """What most cells that settle it say. The tools themselves write a point."""
    votes = {".": 0, ",": 0}
    for cells in csv.reader(rows, delimiter=delimiter, skipinitialspace=True):
        for cell in cells:
            cell = _DECORATION.sub("", cell[:40])
            if cell.count(".") > 1 or cell.count(",") > 1:
                votes["," if cell.count(".") > 1 else "."] += 1
            elif match := _DECIMAL_MARK.fullmatch(cell):
                votes[match[1] or match[2]] += 1
    return "," if votes[","] > votes["."] else "."
