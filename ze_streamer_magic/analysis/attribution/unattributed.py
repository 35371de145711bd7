"""Measures what ran outside any launch: another process, or work that was not traced."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...recording.model import Table
from .columns import Column
from .rows import Rows

_BUSY_POINTS = 1.0  # below this, a window or a gap is idle
_LEAST_SHARE = 0.005  # of all activity; a launch with wrong times leaves less
_LEAST_ACTIVITY = 100 * 10_000  # 10 µs of a full device


def unattributed(
    windows: Table,
    columns: list[Column],
    guides: dict[str, NDArray[Any]],
    rows: Rows,
    gaps: Table | None = None,
) -> dict[str, float]:
    """The columns over the time in which it ran. `gaps` has the counters of each class of gap."""
    length = (windows["end_ns"] - windows["start_ns"]).astype(float)
    # Memory traffic and the like go on in an idle device, so only these show that something ran.
    signs = [name for name in guides if name in ("eu_active_pct", "eu_stall_pct", "busy_pct")]
    if not signs:
        return {}
    busy = np.sum([windows[name] for name in signs], 0)
    is_idle = np.repeat(rows.crowd == 0, np.diff(rows.bounds))
    stray = np.flatnonzero(is_idle & (busy > _BUSY_POINTS))
    gaps = gaps or {name: np.zeros(0) for name in ("time_ns", *signs)}
    is_busy = sum(gaps[name] for name in signs) > _BUSY_POINTS * gaps["time_ns"]
    in_gaps = {name: float(values[is_busy].sum()) for name, values in gaps.items()}
    activity = busy[stray] @ length[stray] + sum(in_gaps[name] for name in signs)
    if activity < max(_LEAST_SHARE * (busy * length).sum(), _LEAST_ACTIVITY):
        return {}

    time_ns = length[stray].sum() + in_gaps["time_ns"]
    row = {}
    for column in columns:
        counted = column.counters({column.name: windows[column.name][stray]}, length[stray]).sum()
        over_ns = time_ns if column.name in in_gaps else length[stray].sum() or np.nan
        mean = column.clipped((counted + in_gaps.get(column.name, 0)) / over_ns)
        row[column.name] = mean * time_ns if column.is_sum else mean
    return row | {"time_ns": round(time_ns), "sample_count": len(stray)}
