"""Intel's files read the same after a spreadsheet or Windows, and never crash the readers."""

import csv
import io
import re
from functools import cache

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recording.examples import DATA, use_everything
from ze_streamer_magic import GpuMetricsError, load

TEXTS = {path.name: path.read_text() for path in sorted((DATA / "peer_outputs").glob("*_*"))}
NUMBER = re.compile(r" *\d+(\.\d+)?")


def resaved(text, cell=str, *, trim=True, **dialect):
    """A spreadsheet pads every row to one width. Untrimmed, a padded name keeps its quotes."""
    rows = list(csv.reader(text.splitlines(), skipinitialspace=trim))
    width = max(map(len, rows))
    output = io.StringIO()
    for row in rows:
        csv.writer(output, **dialect).writerow([*map(cell, row), *[""] * (width - len(row))])
    return output.getvalue()


def numbers(spelling):
    return lambda cell: spelling(float(cell)) if NUMBER.fullmatch(cell) else cell


def german(cell):
    cell = numbers(lambda value: f"{value:,.15g}".translate(str.maketrans(",.", ".,")))(cell)
    return {"TRUE": "WAHR", "FALSE": "FALSCH"}.get(cell, cell)


def decimal_comma(cell):
    return cell.replace(".", ",") if NUMBER.fullmatch(cell) else cell


def headers(change):
    return lambda text: re.sub(r"(?im)^ *(kernel|functionname),.*", lambda m: change(m[0]), text)


CHANGES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: resaved(text, delimiter="\t").encode("utf-16"),
    "ansi title": lambda text: f"Messung für Lauf 3, 2024\n\n{text}".encode("cp1252"),
    "blank rows": lambda text: text.replace("\n", "\n\n  \n"),
    "no last newline": str.rstrip,
    "padded": resaved,
    "untrimmed": lambda text: resaved(text, trim=False),
    "quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "sep line": lambda text: "sep=;\r\n" + resaved(text, delimiter=";"),
    "decimal comma": lambda text: resaved(text, decimal_comma, delimiter=";"),
    "quoted decimal comma": lambda text: resaved(text, decimal_comma),
    "german": lambda text: resaved(text, german, delimiter=";"),
    "thousands": lambda text: resaved(text, numbers("{:,.15g}".format)),
    "exponents": lambda text: resaved(text, numbers("{:.14E}".format)),
    "lower case": headers(str.lower),
    "upper case": headers(str.upper),
    "no-break spaces": lambda text: text.replace("SIMD32 ", "SIMD32\N{NO-BREAK SPACE}"),
}


def frames(path):
    profile = load(path)
    both = profile.kernels, profile.samples
    return [frame.rename(columns=str.lower).sort_index(axis="columns") for frame in both]


@cache
def original(name):
    return frames(DATA / "peer_outputs" / name)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", [name for name in TEXTS if "sampling_timing" not in name])
def test_resaved_files_read_the_same(tmp_path, name, change):
    content = CHANGES[change](TEXTS[name])
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    for actual, expected in zip(frames(tmp_path / name), original(name), strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def test_a_row_of_totals_is_not_a_kernel(tmp_path):
    name = "ze_metric_streamer.txt"
    (tmp_path / name).write_text(TEXTS[name].rstrip() + "\nTotal,240,97930945,100,1,1,1,1\n")

    pd.testing.assert_frame_equal(frames(tmp_path / name)[0], original(name)[0])


ODD_CELLS = [
    *("", " ", "0", "-1", "1e30", "1e400", "9" * 30, "1,5", "1.234", "nan", "inf", "TRUE", "٣"),
    *('"', '""', ",", ";", "\t", "\n", "\r", "\0", "\x1b[2J", "\ufeff", "[", "=== Device #1 ==="),
    *("Kernel", "Calls", "GpuTime", "Device", "SubDeviceId", "Time (ns)", "EuActive", "start_ns"),
    *("TBS", "NoKernel", "Total", "Tile #1: a", "ns", "\nKernel,", "max_", "max_ns", "ßa"),
]


@st.composite
def mutated_files(draw):
    lines = [line for line in TEXTS[draw(st.sampled_from(list(TEXTS)))].splitlines() if line]
    lines = [line for line in lines if "WARNING" not in line][: draw(st.integers(3, 9))]
    for _ in range(draw(st.integers(1, 4))):
        row = draw(st.integers(0, len(lines) - 1))
        cells = lines[row].split(",")
        cells[draw(st.integers(0, len(cells) - 1))] = draw(st.sampled_from(ODD_CELLS))
        kept = draw(st.sampled_from([[cells], [cells], [cells, cells], [cells[:-1]]]))
        lines[row : row + 1] = map(",".join, kept)
    return "\n".join(lines)


def check_refused_or_usable(folder, text):
    (folder / "odd.csv").write_bytes(text.encode())
    try:
        profile = load(folder / "odd.csv")
    except GpuMetricsError as error:
        assert str(error).isprintable()
    else:
        use_everything(profile, folder)


@settings(max_examples=100)
@given(mutated_files())
def test_mutated_files_are_refused_or_usable(tmp_path_factory, text):
    check_refused_or_usable(tmp_path_factory.getbasetemp(), text)
