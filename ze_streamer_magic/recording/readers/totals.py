"""Tables with one row per kernel, which become `Recording.summaries`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..merge import concatenate
from ..model import MEASURES, Recording, Table, row_count
from .counters import LONGEST_NS, MOST_PCT, read_measures
from .naming import device_called, device_in, kinds_of, read_names
from .sections import Section

_RUN_TIME = re.compile(r"Total Execution Time \(ns\):[\s,;\"]*(\d{1,18})\b")
_NO_SAMPLES = re.compile(
    r'No samples found for a kernel instance of (.+?)(?:[ ,;\t|"]{1,5}results may|$)', re.I | re.M
)
_MOST_CALLS = 1e10


def has_totals(section: Section) -> bool:
    """The tools list the host's functions under the same headings."""
    is_device = section.subject == "kernel" or "Device Performance Timing" in section.titles
    return is_device and {"Calls", "Time (ns)"} <= section.units.keys()


def has_averages(section: Section) -> bool:
    """The intercept layer's report has each metric's mean over a kernel's launches."""
    return {"Calls", "GpuTime"} <= section.units.keys()


def totals_recording(sections: Sequence[Section], text: str) -> Recording:
    sections = [section for section in sections if section.kernels]
    if not sections:
        return Recording()
    rows = concatenate([_rows(section) for section in sections])
    name_codes, names = pd.factorize(rows["name"])
    device_codes, device_ids = pd.factorize(rows["device"], sort=True)
    summaries = summarise(rows | {"name": name_codes, "device": device_codes}, names.tolist())
    run_ns = max(map(int, _RUN_TIME.findall(text)), default=0)
    recording = Recording(
        end_ns=run_ns or int(min(np.nansum(summaries["time_ns"]), LONGEST_NS)),
        devices=[device_called(device_id) for device_id in device_ids],
        names=names.tolist(),
        summaries=summaries,
    )
    _note_unmeasured(recording, Counter(_NO_SAMPLES.findall(text)))
    if sum(map(_lacks_rows, sections)):
        recording.partial = True
        recording.notes.append(
            "Time (%) adds up to less than 100, so rows are missing from the file."
        )
    return recording


def summarise(rows: Table, names: list[str]) -> Table:
    """One row per name and device. Measures are weighted by time."""
    frame = pd.DataFrame(rows)
    keys = [frame["name"], frame["device"]]
    groups = frame.groupby(keys, sort=False)
    total = groups[["calls"]].sum().astype(np.int64)
    total["time_ns"] = groups["time_ns"].sum(min_count=1)
    for column in frame.columns.intersection(["min_ns", "max_ns"]):
        total[column] = groups[column].agg(column.removesuffix("_ns"))
    for column in frame.columns.intersection(list(MEASURES)):
        weight = frame["time_ns"].where(frame[column].notna())
        weighted = (frame[column] * weight).groupby(keys, sort=False).sum(min_count=1)
        total[column] = weighted / weight.groupby(keys, sort=False).sum()
    table = {str(name): _whole_times(column) for name, column in total.reset_index().items()}
    table["name"], table["device"] = (
        table["name"].astype(np.int32),
        table["device"].astype(np.int16),
    )
    return table | {"kind": kinds_of(names)[table["name"]]}


def with_exact_times(timed: Recording, counted: Recording) -> Recording | None:
    """A timing table, with the measures from the same run's counters. None if they do not fit."""
    is_timing = row_count(timed.summaries) and not timed.summaries.keys() & MEASURES
    gpus = [index for index, device in enumerate(timed.devices) if device.id != "cpu"]
    if not is_timing or len(gpus) != 1 or len(counted.devices) != 1:
        return None
    measured = _measures_by_name(counted)
    if measured.empty or not measured.index.isin(timed.names).all():
        return None
    measured = measured.reindex(np.array(timed.names, object)[timed.summaries["name"]])
    on_gpu = timed.summaries["device"] == gpus[0]
    measures = {str(name): np.where(on_gpu, column, np.nan) for name, column in measured.items()}
    note = (
        "Calls and times are from the timing table. The other values are the means of each "
        "kernel's counter reports, weighted by time, and NaN where it has none."
    )
    return replace(
        timed,
        summaries=timed.summaries | measures,
        notes=[note],
        partial=timed.partial or counted.partial,
    )


def _measures_by_name(recording: Recording) -> pd.DataFrame:
    """Relies on what the readers make: each window lies in one launch, or in none."""
    parts, launches = [recording.summaries], recording.launches
    for stream in recording.streams if row_count(launches) else ():
        start, end = stream.windows["start_ns"], stream.windows["end_ns"]
        launch = np.searchsorted(launches["start_ns"], start, "right") - 1
        inside = (launch >= 0) & (end <= launches["end_ns"][launch])
        rows = {name: stream.windows[name][inside] for name in MEASURES if name in stream.windows}
        rows |= {name: launches[name][launch[inside]] for name in ("name", "device")}
        parts.append(rows | {"time_ns": (end - start)[inside], "calls": np.ones(inside.sum())})
    if not (joined := concatenate(parts)):
        return pd.DataFrame()
    table = summarise(joined, recording.names)
    names = np.array(recording.names, object)[table["name"]]
    return pd.DataFrame({name: table[name] for name in MEASURES if name in table}, names)


def _rows(section: Section) -> Table:
    names, tiles = read_names(section.kernels)
    calls = section.checked("Calls", _MOST_CALLS, whole=True)
    if not (calls > 0).all():
        line = section.line_numbers[int(np.argmin(calls > 0))]
        raise ValueError(f"line {line} has no number of calls")
    rows = {"name": names, "device": (device_in(section.titles) or "0") + tiles, "calls": calls}
    if has_averages(section):
        mean_ns = section.checked("GpuTime", LONGEST_NS)
        time_ns = np.where(mean_ns > 0, mean_ns * calls, np.nan)
        return rows | {"time_ns": time_ns} | read_measures(section, mean_ns)
    for column, heading in {"time_ns": "Time", "min_ns": "Min", "max_ns": "Max"}.items():
        if f"{heading} (ns)" in section.units:
            rows[column] = section.checked(f"{heading} (ns)", LONGEST_NS, whole=True)
    if {"EU Active (%)", "EU Stall (%)"} <= section.units.keys():
        active = section.checked("EU Active (%)", MOST_PCT)
        stall = section.checked("EU Stall (%)", MOST_PCT)
        # The tools print zeros for a kernel that got no sample.
        is_unsampled = (active == 0) & (stall == 0)
        rows["eu_active_pct"] = np.where(is_unsampled, np.nan, active)
        rows["eu_stall_pct"] = np.where(is_unsampled, np.nan, stall)
    return rows


def _whole_times(column: pd.Series) -> NDArray[Any]:
    if str(column.name).endswith("_ns") and (column <= LONGEST_NS).all():
        return column.to_numpy().round().astype(np.int64)
    return column.to_numpy()


def _lacks_rows(section: Section) -> bool:
    if "Time (%)" not in section.units:
        return False
    total, rounding = section.checked("Time (%)", MOST_PCT).sum(), 0.005 * len(section.kernels)
    if total > 101 + rounding:
        raise ValueError(
            f"Time (%) adds up to {total:.0f} in the table that ends on line "
            f"{section.line_numbers[-1]}. Remove any row that repeats or adds up the others"
        )
    return bool(total < 99.9 - rounding)


def _note_unmeasured(recording: Recording, unsampled: Counter[str]) -> None:
    summaries = recording.summaries
    if "eu_active_pct" not in summaries:
        recording.notes.append("This file has times, but no EU counters.")
    elif unmeasured := np.isnan(summaries["eu_active_pct"]).sum():
        recording.notes.append(
            f"The tool got no counters for {unmeasured} of {row_count(summaries)} kernels. "
            "Their values are NaN here, where it wrote zeros."
        )
    if unsampled:
        missed = np.array([unsampled[name] for name in recording.names])[summaries["name"]]
        summaries["coverage_pct"] = 100 * (1 - missed / summaries["calls"]).clip(0)
        recording.notes.append(
            f"The tool had no sample for {unsampled.total()} launches, and counted them as idle. "
            "Active and stall are as it printed them, so too low where coverage_pct is under 100."
        )
