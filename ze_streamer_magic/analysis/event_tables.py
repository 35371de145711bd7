"""The frames with one row per launch and one per counter window."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import Categorical, DataFrame

from ..recording.merge import concatenate
from ..recording.model import KINDS, UNKNOWN, Recording, Table, row_count
from .attribution import launch_values
from .devices import DeviceWork
from .groups import Groups
from .measures import SHOWN_MEASURES, with_derived_measures


def launch_table(recording: Recording, groups: Groups, devices: Sequence[DeviceWork]) -> DataFrame:
    launches = recording.launches
    duration = launches["end_ns"] - launches["start_ns"]
    columns: dict[str, Any] = {
        "kernel": _categorical(groups.of_launch, groups.labels),
        "kind": _categorical(launches["kind"], KINDS),
        "device": _device_ids(recording, launches["device"]),
        **{name: launches[name] for name in ("queue", "start_ns", "end_ns")},
        "duration_ns": duration,
        "counted": groups.counted,
    }
    if "submit_ns" in launches:
        wait = (launches["start_ns"] - launches["submit_ns"]).clip(0)
        columns["wait_ns"] = np.where(groups.counted & (launches["submit_ns"] > 0), wait, np.nan)
    if "bytes" in launches:
        columns["bytes"] = _known(launches["bytes"])
        timed = groups.counted & (duration > 0)
        columns["gb_s"] = columns["bytes"] / np.where(timed, duration, np.nan)
    for name in ("thread", "rank"):
        if name in launches:
            columns[name] = _known(launches[name])
    return DataFrame(columns | _launch_measures(devices, len(duration)))


def sample_table(recording: Recording) -> DataFrame:
    nothing = {name: np.empty(0, np.int64) for name in ("device", "start_ns", "end_ns")}
    table = concatenate(
        [
            stream.windows | {"device": np.full(row_count(stream.windows), stream.device, np.int16)}
            for stream in recording.streams
        ]
    )
    table = with_derived_measures(table or nothing)
    first = {"device": None, "start_ns": None, "end_ns": None}
    columns = first | _unmeasured(row_count(table)) | table
    return DataFrame(columns | {"device": _device_ids(recording, table["device"])})


def _launch_measures(devices: Sequence[DeviceWork], rows: int) -> Table:
    table = _unmeasured(rows)
    for work in devices:
        if work.stream:
            values = launch_values(work.stream, work.launches, work.attribution.offset_ns)
            for name, column in values.items():
                if name not in table:
                    table[name] = np.full(rows, np.nan)
                table[name][work.launch_rows] = column
    return with_derived_measures(table)


def _unmeasured(rows: int) -> Table:
    return {name: np.full(rows, np.nan, np.float32) for name in SHOWN_MEASURES}


def _known(column: NDArray[Any]) -> NDArray[Any]:
    is_unknown = column == UNKNOWN
    return np.where(is_unknown, np.nan, column) if is_unknown.any() else column


def _categorical(codes: Any, categories: Any) -> Categorical:
    return Categorical.from_codes(codes, categories)


def _device_ids(recording: Recording, indices: NDArray[Any]) -> Categorical:
    ids, codes = np.unique([device.id for device in recording.devices], return_inverse=True)
    return _categorical(codes.astype(np.int16)[indices], ids.tolist())
