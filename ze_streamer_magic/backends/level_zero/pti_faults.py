"""Puts right what PTI is known to get wrong in its records."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...recording.model import KERNEL
from ...tap.log import API_CALL, MISTAKEN, Log
from ..base import now_ns
from .pti_times import correct_times, sampled_uuids

_CLOCK_SLACK_NS = 1000  # by which PTI's conversion of a time can be off
_MISTAKEN_LIST = (
    "Some kernels have no times, because PTI mistook their command list for a destroyed one that "
    "had its address. Create the list inside the cell."
)


def correct(log: Log, spool: Path, start_ns: int, version: tuple[int, ...]) -> list[str]:
    """Returns notes on what could not be put right."""
    records = log.records
    # PTI reports a launch when it sees it end, which may be a cell after the one that made it.
    is_earlier = (records["kind"] < API_CALL) & (records["submit_ns"] < start_ns)
    is_earlier &= records["call_ns"] < start_ns
    if is_earlier.any():
        records = log.records = records[~is_earlier]
    _give_copies_a_device(records, spool)
    # PTI takes a start that seems to precede its submission for one that is a whole wrap later.
    excess_ns = (records["start_ns"] - records["submit_ns"]) * (records["start_ns"] > now_ns())
    records["start_ns"] -= excess_ns
    records["end_ns"] -= excess_ns
    # This is how PTI reports a launch whose timestamps it could not read.
    is_untimed = (records["kind"] < API_CALL) & (records["end_ns"] == records["submit_ns"])
    records["start_ns"][is_untimed] = records["end_ns"][is_untimed] = 0
    notes = _set_mistaken_right(records)
    correct_times(spool, records, version)
    return notes


def _set_mistaken_right(records: NDArray[np.void]) -> list[str]:
    """The tap stamps a launch that PTI mistakes just after PTI has stamped it."""
    mistakes = records[records["kind"] == MISTAKEN]
    for thread in np.unique(mistakes["thread"]):
        own = mistakes[mistakes["thread"] == thread]
        rows = np.flatnonzero((records["kind"] == KERNEL) & (records["thread"] == thread))
        # A recorded list's executions share their time of call.
        called_ns, call = np.unique(records["call_ns"][rows], return_inverse=True)
        meant = np.searchsorted(called_ns, own["call_ns"] + _CLOCK_SLACK_NS) - 1
        # A launch that never ended has no record, and must not lend its name to the one before.
        meant, first = np.unique(meant, return_index=True)
        by_call = np.zeros(len(called_ns) + 1, records.dtype)
        by_call[meant] = own[first]
        names, untimed = by_call["name"][call], rows[by_call["queue"][call] > 0]
        records["name"][rows[names > 0]] = names[names > 0]
        records["start_ns"][untimed] = records["end_ns"][untimed] = 0
    return [_MISTAKEN_LIST] if mistakes["queue"].any() else []


def _give_copies_a_device(records: NDArray[np.void], spool: Path) -> None:
    """PTI takes a copy's device from its memory, so one within the host's memory has none."""
    is_launch = records["kind"] < API_CALL
    is_placed = records["device"] != np.void(bytes(16))
    if not (is_launch & is_placed).any() and len(sampled := sampled_uuids(spool)) == 1:
        records["device"][is_launch] = sampled[0]
        return
    for queue in np.unique(records["queue"][is_launch & ~is_placed]):
        is_here = is_launch & (records["queue"] == queue)
        witnesses = is_here & is_placed if (is_here & is_placed).any() else is_launch & is_placed
        records["device"][is_here & ~is_placed] = records["device"][witnesses.argmax()]
