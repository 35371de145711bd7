"""Two runs side by side: a DataFrame that shows itself as a table and a chart."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pandas import NA, DataFrame

from ..analysis import Analysis
from ..analysis.comparison import LEAST_NOISE_PCT, comparison_table
from ..analysis.quantities import UNMEASURED, counted, duration, whole
from . import palette
from .document import SEPARATOR, Block, Cell, Column, Grid, Headline, Remarks
from .report import blocks_bundle, with_chart
from .summary import DEFAULT_ROWS, headline, mean_clock_mhz, words_of
from .tables import LONGEST_LABEL, add_remainder, measured, numbers
from .wording import Words, capitalized, printable, shortened

if TYPE_CHECKING:
    from .figure import Chart

WITHIN_NOISE_MARK, UNKNOWN_NOISE_MARK = "≈", "?"
_MARK_MEANINGS = {
    WITHIN_NOISE_MARK: f"within the noise: a 95% interval, or {LEAST_NOISE_PCT}% of the time",
    UNKNOWN_NOISE_MARK: "noise unknown: it takes two launches in each run",
}
_NOTABLE_CLOCK_CHANGE = 0.03
_SIDES = ("before", "after")


@dataclass(frozen=True)
class _Runs:
    """What is shown of the runs themselves. It keeps no recording alive."""

    blocks: list[Block]
    words: Words
    columns: list[str]


class Comparison(DataFrame):
    """One row per kernel of either run. Any frame derived from it is a plain DataFrame."""

    _metadata = ["_runs"]  # noqa: RUF012
    _runs: _Runs

    def chart(self, top: int | None = None) -> Chart:
        """Each kernel's time before and after, and the change with its noise."""
        from .comparison_chart import comparison_chart

        rows = self.iloc[: top or DEFAULT_ROWS]
        return comparison_chart(rows, _changes(rows))

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if list(self.columns) != self._runs.columns:
            return {}  # changed in place, so pandas shows it
        bundle = blocks_bundle([*self._runs.blocks, *_table_blocks(self, self._runs.words)])
        png = self.chart().png() if len(self) else b""
        return with_chart(bundle, png, "Each kernel's time before and after")


def comparison(before: Analysis, after: Analysis) -> Comparison:
    frame = Comparison(comparison_table(before, after))
    frame._runs = _Runs(_run_blocks(before, after), words_of(after), list(frame.columns))
    return frame


def _run_blocks(before: Analysis, after: Analysis) -> list[Block]:
    runs = {"Before": before, "After": after}
    headlines = {name: headline(run) for name, run in runs.items()}
    blocks: list[Block] = [
        Headline(name, [each.title, *each.facts]) for name, each in headlines.items()
    ]
    warnings = [
        f"The run {name.lower()} is partial, so its calls and times may fall short."
        for name, run in runs.items()
        if run.recording.partial
    ]
    old, new = (mean_clock_mhz(run.kernels) for run in runs.values())
    if abs(new - old) > _NOTABLE_CLOCK_CHANGE * old > 0:
        warnings.append(
            f"The clock went from {whole(old)} to {whole(new)} MHz, which alone can change a "
            f"kernel's time by {_signed_percent(100 * (old / (new or math.nan) - 1))}."
        )
    return [*blocks, Remarks("warning", warnings)]


def _table_blocks(frame: DataFrame, words: Words) -> list[Block]:
    if frame.empty:
        return [Remarks("note", ["There are no kernels to compare."])]
    shown = frame.iloc[:DEFAULT_ROWS]
    labels = [
        Cell(shortened(str(label), LONGEST_LABEL), tooltip=printable(name))
        for label, name in shown["name"].items()
    ]
    changes = _changes(shown)
    columns = [
        Column("Kernel", labels, "code"),
        _pair_column("Calls", shown, "calls"),
        *(_time_column(side, shown) for side in _SIDES),
        Column("Change", changes),
        *_average_columns(shown),
        *_measure_columns(shown, words),
    ]
    marks = {cell.aside for column in columns for cell in column.cells}
    if len(rest := frame.iloc[DEFAULT_ROWS:]):
        totals = {side.title(): duration(rest[f"{side}_time_ns"].sum()) for side in _SIDES}
        add_remainder(columns, counted(len(rest), "more kernel"), totals)
    legend = [f"{mark} {meaning}" for mark, meaning in _MARK_MEANINGS.items() if mark in marks]
    return [
        Grid(columns),
        Remarks("small print", [SEPARATOR.join(each) for each in (_totals(frame), legend) if each]),
    ]


def _totals(frame: DataFrame) -> list[str]:
    old, new = (frame[f"{side}_time_ns"].sum() for side in _SIDES)
    change = f" ({_signed_percent(100 * (new / old - 1))})" if old else ""
    counts = frame["status"].value_counts()
    return [
        f"All kernels: {duration(old)} → {duration(new)}{change}",
        *(f"{counts[status]:,} {status}" for status in ("new", "gone") if status in counts),
    ]


def _signed_percent(percent: float) -> str:
    if not math.isfinite(percent):
        return UNMEASURED
    return f"{percent:+,.{1 if abs(percent) < 99.95 else 0}f}%".replace("-", "−")


def _changes(frame: DataFrame) -> list[Cell]:
    cells = []
    for status, percent, within in frame[["status", "change_pct", "within_noise"]].to_numpy():
        if status != "both":
            cells.append(Cell(status, color=palette.WORSE if status == "new" else palette.BETTER))
        elif within is not NA and within:
            cells.append(Cell(_signed_percent(percent), WITHIN_NOISE_MARK, quiet=True))
        else:
            mark = UNKNOWN_NOISE_MARK if within is NA else ""
            color = palette.BETTER if percent < 0 else palette.WORSE
            cells.append(Cell(_signed_percent(percent), mark, color=color))
    return cells


def _time_column(side: str, frame: DataFrame) -> Column:
    rows = frame[[f"{side}_time_ns", f"{side}_avg_ns"]].to_numpy(float)
    cells = [
        Cell(duration(time), tooltip=f"{duration(average)} on average")
        if math.isfinite(average)
        else Cell(UNMEASURED, tooltip="did not run", quiet=True)
        for time, average in rows
    ]
    return Column(side.title(), cells)


def _average_columns(frame: DataFrame) -> list[Column]:
    """Where calls differ, the totals do not say whether a launch got faster."""
    recounted = (frame["status"] == "both") & (frame["before_calls"] != frame["after_calls"])
    return [_pair_column("Average", frame, "avg_ns", duration)] if recounted.any() else []


def _measure_columns(frame: DataFrame, words: Words) -> list[Column]:
    def has(column: str) -> bool:
        return any(measured(frame, f"{side}_{column}") for side in _SIDES)

    split = ["eu_active_pct", "eu_stall_pct", "matrix_pct"]
    headers = {
        column: f"{capitalized(words.measure(column))} %"
        for column in (split if has("eu_active_pct") else ["busy_pct"])
    }
    return [
        _pair_column(header, frame, column)
        for column, header in (headers | {"clock_mhz": "MHz"}).items()
        if has(column)
    ]


def _pair_column(
    header: str, frame: DataFrame, column: str, spell: Callable[[float], str] = whole
) -> Column:
    olds, news = (map(spell, numbers(frame, f"{side}_{column}")) for side in _SIDES)
    within = numbers(frame, column.removesuffix("_pct") + "_within_noise") == 1
    cells = [
        Cell(old if new == UNMEASURED else new, quiet=True)
        if old == new or (status != "both" and UNMEASURED in (old, new))
        else Cell(f"{old} → {new}", WITHIN_NOISE_MARK * bool(noise), quiet=noise)
        for old, new, noise, status in zip(olds, news, within, frame["status"], strict=True)
    ]
    return Column(header, cells)
