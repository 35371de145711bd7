"""Tells whose code each stall sample fell in.

An address alone does not: it passes to another kernel once the first is destroyed, and every
process has addresses of its own. So a kernel gets only the samples from while it was running.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .stall_files import ADDRESS_MASK

NOBODY, SEVERAL = -1, -2
DELIVERY_NS = 25_000_000  # the most that passes before a sample can be read


@dataclass(frozen=True)
class Claim:
    """A build of a kernel at one address, and the launches that may have run it there."""

    build: int
    address: int
    size: int
    start_ns: NDArray[np.int64]
    end_ns: NDArray[np.int64]


def owners(
    samples: NDArray[np.void], claims: Sequence[Claim]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, its build (or NOBODY, or SEVERAL) and its offset in that build."""
    order = np.argsort(samples["address"])
    addresses = samples["address"][order]
    builds, offsets = np.full(len(samples), NOBODY), np.zeros(len(samples), np.int64)
    for claim in claims:
        base = claim.address & ADDRESS_MASK
        rows = order[slice(*np.searchsorted(addresses, [base, base + claim.size]))]
        rows = rows[_was_running(claim, samples["start_ns"][rows], samples["end_ns"][rows])]
        offset = samples["address"][rows] - base
        agrees = (builds[rows] == claim.build) & (offsets[rows] == offset)
        builds[rows] = np.where((builds[rows] == NOBODY) | agrees, claim.build, SEVERAL)
        offsets[rows] = offset
    return builds, offsets


def _was_running(
    claim: Claim, start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]
) -> NDArray[np.bool_]:
    begun = np.searchsorted(np.sort(claim.start_ns), end_ns, "right")
    long_over = np.searchsorted(np.sort(claim.end_ns), start_ns - DELIVERY_NS)
    return begun > long_over
