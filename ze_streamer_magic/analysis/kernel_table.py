"""The frame with one row per kernel and device."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from pandas import DataFrame, Index

from ..recording.merge import concatenate
from ..recording.model import KINDS, UNKNOWN, KernelCode, Recording, Table, take
from .devices import DeviceWork
from .groups import UNATTRIBUTED, Groups
from .labels import numbered
from .measures import with_derived_measures

_COLUMNS = (
    *("name", "device", "rank", "kind", "calls", "time_ns", "time_pct"),
    *("avg_ns", "min_ns", "max_ns"),
    *("eu_active_pct", "eu_stall_pct", "eu_idle_pct", "eu_active_err", "eu_stall_err", "busy_pct"),
    *("occupancy_pct", "matrix_pct", "read_gb_s", "write_gb_s", "clock_mhz"),
    *("sample_count", "coverage_pct", "shared_pct", "concurrent_pct", "reading", "main_stall"),
)
_OPTIONAL = {"rank", "main_stall"}


def kernel_table(recording: Recording, groups: Groups, devices: Sequence[DeviceWork]) -> DataFrame:
    """All columns but `reading`, which follows from them."""
    table = take(groups.table, np.arange(groups.size))
    table["time_pct"] = 100 * table["time_ns"] / (table["time_ns"].sum() or np.nan)
    table["avg_ns"] = table["time_ns"] / table["calls"]
    table["sample_count"] = np.zeros(groups.size, np.int64)
    for work in devices:
        _add_device(table, work)
    names = [recording.names[index] for index in table["name"].tolist()]
    kinds = [KINDS[index] for index in table["kind"].tolist()]
    labels = groups.labels[: groups.size]

    strays = [work for work in devices if work.attribution.unattributed]
    if strays:
        # Stacking drops the columns of a table without rows.
        unmeasured = {name: np.full(len(strays), np.nan) for name in table}
        table = unmeasured | concatenate([table, *map(_unattributed_row, strays)])
        names += [UNATTRIBUTED] * len(strays)
        kinds += ["unattributed"] * len(strays)
        labels = numbered(labels + _unattributed_labels(recording, strays))

    table = with_derived_measures(table)
    table["name"], table["kind"] = np.array(names, object), np.array(kinds, object)
    table["device"] = np.array([each.id for each in recording.devices], object)[table["device"]]
    table["reading"] = np.full(len(names), "", object)
    if recording.code:
        stalls = _main_stalls(recording.code)
        table["main_stall"] = np.array([stalls.get(name) for name in names], object)
    return DataFrame(_in_order(table, len(names)), Index(labels, name="kernel", dtype=str))


def _add_device(table: Table, work: DeviceWork) -> None:
    time_ns = table["time_ns"][work.group_rows]
    columns = {
        "concurrent_pct": 100 * work.concurrent_ns / np.maximum(time_ns, 1),
        "coverage_pct": np.zeros(len(time_ns)),
    }
    for name, values in (columns | work.attribution.groups).items():
        if name not in table:
            table[name] = np.full(len(table["calls"]), np.nan)
        table[name][work.group_rows] = values


def _unattributed_row(work: DeviceWork) -> Table:
    row = {name: np.array([value]) for name, value in work.attribution.unattributed.items()}
    return row | {"device": np.array([work.device], np.int16), "calls": np.zeros(1, np.int64)}


def _unattributed_labels(recording: Recording, strays: Sequence[DeviceWork]) -> list[str]:
    if len(strays) == 1:
        return [UNATTRIBUTED]
    return [f"{UNATTRIBUTED} [device {recording.devices[work.device].id}]" for work in strays]


def _main_stalls(builds: Sequence[KernelCode]) -> dict[str, str]:
    """By name, over all the binaries that ran under it."""
    totals = defaultdict[str, Counter[str]](Counter)
    for code in builds:
        for reason in sorted(code.stalls.keys() - {"offset", "Active"}):
            totals[code.name][reason] += code.stalls[reason].sum()
    return {name: counts.most_common(1)[0][0] for name, counts in totals.items() if counts.total()}


def _in_order(table: Table, rows: int) -> Table:
    """The common columns, measured or not, and then the metric group's own."""
    for name in table.keys() & {"min_ns", "max_ns", "rank"}:
        if (table[name] == UNKNOWN).any():
            table[name] = np.where(table[name] == UNKNOWN, np.nan, table[name])
    common = [name for name in _COLUMNS if name in table or name not in _OPTIONAL]
    return {name: np.full(rows, np.nan) for name in common} | table
