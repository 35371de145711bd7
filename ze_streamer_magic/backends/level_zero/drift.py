"""Removes the device's drift from PTI's times, at the rate that the sampler measured.

PTI adds an interval of device time to the host's time of submission. For a launch that queued
for seconds, tens of parts per million come to several windows.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def leave_drift(spool: Path, uuid: str, drift: float) -> None:
    if drift:
        (spool / f"{uuid}.drift").write_text(repr(drift))


def remove_drift(spool: Path, records: NDArray[np.void]) -> None:
    for path in spool.glob("*.drift"):
        drift = float(path.read_text())
        is_affected = (records["device"] == np.void(bytes.fromhex(path.stem))) & (
            records["submit_ns"] > 0
        )
        # A launch moves whole, and keeps the duration that the device measured.
        shift = np.rint((records["start_ns"] - records["submit_ns"]) * drift * is_affected)
        for edge in ("start_ns", "end_ns"):
            records[edge] += shift.astype(np.int64)
