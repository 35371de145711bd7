"""Query mode for OpenCL kernels on Intel GPUs. Level Zero lists the groups and decodes reports."""

import os
import time
from functools import cache
from pathlib import Path
from typing import Any

from ...errors import GpuMetricsError
from ...options import Options
from ...recording.model import Recording, row_count
from ..level_zero import BACKEND as LEVEL_ZERO
from ..level_zero.devices import Gpu, find_gpus
from ..level_zero.queries import Queries, kernel_count, kernel_driver_names

_STREAM = "Use --mode stream"
_LATE_LIBRARY = (
    "OpenCL kernels have times only: OpenCL's driver may have started without Intel's metrics "
    "library, and would then abort at the first query.\nRestart Python, or use --mode stream"
)


class OpenClQueries(Queries):
    source = "opencl_queries"
    title = "OpenCL"
    has_ordered_queues = False
    why_unqueried = "cancelled, or launched from a callback or while another launch was held up"

    def __init__(self, options: Options, settings: Any) -> None:
        self._no_gpu = ""
        try:
            gpus = [] if LEVEL_ZERO.absence() else find_gpus()
        except GpuMetricsError as error:
            gpus, self._no_gpu = [], str(error)
        super().__init__(gpus, options, settings)

    def check(self, gpu: Gpu) -> None:
        if not kernel_driver_names(gpu):
            raise GpuMetricsError(self.explain("unset", gpu))

    def added_to(self, traced: Recording, spool: Path) -> Recording:
        if not row_count(traced.launches):
            return traced
        recording = super().added_to(traced, spool)
        known = {gpu.device.uuid for gpu in self._gpus}
        for index, device in enumerate(recording.devices):
            if device.uuid in known or not kernel_count(recording, index):
                continue
            if device.unit == "EU" and self._no_gpu:
                recording.notes.append(self._no_gpu)
            else:
                recording.notes.append(
                    f"Query mode cannot read counters on {device.name}, so OpenCL launches there "
                    f"have times only. {_STREAM}."
                )
        return recording

    def explain(self, problem: str, gpu: Gpu) -> str:
        name = gpu.device.name
        return {
            "unloaded": _LATE_LIBRARY,
            "tiles": f"OpenCL kernels on {name} have times only: query mode cannot choose their "
            f"counters on a GPU with several tiles.\n{_STREAM}",
            "unset": f"OpenCL kernels on {name} have times only: the kernel driver could not be "
            f"given the metric group for their queries.\n{_STREAM}",
            "held": "Some of this run's OpenCL kernels have not ended, or the program still has "
            "their events, from a queue with profiling. Until they have ended and those are "
            f"released, only OpenCL's query mode in this process can read {name}'s counters.",
        }.get(problem) or super().explain(problem, gpu)


class CellQueries(OpenClQueries):
    """For this process, whose OpenCL driver may have been running for long."""

    def check(self, gpu: Gpu) -> None:
        super().check(gpu)
        if _driver_may_lack_library():
            raise GpuMetricsError(_LATE_LIBRARY)


@cache  # The first answer stands: the library is loaded by then, for any driver that starts later.
def _driver_may_lack_library() -> bool:
    """It looks for the library only as it starts, and does not tell what it found."""
    mapped = {line.split(maxsplit=5)[-1] for line in _own("maps").splitlines()}
    if not any("libigdrcl" in path for path in mapped):
        return False
    files = [Path(path) for path in mapped if "libigdml" in path]
    if not all(path.is_relative_to("/usr/lib") for path in files):
        files.append(Path("/etc/ld.so.cache"))  # which may have listed it only later
    return any(path.exists() and path.stat().st_ctime > _start_of_process() for path in files)


def _start_of_process() -> float:
    ticks_from_boot = int(_own("stat").rpartition(")")[2].split()[19])
    boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return boot + ticks_from_boot / os.sysconf("SC_CLK_TCK")


def _own(file: str) -> str:
    return Path("/proc/self", file).read_text(errors="replace")
