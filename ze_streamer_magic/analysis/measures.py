"""The measures that follow from the recorded ones."""

import numpy as np

from ..recording.model import Table, row_count

# In the order in which frames show them.
SHOWN_MEASURES = (
    *("eu_active_pct", "eu_stall_pct", "eu_idle_pct", "busy_pct"),
    *("occupancy_pct", "matrix_pct", "read_gb_s", "write_gb_s", "clock_mhz"),
)


def with_derived_measures(table: Table) -> Table:
    """Adds `busy_pct` and `eu_idle_pct`. Counters overshoot a little, so both are clamped."""
    busy = table.get("busy_pct")
    if "eu_active_pct" in table and "eu_stall_pct" in table:
        both = table["eu_active_pct"] + table["eu_stall_pct"]
        busy = both if busy is None else np.where(np.isnan(both), busy, both)
    if busy is None:
        busy = np.full(row_count(table), np.nan)
    busy = busy.clip(0, 100)
    return table | {"busy_pct": busy, "eu_idle_pct": 100 - busy}
