"""Plain text: the report for a terminal, and the table that Intel's tools print."""

import math

from ..analysis import Analysis
from ..recording.model import Device
from .document import as_text
from .summary import DEFAULT_ROWS, elapsed_ns, report_blocks, words_of
from .tables import attributed, leading, numbers, only_busy
from .wording import capitalized, printable

_NAME_WIDTH, _CALLS_WIDTH, _TIME_WIDTH, _PERCENT_WIDTH = 10, 12, 20, 16


def report_text(analysis: Analysis, top: int | None = None) -> str:
    return as_text(report_blocks(analysis, top or DEFAULT_ROWS))


def intel_table(analysis: Analysis, top: int | None = None) -> str:
    """The shape of ze_metric_streamer's table, with NaN for what was not measured."""
    kernels = leading(analysis.kernels, top)
    labels = ["Kernel", *(printable(str(label)) for label in kernels.index)]
    name_width = max(_NAME_WIDTH, *map(len, labels))
    columns = [[label.rjust(name_width) for label in labels]]
    for header, column, width in _intel_columns(analysis):
        decimals = 2 if column.endswith("_pct") else 0
        texts = [header, *(_figure(value, decimals) for value in numbers(kernels, column))]
        columns.append([text.rjust(max(width, len(header) + 1)) for text in texts])
    kernel_ns = attributed(analysis.kernels)["time_ns"].sum()
    return "\n".join(
        [
            "=== Device Metrics: ===",
            "",
            f"Total Execution Time (ns): {_figure(elapsed_ns(analysis.recording), 0)}",
            f"Total Kernel Time (ns): {_figure(kernel_ns, 0)}",
            "",
            *(",".join(row) for row in zip(*columns, strict=True)),
        ]
    )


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
        ("Calls", "calls", _CALLS_WIDTH),
        ("Time (ns)", "time_ns", _TIME_WIDTH),
        ("Time (%)", "time_pct", _PERCENT_WIDTH),
        ("Average (ns)", "avg_ns", _TIME_WIDTH),
        *((f"{name} (%)", column, _PERCENT_WIDTH) for name, column in shares.items()),
    ]


def _figure(value: float, decimals: int) -> str:
    if not math.isfinite(value):
        return "NaN"
    return f"{value:.{decimals}f}" if decimals else str(int(value))
