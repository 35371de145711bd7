"""OpenCL launches on any device. Their counters come from the device's own back end.

Methods import what they need, because the bindings exist only where the package was built.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import GpuMetricsError
from ...options import Options
from ...recording.model import Recording
from ...tap import library_path
from ..base import Backend, Finding, Tracer
from ..level_zero.frameworks import sycl_waits
from . import installed


class OpenCl(Backend):
    name, title = "opencl", "OpenCL"
    reads_queries = True

    def absence(self) -> str | None:
        return None if installed.registrations() else f"No OpenCL runtime. {installed.GET_RUNTIME}"

    def tracer(self, options: Options, spool: Path) -> Tracer | None:
        from .tracer import OpenClTracer

        return OpenClTracer(options, spool)

    def framework_waits(self) -> list[Callable[[], object]]:
        return sycl_waits()

    def prepare_program(self, options: Options, spool: Path) -> Mapping[str, str]:
        from .tracer import prepare_program

        return prepare_program(options, spool)

    def read_program(self, options: Options, spool: Path) -> Recording:
        from .tracer import read_program

        return read_program(spool)

    def tracing_findings(self) -> list[Finding]:
        subject = f"{self.title} tracing"
        try:
            library_path()
        except GpuMetricsError as error:
            return [Finding(subject, False, str(error))]
        places = ", ".join(installed.registrations())
        return [Finding(subject, True, f"runtimes in {places}\nTo try one, run: gpumetrics demo")]


BACKEND = OpenCl()
