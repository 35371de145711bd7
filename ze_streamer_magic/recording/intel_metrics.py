"""Our measures, from the three spellings of Intel's metric names."""

import numpy as np
from numpy.typing import NDArray

from .model import Table

# In each: Gen9 and Gen12LP, then Arc A-series and Meteor Lake, then Data Center Max and Xe2.
SPELLINGS = {
    "eu_active_pct": ("EuActive", "XveActive", "XVE_ACTIVE"),
    "eu_stall_pct": ("EuStall", "XveStall", "XVE_STALL"),
    "occupancy_pct": ("EuThreadOccupancy", "XveThreadOccupancy", "XVE_THREADS_OCCUPANCY_ALL"),
    "matrix_pct": (
        "XmxActive",
        "XVE_INST_EXECUTED_XMX_ALL_UTILIZATION",
        "XVE_INST_EXECUTED_ALU2_ALL_UTILIZATION",
    ),
    # Despite their names, the Gti metrics count bytes per window.
    "read_gb_s": ("GtiReadThroughput", "GPU_MEMORY_BYTE_READ"),
    "write_gb_s": ("GtiWriteThroughput", "GPU_MEMORY_BYTE_WRITE"),
    "clock_mhz": ("AvgGpuCoreFrequencyMHz",),
}


def measures_of(columns: Table, duration_ns: NDArray[np.number]) -> Table:
    """The measures that `columns` allow, as float32. A window of no length measured nothing."""
    length_ns = np.where(duration_ns > 0, duration_ns, np.nan)
    measures = {}
    for measure, spellings in SPELLINGS.items():
        name = next((name for name in spellings if name in columns), None)
        if name is None:
            continue
        if measure.endswith("_gb_s"):
            values = columns[name] / length_ns
        else:
            values = np.where(duration_ns > 0, columns[name], np.nan)
        measures[measure] = values.astype(np.float32)
    return measures
