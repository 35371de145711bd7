"""Saves a profile in the format that the file's name asks for."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import OptionError
from ..recording.atomic import atomic_write, write_obstacle
from .wording import printable

if TYPE_CHECKING:
    from ..analysis import Analysis

# A spreadsheet runs a cell that starts so as a formula. One that splits cells at semicolons or
# tabs starts a cell after each of those too.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")
# A terminal obeys these when the file is printed. CSV's quotes take care of tabs and line ends.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

# Whoever names a file so does not expect a recording in it.
_OTHER_FORMATS = (
    *(".xlsx", ".xls", ".ods", ".tsv", ".parquet", ".feather", ".arrow", ".h5", ".hdf5"),
    *(".pkl", ".pickle", ".npy", ".npz", ".db", ".sqlite", ".jsonl", ".xml", ".yaml", ".yml"),
    *(".md", ".tex", ".docx", ".pptx", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".eps"),
    *(".pftrace", ".perfetto-trace", ".gz", ".bz2", ".xz", ".zst", ".tar", ".py", ".ipynb"),
)


def check_destination(path: Path) -> None:
    """Raises OptionError if saving there is bound to fail. Light enough to call before a run."""
    _writer(path)
    if obstacle := write_obstacle(path):
        raise OptionError(f"Cannot write {path}: {obstacle}. Save it somewhere else.")


def save(analysis: Analysis, path: Path) -> None:
    _writer(path)(analysis, path)


def _writer(path: Path) -> Callable[[Analysis, Path], None]:
    name = path.name.lower()
    for endings, writer in _WRITERS.items():
        if name.endswith(endings):
            return writer
    if name.endswith(_OTHER_FORMATS):
        raise OptionError(
            f"Cannot save as {path.suffix or name}. End the name with .gpumetrics (a recording), "
            ".csv or .txt (the kernels), .json or .json.gz (a trace), .html (a report), or .png, "
            ".svg or .pdf (the chart)."
        )
    return _write_recording


def _write_recording(analysis: Analysis, path: Path) -> None:
    from ..recording.file import write_recording

    write_recording(analysis.recording, path)


def _write_trace(analysis: Analysis, path: Path) -> None:
    from .trace import write_trace

    write_trace(analysis, path)


def _write_csv(analysis: Analysis, path: Path) -> None:
    kernels = analysis.kernels.reset_index().rename(columns=_as_text)
    for name in kernels.select_dtypes(exclude="number"):
        kernels[name] = kernels[name].map(_as_text, na_action="ignore")
    # CSV's own line ending, which also makes the writer quote a name that holds either half.
    _write_text(kernels.to_csv(index=False, lineterminator="\r\n"), path)


def _as_text(cell: str) -> str:
    return _FORMULA_START.sub(r"\1'", _CONTROL.sub(lambda match: printable(match[0]), cell))


def _write_table(analysis: Analysis, path: Path) -> None:
    from .text import intel_table

    _write_text(intel_table(analysis, None).rstrip("\n") + "\n", path)


def _write_report(analysis: Analysis, path: Path) -> None:
    from .report import report_page

    _write_text(report_page(analysis), path)


def _write_chart(analysis: Analysis, path: Path) -> None:
    from .charts import overview

    with atomic_write(path) as file:
        overview(analysis, None).savefig(file, format=path.name.lower().rpartition(".")[2], dpi=200)


def _write_text(text: str, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


_WRITERS = {
    (".csv",): _write_csv,
    (".txt", ".log"): _write_table,
    (".json", ".json.gz"): _write_trace,
    (".html", ".htm"): _write_report,
    (".png", ".svg", ".pdf", ".jpg", ".jpeg"): _write_chart,
}
