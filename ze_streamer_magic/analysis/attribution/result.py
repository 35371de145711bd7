"""What attribution takes and gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...recording.model import Table

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Launches:
    """One device's launches, in order of their start."""

    start: Ints
    end: Ints
    group: NDArray[np.integer]  # from 0 to `groups` - 1
    groups: int


@dataclass
class Attribution:
    """One device's counters, shared out among its groups of launches."""

    # Per group: the stream's columns, their error bars, sample_count, coverage_pct and shared_pct.
    groups: Table = field(default_factory=dict)
    # The measures over the time outside any launch, with time_ns; empty if nothing ran there.
    unattributed: dict[str, float] = field(default_factory=dict)
    offset_ns: int = 0  # added to a launch's times, it gives the counters' clock
