"""Stall samples on disk: the sampler appends them, so they outlive it, and its parent reads.

A row has the counts at one `address` in one span of time, from `start_ns` to `end_ns`.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

KEYS = ("start_ns", "end_ns", "address")
ADDRESS_MASK = 2**32 - 1  # a sample holds only these bits


def append_samples(spool: Path, uuid: str, rows: NDArray[np.void]) -> int:
    """Returns the file's size."""
    with (spool / f"{uuid}.stalls").open("ab") as file:
        np.save(file, rows)
        return file.tell()


def read_samples(spool: Path, uuid: str) -> NDArray[np.void] | None:
    """None if the device's stalls were not sampled."""
    spans = []
    # A sampler that was killed may have left half a span.
    with (
        suppress(FileNotFoundError, EOFError, ValueError),
        (spool / f"{uuid}.stalls").open("rb") as file,
    ):
        while True:
            spans.append(np.load(file))
    return np.concatenate(spans) if spans else None


def leave_note(spool: Path, uuid: str, note: str) -> None:
    """For the user, if it turns out that the code ran on this device."""
    (spool / f"{uuid}.stall-note").write_text(note, encoding="utf-8")


def read_notes(spool: Path, uuid: str) -> list[str]:
    return [path.read_text(encoding="utf-8") for path in spool.glob(f"{uuid}.stall-note")]


def sums_by(
    keys: NDArray[np.int64], counts: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct keys, and for each the sum of its rows of `counts`."""
    order = np.argsort(keys)
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(counts[order], starts)
