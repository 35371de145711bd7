"""Reads what Intel's tools write: tables of totals, and rows of counter reports."""

import json
from pathlib import Path
from typing import BinaryIO

from ...errors import GpuMetricsError
from ..model import Recording, row_count
from ..validation import validate
from .reports import has_reports, reports_recording
from .sections import find_sections
from .totals import has_averages, has_totals, totals_recording, with_exact_times

MAX_TEXT_BYTES = 2 * 2**30
_BLOCK_BYTES = 2**24

_NOT_RECOGNISED = (
    "it is neither a recording nor a table from ze_metric_streamer, cl_gpu_metrics, unitrace or "
    "the OpenCL intercept layer. Those have a Kernel column, then GpuTime, or Calls and "
    "Time (ns). To open a profile again, save it as .gpumetrics, not as .csv, .json or .html"
)


def read_text_file(file: BinaryIO, path: Path) -> Recording:
    try:
        recording = _recording(_text(file, path))
        validate(recording)
    except (ValueError, OSError) as error:
        raise GpuMetricsError(f"Cannot open {path}: {error}.") from error
    except MemoryError as error:
        raise GpuMetricsError(f"Cannot open {path}: it needs more memory than is free.") from error
    return recording


def as_one_run(one: Recording, other: Recording) -> Recording | None:
    """unitrace writes a run's times and its counters to two files, which are not two ranks."""
    return with_exact_times(one, other) or with_exact_times(other, one)


def _text(file: BinaryIO, path: Path) -> str:
    too_large = f"it is too large: the limit for a text file is {MAX_TEXT_BYTES >> 30} GiB"
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(too_large)
    data = bytearray()
    # In blocks, because a pipe has no size to check.
    while block := file.read(_BLOCK_BYTES):
        if b"\0\0\0\0" in block[: 2**12]:
            raise ValueError("it is a binary file, but not a recording. Save a spreadsheet as CSV")
        data += block
        if len(data) > MAX_TEXT_BYTES:
            raise ValueError(too_large)
    if not data:
        raise ValueError("it is empty")
    return data.decode(json.detect_encoding(data), "backslashreplace")


def _recording(text: str) -> Recording:
    sections = find_sections(text)
    totals = [section for section in sections if has_totals(section)]
    reports = [section for section in sections if has_reports(section)]
    averages = [section for section in sections if has_averages(section)]
    if not (totals or reports or averages):
        if any("IP" in section.units for section in sections):
            raise ValueError("unitrace's stall samples cannot be read. Profile with --mode stalls")
        raise ValueError(_NOT_RECOGNISED)
    if not any(section.kernels for section in totals + reports + averages):
        raise ValueError("its table has a header but no complete row")
    timed = totals_recording(totals, text)
    counted = reports_recording(reports) if reports else totals_recording(averages, text)
    if not row_count(timed.summaries):
        recording = counted
    elif not counted.devices:
        recording = timed
    elif both := with_exact_times(timed, counted):
        recording = both
    else:
        recording = counted
        recording.notes.append("The file's timing table does not fit its counters, and is unused.")
    if any(section.is_cut for section in sections):
        recording.partial = True
        recording.notes.append("The file ends in the middle of a row, which is left out.")
    return recording
