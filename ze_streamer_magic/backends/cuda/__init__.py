"""NVIDIA GPUs: counters from CUPTI's PM sampling, and launches from its activity API.

Methods import what they need, because the bindings exist only where the package was built.
"""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from ...options import Options
from ...recording.model import Recording
from ..base import Backend, CounterSource, Finding, Sensors, Tracer

UNIT = "SM"
_DEVICE_NODES = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/usr/lib/wsl/lib/libcuda.so.1")
_CHOICE_OF_DEVICES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


class Cuda(Backend):
    name, title = "cuda", "CUDA"
    excludes_torch_profiler = True

    def absence(self) -> str | None:
        if not any(os.access(node, os.F_OK) for node in _DEVICE_NODES):
            return "No NVIDIA GPU: its kernel driver is not loaded. Check with: nvidia-smi"
        if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
            return "No NVIDIA GPU: CUDA_VISIBLE_DEVICES hides them all."
        return None

    def sampler_environment(self, options: Options) -> Mapping[str, str] | None:
        # Inherited anyway. Naming them gets a new sampler process when they change.
        return {name: os.environ[name] for name in _CHOICE_OF_DEVICES if name in os.environ}

    def counter_source(self) -> CounterSource:
        from .source import CudaCounters

        return CudaCounters()

    def sensors(self) -> Sensors:
        from .sensors import NvmlSensors

        return NvmlSensors()

    def tracer(self, options: Options, spool: Path) -> Tracer | None:
        from .tracer import CudaTracer

        return CudaTracer(options, spool)

    def framework_waits(self) -> list[Callable[[], object]]:
        from .devices import context_waits

        return context_waits()

    def trace_origins(self) -> None:
        if tracer := sys.modules.get(f"{__name__}.tracer"):
            tracer.trace_origins()

    def prepare_program(self, options: Options, spool: Path) -> Mapping[str, str]:
        from .tracer import prepare_program

        return prepare_program(options, spool)

    def read_program(self, options: Options, spool: Path) -> Recording:
        from .tracer import read_recording

        return read_recording(options, spool)

    def complete(self, recording: Recording, options: Options, spool: Path) -> None:
        # Launches that OpenCL traced on the same GPU have another clock.
        if any(path.stat().st_size for path in spool.glob(f"{self.name}-*.records")):
            for stream in recording.streams:
                stream.shares_clock |= recording.devices[stream.device].unit == UNIT

    def tracing_findings(self) -> list[Finding]:
        from .tracer import try_tracing

        return [Finding(f"{self.title} tracing", *try_tracing())]


BACKEND = Cuda()
