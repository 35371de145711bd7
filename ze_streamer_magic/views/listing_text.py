"""A listing in the shape that Intel's gpu_perfmon_read printed, and what its HTML form shares."""

from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame

from ..analysis.assembly import Assembly
from .document import Remarks, text_lines
from .wording import printable, shortened

NOT_MEASURED = "not measured"
_FEW_SAMPLES = 1000
_CONTEXT_ROWS = 4  # an instruction mostly waits for one shortly before it
_LONGEST_INSTRUCTION, _LONGEST_FILE = 240, 60


def listing_text(assembly: Assembly, most_rows: int) -> str:
    frame = assembly.frame
    shares, is_measured = assembly.blocks()["stall_pct"].to_dict(), bool(assembly.samples)
    rows = hottest_rows(frame, most_rows)
    # A block's share moves to the first of its instructions that is shown.
    starts = np.array(list(shares), np.intp)
    block_of = starts[np.searchsorted(starts, rows, "right") - 1].tolist()
    marks = [
        f"{shares.pop(block):6.2f}%" if is_measured and block in shares else "-"
        for block in block_of
    ]
    shown = frame.iloc[rows]
    lines = [
        f"[{mark:>7}] {code}{f'  // {place}' if place else ''}"
        for mark, code, place in zip(marks, codes(assembly, rows), places(shown), strict=True)
    ]
    total = f"{frame['stall_pct'].sum():.2f}%" if is_measured else NOT_MEASURED
    return "\n".join(
        [
            f"=== {printable(assembly.label)} ({runs(assembly)}) ===",
            *with_gaps(lines, rows, len(frame), lambda gap: f"{'':10}{gap}"),
            f"Total PM percentage: {total}",
            *text_lines(caveats(assembly, most_rows)),
        ]
    )


def runs(assembly: Assembly) -> str:
    return f"runs {assembly.calls} time{'s' * (assembly.calls != 1)}"


def caveats(assembly: Assembly, most_rows: int) -> Remarks:
    sentences = []
    if not assembly.was_sampled:
        sentences.append(f"Stalls were {NOT_MEASURED}. The profile's `notes` say why.")
    elif not assembly.samples:
        sentences.append(f"Stalls were {NOT_MEASURED}: no sample fell here. Run it for longer.")
    elif assembly.samples < _FEW_SAMPLES:
        sentences.append(f"The shares rest on {assembly.samples} samples. Run it for longer.")
    if not assembly.is_disassembled:
        sentences.append("The code was not disassembled. The profile's `notes` say why.")
    if assembly.builds > 1:
        sentences.append(
            f"{assembly.builds} different builds ran under this name, and this is one of them. "
            "`assembly(kernel, build=1)` shows the second most sampled, and so on."
        )
    if len(assembly.frame) > most_rows:
        sentences.append("Some instructions are left out. `.frame` and `.to_text()` have them all.")
    return Remarks("note", sentences)


def hottest_rows(frame: DataFrame, most: int) -> NDArray[np.intp]:
    """In order: the most sampled rows with their neighbours, and then the first, while they fit."""
    if len(frame) <= most:
        return np.arange(len(frame))
    samples = np.nan_to_num(frame["samples"].to_numpy(float))
    padded = np.pad(samples, _CONTEXT_ROWS)
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * _CONTEXT_ROWS + 1).max(axis=1)
    # A neighbour counts for less, so that it does not crowd out a row that is nearly as hot.
    worth = np.maximum(samples, nearby / (2 * _CONTEXT_ROWS))
    return np.sort(np.argsort(-worth, kind="stable")[:most])


def with_gaps(
    lines: list[str], rows: NDArray[np.intp], row_count: int, styled: Callable[[str], str]
) -> Iterator[str]:
    """The lines of `rows`, and one in place of each stretch that is left out."""
    gaps = (np.diff(np.r_[-1, rows, row_count]) - 1).tolist()
    for position, gap in enumerate(gaps):
        if gap:
            yield styled(f"... {gap:,} more")
        yield from lines[position : position + 1]


def codes(assembly: Assembly, rows: NDArray[np.intp]) -> list[str]:
    """Each row's offset, with its instruction or else what it stalled on."""
    shown = assembly.frame.iloc[rows]
    texts = shown["instruction"].tolist()
    if not assembly.is_disassembled:
        texts = [
            ", ".join(f"{reason} {count:,}" for reason, count in counts.items() if count)
            for counts in shown[assembly.reasons].to_dict("records")
        ] or texts
    return [
        f"{offset:#06x}: {shortened(text, _LONGEST_INSTRUCTION)}".rstrip()
        for offset, text in zip(shown["offset"].tolist(), texts, strict=True)
    ]


def places(frame: DataFrame) -> list[str]:
    """Each row's place in the source, such as `gemm.cl:12`; empty where unknown."""
    if "line" not in frame:
        return [""] * len(frame)
    files = frame["file"].fillna("").tolist()
    short = {file: shortened(PurePosixPath(file).name, _LONGEST_FILE) for file in set(files)}
    return [
        "" if np.isnan(line) else f"{short[file]}:{line:.0f}"
        for file, line in zip(files, frame["line"].tolist(), strict=True)
    ]
