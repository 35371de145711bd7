"""The frame with one row per driver function that the host called."""

import numpy as np
from pandas import DataFrame, Index

from . import Analysis


def api_call_table(analysis: Analysis) -> DataFrame:
    """Longest total time first. Empty without `--api`."""
    recording = analysis.recording
    calls = recording.api_calls or dict.fromkeys(("name", "start_ns", "end_ns"), np.empty(0, int))
    durations = DataFrame({"name": calls["name"], "ns": calls["end_ns"] - calls["start_ns"]})
    table = durations.groupby("name")["ns"].agg(["size", "sum", "mean", "min", "max"])
    table.columns = Index(["calls", "time_ns", "avg_ns", "min_ns", "max_ns"])
    table.insert(2, "time_pct", 100 * table["time_ns"] / (table["time_ns"].sum() or np.nan))
    table.index = Index([recording.names[name] for name in table.index], name="function", dtype=str)
    return table.sort_values("time_ns", ascending=False, kind="stable")
