"""A table's counter columns: the common measures, and the metric group's own."""

import numpy as np
from numpy.typing import NDArray

from ..intel_metrics import SPELLINGS, measures_of
from ..model import Combine, Metric, Table
from .sections import Section

LONGEST_NS = 1e16
# The hardware overshoots 100 in very short windows. Far more is a decimal mark gone wrong.
MOST_PCT = 1000

_MOST_OTHER = 1e20
_NOT_METRICS = ("GlobalInstanceId", "Device", "SubDeviceId")
_MEAN_UNITS = ("%", "percent", "mhz", "megahertz", "gbps")
_LOST_FLAGS = ("ReportLost", "ReportError", "ReportInconsistent")


def read_measures(section: Section, duration_ns: NDArray[np.float64]) -> Table:
    columns = {
        name: section.checked(name, MOST_PCT if measure.endswith("_pct") else _MOST_OTHER)
        for measure, spellings in SPELLINGS.items()
        for name in spellings
        if name in section.units
    }
    return measures_of(columns, np.where(duration_ns >= 1, duration_ns, 0))


def read_metrics(section: Section) -> list[Metric]:
    metrics = []
    is_information = False
    for name in dict.fromkeys(section.headings):
        # Information fields, which describe a report, follow the counters.
        is_information |= name == "QueryBeginTime"
        is_vendors = name.removeprefix("max_")[:1].isupper() and name not in _NOT_METRICS
        if is_vendors and section.is_numeric(name):
            unit = section.units[name]
            metrics.append(Metric(name, "none" if is_information else _combine(name, unit), unit))
    return metrics


def lost_rows(section: Section) -> NDArray[np.bool_]:
    lost = np.zeros(len(section.kernels), bool)
    for flag in section.units.keys() & _LOST_FLAGS:
        lost |= section.column(flag) > 0
    return lost


def _combine(name: str, unit: str) -> Combine:
    if name.startswith("max_") or unit.lower() in ("", "(null)"):
        return "none"
    return "mean" if unit.lower() in _MEAN_UNITS else "sum"
