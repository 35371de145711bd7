"""Corrects PTI's launch times with what the sampler measured of the device's timer.

A launch moves whole, and keeps the duration that the device measured.
"""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]
_FIRST_TO_EXTRAPOLATE = (1,)
_PTI_READS_TIMER_EVERY_NS = 300_000
_PAIRS_TO_PROVE_ORDER = 20


def leave_timer(spool: Path, uuid: str, hertz: int, drift: float) -> None:
    (spool / f"{uuid}.timer").write_text(json.dumps([hertz, drift]))


def sampled_uuids(spool: Path) -> list[np.void]:
    return [np.void(bytes.fromhex(path.stem)) for path in spool.glob("*.timer")]


def correct_times(spool: Path, records: NDArray[np.void], pti_version: tuple[int, ...]) -> None:
    for uuid in sampled_uuids(spool):
        hertz, drift = json.loads((spool / f"{uuid.tobytes().hex()}.timer").read_text())
        rows = np.flatnonzero((records["device"] == uuid) & (records["start_ns"] > 0))
        rows = rows[np.argsort(records["submit_ns"][rows], kind="stable")]
        submit_ns = records["submit_ns"][rows]
        # PTI adds device time to the host's. Over seconds in a queue, they part by several windows.
        _move(records, rows, (records["start_ns"][rows] - submit_ns) * drift)
        if pti_version < _FIRST_TO_EXTRAPOLATE:
            continue
        read_ns = _when_timer_was_read(submit_ns)
        # From there it counts ticks of whole nanoseconds, which can cost an 8 µs kernel a point.
        _move(records, rows, (submit_ns - read_ns) * (1e9 / hertz / (10**9 // hertz) - 1))
        queues = records["queue"][rows]
        for queue in np.unique(queues):
            own = rows[is_own := queues == queue]
            late_ns = lateness(records["start_ns"][own], records["end_ns"][own], read_ns[is_own])
            _move(records, own, -late_ns)


def lateness(start_ns: Times, end_ns: Times, read_ns: Times) -> Times:
    """How late the launches of one queue are at least, if they evidently run one at a time.

    A slow reading of the timer makes all launches that depend on it late, never early.
    """
    overlap_ns, shares_reading = end_ns[:-1] - start_ns[1:], np.diff(read_ns) == 0
    if shares_reading.sum() < _PAIRS_TO_PROVE_ORDER or (overlap_ns[shares_reading] > 0).any():
        return np.zeros_like(start_ns)
    # From the last launch backwards, each moves by its overlap and by what the next one moved.
    total = np.cumsum(np.r_[0, (overlap_ns * ~shares_reading)[::-1]])
    return (total - np.minimum.accumulate(total))[::-1]


def _when_timer_was_read(submit_ns: Times) -> Times:
    """PTI reads it at a submission, unless it has just done so."""
    following = np.searchsorted(submit_ns, submit_ns + _PTI_READS_TIMER_EVERY_NS, "right").data
    is_reading, row = bytearray(len(submit_ns)), 0
    while row < len(submit_ns):
        is_reading[row], row = True, following[row]
    return np.maximum.accumulate(submit_ns * np.frombuffer(is_reading, bool))


def _move(records: NDArray[np.void], rows: NDArray[np.intp], by_ns: NDArray[np.number]) -> None:
    for edge in ("start_ns", "end_ns"):
        records[edge][rows] += np.rint(by_ns).astype(np.int64)
