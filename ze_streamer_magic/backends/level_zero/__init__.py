"""Intel GPUs: counters from Level Zero's metric streamer, and launches from PTI View.

Methods import what they need, because the bindings exist only where the package was built.
"""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import GpuMetricsError
from ...options import Options
from ...recording.model import Recording
from ..base import Backend, CounterSource, Finding, Sensors, Tracer
from . import causes, system
from .frameworks import sycl_waits

METRICS_VARIABLE = "ZET_ENABLE_METRICS"


class LevelZero(Backend):
    name, title = "level_zero", "Level Zero"
    excludes_torch_profiler = True
    reads_queries = True
    takes_clock_from_sampler = True
    slow_start_cause = causes.HELD_STALL_STREAM

    def absence(self) -> str | None:
        if system.intel_cards() or system.is_wsl_with_gpu():
            return None
        return (
            "No Intel GPU: the i915 and xe kernel drivers list none. Check with: lspci -k -d 8086:"
        )

    def sampler_environment(self, options: Options) -> Mapping[str, str] | None:
        return None if options.mode == "query" else {METRICS_VARIABLE: "1"}

    def counter_source(self) -> CounterSource:
        from .source import LevelZeroCounters

        return LevelZeroCounters()

    def sensors(self) -> Sensors:
        from .sensors import SysmanSensors

        return SysmanSensors()

    def tracer(self, options: Options, spool: Path) -> Tracer | None:
        from .tracer import LevelZeroTracer

        return LevelZeroTracer(options, spool)

    def framework_waits(self) -> list[Callable[[], object]]:
        return sycl_waits()

    def prepare_program(self, options: Options, spool: Path) -> Mapping[str, str]:
        from .tracer import prepare_program

        prepare_program(options, spool)
        return {}

    def read_program(self, options: Options, spool: Path) -> Recording:
        from .tracer import read_program

        return read_program(spool)

    def complete(self, recording: Recording, options: Options, spool: Path) -> None:
        if options.mode == "stalls":
            from .kernel_code import add_kernel_code

            add_kernel_code(recording, spool)

    def tracing_findings(self) -> list[Finding]:
        from .tracer import LevelZeroTracer

        subject = f"{self.title} tracing"
        try:
            with tempfile.TemporaryDirectory() as spool:
                pti = LevelZeroTracer(Options(), Path(spool)).pti
        except GpuMetricsError as error:
            return [Finding(subject, False, str(error))]
        where = f"PTI {'.'.join(map(str, pti.version))} in {pti.folder}" if pti else "PTI"
        return [Finding(subject, True, where)]


BACKEND = LevelZero()
