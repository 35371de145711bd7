"""The counters that we sample on a chip, and the common measures that follow from them.

All of this is CUPTI's host side, which needs no GPU.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...recording.model import Metric, Table
from .binding import CuptiError, call, constant, cupti, ffi, parameters
from .causes import UNKNOWN_CHIP

_PERCENT = ".avg.pct_of_peak_sustained_elapsed"
_ISSUE_SLOTS = 4  # in each cycle of an SM, on every chip with PM sampling
_INVALID_PARAMETER, _NOT_SUPPORTED = 1, 27
# The "realtime" kinds cost a tenth as much to decode as the others.
_NEEDED = {
    "cycles": "sm__cycles_elapsed.avg",
    "busy_cycles": "sm__cycles_active.avg",
    "instructions": "sm__inst_executed_realtime.avg",
}
# Chips differ in which of these they have, and in which fit beside the others.
_WANTED = {
    "warps": ["sm__warps_active_realtime.avg"],
    "tensor": [
        f"sm__pipe_tensor_cycles_active_realtime{_PERCENT}",
        f"sm__pipe_tensor_cycles_active{_PERCENT}",
    ],
    "read": ["dram__bytes_read.sum", "dram__bytes_op_read.sum"],
    "write": ["dram__bytes_write.sum", "dram__bytes_op_write.sum"],
}
_SHOWN = {"instructions": "instructions", "read": "bytes", "write": "bytes"}  # with their units


class CounterSet:
    """As many of our counters as the chip can collect at once."""

    def __init__(self, chip: str) -> None:
        self._chip = ffi.new("char[]", chip.encode())
        self.names = _NEEDED | {role: names[0] for role, names in _WANTED.items()}
        if not self._configure(self.names):
            self._choose_one_by_one()
        self.metrics = [
            Metric(self.names[role], "sum", unit, self._description(self.names[role]))
            for role, unit in _SHOWN.items()
            if role in self.names
        ]

    def evaluate(self, image: Any, samples: range) -> Table:
        """Each counter, by its role, in these samples of a counter data image."""
        function = "cuptiProfilerHostEvaluateToGpuValues"
        request = parameters(
            function,
            pHostObject=self._host,
            pCounterDataImage=image,
            counterDataImageSize=len(image),
            ppMetricNames=self.c_names,
            numMetrics=len(self.names),
        )
        values = np.empty((len(samples), len(self.names)))
        first, evaluate = ffi.from_buffer("double[]", values), getattr(cupti(), function)
        for row, sample in enumerate(samples):
            request.rangeIndex, request.pMetricValues = sample, first + row * len(self.names)
            if result := evaluate(request):
                raise CuptiError(function, result)
        return dict(zip(self.names, values.T, strict=True))

    def windows(self, counts: Table, length_ns: NDArray[np.int64], warp_slots: int) -> Table:
        """An SM is active when it issues, and stalled when it has warps but does not."""
        cycles = np.where(counts["cycles"] > 0, counts["cycles"], np.nan)
        active = 100 * counts["instructions"] / (_ISSUE_SLOTS * cycles)
        columns = {
            "eu_active_pct": active,
            "eu_stall_pct": (100 * counts["busy_cycles"] / cycles - active).clip(0),
            "clock_mhz": 1000 * cycles / length_ns,
        }
        scales = {
            "warps": ("occupancy_pct", 100 / (warp_slots * cycles)),
            "tensor": ("matrix_pct", 1),
            "read": ("read_gb_s", 1 / length_ns),
            "write": ("write_gb_s", 1 / length_ns),
        }
        for role in (role for role in scales if role in counts):
            columns[scales[role][0]] = counts[role] * scales[role][1]
        columns |= {self.names[role]: counts[role] for role in _SHOWN if role in counts}
        return {name: column.astype(np.float32) for name, column in columns.items()}

    def _choose_one_by_one(self) -> None:
        if not self._configure(_NEEDED):
            raise CuptiError("PM sampling", _NOT_SUPPORTED)
        for role, names in _WANTED.items():
            any(self._configure(self.names | {role: name}) for name in names)

    def _configure(self, names: dict[str, str]) -> bool:
        """Takes these counters, if the chip has them all and can collect them in one pass."""
        host = _new_host(self._chip)
        texts = [ffi.new("char[]", name.encode()) for name in names.values()]
        c_names = ffi.new("char *[]", texts)
        try:
            call(
                "cuptiProfilerHostConfigAddMetrics",
                pHostObject=host,
                ppMetricNames=c_names,
                numMetrics=len(names),
            )
        except CuptiError:
            return False
        size = call("cuptiProfilerHostGetConfigImageSize", pHostObject=host).configImageSize
        config = ffi.new("uint8_t[]", size)
        image = {"configImageSize": size, "pConfigImage": config}
        call("cuptiProfilerHostGetConfigImage", pHostObject=host, **image)
        if call("cuptiProfilerHostGetNumOfPasses", **image).numOfPasses != 1:
            return False
        self.names, self.c_names, self.config = names, c_names, config
        self._host, self._texts = host, texts
        return True

    def _description(self, name: str) -> str:
        text = ffi.new("char[]", name.encode())
        found = call(
            "cuptiProfilerHostGetMetricProperties", pHostObject=self._host, pMetricName=text
        )
        return ffi.string(found.pDescription).decode(errors="replace")


def _new_host(chip: Any) -> Any:
    function, kind = "cuptiProfilerHostInitialize", constant("CUPTI_PROFILER_TYPE_PM_SAMPLING")
    try:
        return ffi.gc(call(function, profilerType=kind, pChipName=chip).pHostObject, _release_host)
    except CuptiError as error:
        if error.result == _INVALID_PARAMETER:  # as CUPTI 12.6 puts it
            raise CuptiError(function, UNKNOWN_CHIP) from None
        raise


def _release_host(host: Any) -> None:
    call("cuptiProfilerHostDeinitialize", pHostObject=host)
