"""Plain text: the report for a terminal, and the table that Intel's tools print."""

import math

from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.api_calls import api_call_table
from ..recording.model import Device, row_count
from .document import as_text
from .summary import DEFAULT_ROWS, elapsed_ns, report_blocks, words_of
from .tables import attributed, leading, numbers, only_busy
from .wording import capitalized, printable

_NAME_WIDTH, _CALLS_WIDTH, _TIME_WIDTH, _PERCENT_WIDTH = 10, 12, 20, 16
_TIME_COLUMNS = (
    ("Calls", "calls", _CALLS_WIDTH),
    ("Time (ns)", "time_ns", _TIME_WIDTH),
    ("Time (%)", "time_pct", _PERCENT_WIDTH),
    ("Average (ns)", "avg_ns", _TIME_WIDTH),
)
_EXTREME_COLUMNS = (("Min (ns)", "min_ns", _TIME_WIDTH), ("Max (ns)", "max_ns", _TIME_WIDTH))


def report_text(analysis: Analysis, top: int | None = None) -> str:
    return as_text(report_blocks(analysis, top or DEFAULT_ROWS))


def intel_table(analysis: Analysis, top: int | None = None) -> str:
    """The shape of ze_metric_streamer's table, with NaN for what was not measured."""
    kernel_ns = attributed(analysis.kernels)["time_ns"].sum()
    lines = [
        "=== Device Metrics: ===",
        "",
        f"Total Execution Time (ns): {_figure(elapsed_ns(analysis.recording), 0)}",
        f"Total Kernel Time (ns): {_figure(kernel_ns, 0)}",
        "",
        *_rows("Kernel", leading(analysis.kernels, top), _intel_columns(analysis)),
    ]
    if row_count(analysis.recording.api_calls):
        calls = api_call_table(analysis)
        lines += [
            "",
            "=== API Timing Results: ===",
            "",
            f"Total API Time (ns): {_figure(calls['time_ns'].sum(), 0)}",
            "",
            *_rows("Function", calls.iloc[:top], [*_TIME_COLUMNS, *_EXTREME_COLUMNS]),
        ]
    return "\n".join(lines)


def _rows(title: str, frame: DataFrame, layout: list[tuple[str, str, int]]) -> list[str]:
    labels = [title, *(printable(str(label)) for label in frame.index)]
    name_width = max(_NAME_WIDTH, *map(len, labels))
    columns = [[label.rjust(name_width) for label in labels]]
    for header, column, width in layout:
        decimals = 2 if column.endswith("_pct") else 0
        texts = [header, *(_figure(value, decimals) for value in numbers(frame, column))]
        columns.append([text.rjust(max(width, len(header) + 1)) for text in texts])
    if "main_stall" in frame:
        texts = ["Main Stall", *map(printable, frame["main_stall"].fillna("NaN"))]
        columns.append([text.rjust(_TIME_WIDTH) for text in texts])
    return [",".join(row) for row in zip(*columns, strict=True)]


def _intel_columns(analysis: Analysis) -> list[tuple[str, str, int]]:
    words = words_of(analysis)
    unit = capitalized(words.unit)
    shares: dict[str, str] = {}
    if words.splits_busy:
        shares |= {f"{unit} Active": "eu_active_pct", f"{unit} Stall": "eu_stall_pct"}
    # Scripts parse the table with EU columns, so only other devices' tables gain any.
    if words.matrix_reads_as_stall:
        shares[capitalized(words.matrix)] = "matrix_pct"
    if not words.splits_busy or (words.unit != Device.unit and only_busy(analysis.kernels).any()):
        shares[f"{unit} Busy"] = "busy_pct"
    shares[f"{unit} Idle"] = "eu_idle_pct"
    return [
        *_TIME_COLUMNS,
        *((f"{name} (%)", column, _PERCENT_WIDTH) for name, column in shares.items()),
    ]


def _figure(value: float, decimals: int) -> str:
    if not math.isfinite(value):
        return "NaN"
    return f"{value:.{decimals}f}" if decimals else str(int(value))
