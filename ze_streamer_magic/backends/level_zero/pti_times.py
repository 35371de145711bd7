"""Corrects PTI's launch times with what the sampler measured of the device's timer.

A launch moves whole, and keeps the duration that the device measured.
"""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_FIRST_TO_EXTRAPOLATE = (1,)
_PTI_READS_TIMER_EVERY_NS = 300_000


def leave_timer(spool: Path, uuid: str, hertz: int, drift: float) -> None:
    (spool / f"{uuid}.timer").write_text(json.dumps([hertz, drift]))


def sampled_uuids(spool: Path) -> list[np.void]:
    return [np.void(bytes.fromhex(path.stem)) for path in spool.glob("*.timer")]


def correct_times(spool: Path, records: NDArray[np.void], pti_version: tuple[int, ...]) -> None:
    for uuid in sampled_uuids(spool):
        hertz, drift = json.loads((spool / f"{uuid.tobytes().hex()}.timer").read_text())
        rows = np.flatnonzero((records["device"] == uuid) & (records["submit_ns"] > 0))
        submit_ns = records["submit_ns"][rows]
        # PTI adds device time to the host's. Over seconds in a queue, they part by several windows.
        shift = (records["start_ns"][rows] - submit_ns) * drift
        if pti_version >= _FIRST_TO_EXTRAPOLATE:
            # It counts ticks of whole nanoseconds, which costs an 8 µs kernel up to a point.
            shift += _since_timer_was_read(submit_ns) * (1e9 / hertz / (10**9 // hertz) - 1)
        for edge in ("start_ns", "end_ns"):
            records[edge][rows] += np.rint(shift).astype(np.int64)


def _since_timer_was_read(submit_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """PTI reads it at a submission, unless it has just done so."""
    times = np.sort(submit_ns)
    following = memoryview(np.searchsorted(times, times + _PTI_READS_TIMER_EVERY_NS, "right"))
    is_reading, row = bytearray(len(times)), 0
    while row < len(times):
        is_reading[row], row = True, following[row]
    readings = times[np.frombuffer(is_reading, bool)]
    return submit_ns - readings[np.searchsorted(readings, submit_ns, "right") - 1]
