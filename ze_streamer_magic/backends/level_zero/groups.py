"""A GPU's metric groups, and the decoding of their raw reports into columns."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import GpuMetricsError, OptionError
from ...recording.model import Combine, Metric, Table
from .binding import DriverError, call, constant, ffi, handles, new_struct, text
from .devices import Gpu

DEFAULT_GROUP = "ComputeBasic"
_VALUE_TYPES = {
    constant(f"ZET_VALUE_TYPE_{name}"): np.dtype(dtype)
    for name, dtype in {
        "UINT32": "u4",
        "UINT64": "u8",
        "FLOAT32": "f4",
        "FLOAT64": "f8",
        "BOOL8": "u1",
        "UINT8": "u1",
        "UINT16": "u2",
    }.items()
}
_COUNTED = {
    constant(f"ZET_METRIC_TYPE_{name}")
    for name in ("DURATION", "EVENT", "EVENT_WITH_RANGE", "THROUGHPUT")
}
_PER_TIME = {
    (constant("ZET_METRIC_TYPE_DURATION"), "percent"),
    (constant("ZET_METRIC_TYPE_THROUGHPUT"), "gbps"),
}
_RATE_UNITS = ("percent", "mhz", "gbps")
_VALUE_BYTES, _VALUE_AT = (
    ffi.sizeof("zet_typed_value_t"),
    ffi.offsetof("zet_typed_value_t", "value"),
)


class Group:
    def __init__(self, handle: Any) -> None:
        timer = new_struct(
            "zet_metric_global_timestamps_resolution_exp_t",
            "ZET_STRUCTURE_TYPE_METRIC_GLOBAL_TIMESTAMPS_RESOLUTION_EXP",
        )
        properties = new_struct(
            "zet_metric_group_properties_t",
            "ZET_STRUCTURE_TYPE_METRIC_GROUP_PROPERTIES",
            pNext=timer,
        )
        call("zetMetricGroupGetProperties", handle, properties)
        self.handle = handle
        self.name = text(properties.name)
        self.found_loss = False  # in the last reports that were calculated
        self.sampling_types: int = properties.samplingType
        # Both are 0 where a driver is too old to tell.
        self.timer_hz: int = timer.timerResolution
        self.timer_bits: int = timer.timestampValidBits

    @cached_property
    def metrics(self) -> list[Metric]:
        return [_metric(handle) for handle in handles("zetMetricGet", self.handle)]

    @cached_property
    def rates(self) -> set[str]:
        """The metrics that are a count divided by the time measured, or by its clocks."""
        return {
            text(metric.name)
            for metric in map(_properties, handles("zetMetricGet", self.handle))
            if (metric.metricType, text(metric.resultUnits).lower()) in _PER_TIME
        }

    def storable(self, columns: Table) -> Table:
        """What `calculate` gave, in the types of a recording's windows."""
        labels = {metric.name for metric in self.metrics if metric.combine == "none"}
        return {
            name: column.astype(
                np.int64 if name in labels and column.dtype.kind != "f" else np.float32
            )
            for name, column in columns.items()
        }

    def calculate(self, reports: NDArray[np.uint8]) -> Table:
        """A column for each metric, in the driver's own types; maybe of no rows.

        The group remembers a stream's last report, so each chunk goes in once, and in order.
        """
        count = ffi.new("uint32_t *")
        arguments = (
            self.handle,
            constant("ZET_METRIC_GROUP_CALCULATION_TYPE_METRIC_VALUES"),
            len(reports),
            ffi.from_buffer("uint8_t[]", reports),
            count,
        )
        call("zetMetricGroupCalculateMetricValues", *arguments, ffi.NULL)
        values = np.empty(count[0] * _VALUE_BYTES, np.uint8)
        if count[0]:
            target = ffi.from_buffer("zet_typed_value_t[]", values)
            self.found_loss = bool(call("zetMetricGroupCalculateMetricValues", *arguments, target))
        return columns_of(values[: count[0] * _VALUE_BYTES], self.metrics)


def columns_of(values: NDArray[np.uint8], metrics: list[Metric]) -> Table:
    """Views of an array of `zet_typed_value_t`. The first row's tags give each column's type."""
    row_bytes = len(metrics) * _VALUE_BYTES
    rows = len(values) // row_bytes
    if not rows:
        return {}
    tags = values[:row_bytes].view(np.uint32)[:: _VALUE_BYTES // 4].tolist()
    return {
        metric.name: np.ndarray(
            rows, _VALUE_TYPES[tag], values, index * _VALUE_BYTES + _VALUE_AT, (row_bytes,)
        )
        for index, (metric, tag) in enumerate(zip(metrics, tags, strict=True))
        if tag in _VALUE_TYPES
    }


def find_groups(gpu: Gpu, sampling_type: str = "TIME_BASED") -> dict[str, Group]:
    """A name is listed once for each way of sampling. Empty if metrics are not enabled."""
    try:
        groups = [Group(handle) for handle in handles("zetMetricGroupGet", gpu.handle)]
    except DriverError:
        return {}
    flag = constant(f"ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_{sampling_type}")
    return {group.name: group for group in groups if group.sampling_types & flag}


def group_named(groups: dict[str, Group], name: str | None, gpu_name: str) -> Group:
    """In any letter case. A name that the user gave, and that is wrong, is an `OptionError`."""
    wanted = name or DEFAULT_GROUP
    for group in groups.values():
        if group.name.lower() == wanted.lower():
            return group
    raise (OptionError if name else GpuMetricsError)(
        f"{gpu_name} has no metric group {wanted!r}. Choose one with --group: {', '.join(groups)}."
    )


def activate(gpu: Gpu, groups: list[Group]) -> None:
    """Replaces all that is active on the GPU."""
    active = [group.handle for group in groups] or ffi.NULL
    call("zetContextActivateMetricGroups", gpu.context, gpu.handle, len(groups), active)


def _properties(handle: Any) -> Any:
    properties = new_struct("zet_metric_properties_t", "ZET_STRUCTURE_TYPE_METRIC_PROPERTIES")
    call("zetMetricGetProperties", handle, properties)
    return properties


def _metric(handle: Any) -> Metric:
    properties = _properties(handle)
    name, unit = text(properties.name), text(properties.resultUnits).replace("(null)", "")
    combine = _combine(name, unit, properties.metricType)
    return Metric(name, combine, unit, text(properties.description))


def _combine(name: str, unit: str, metric_type: int) -> Combine:
    """The type alone misleads: a percentage is a duration, and a report's reason an event."""
    if metric_type == constant("ZET_METRIC_TYPE_RATIO"):
        return "mean"
    if metric_type not in _COUNTED or name == "ReportReason":
        return "none"
    return "mean" if unit.lower() in _RATE_UNITS else "sum"
