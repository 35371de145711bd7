"""The CPU as a device: OpenCL launches on it, and how busy the runtime's threads were meanwhile.

The tap reads the threads' clocks inside the profiled process, and only once something is launched
on the CPU. So there is no sampler process, and an unused CPU costs nothing and shows nowhere.
"""

from pathlib import Path

from ...options import Options
from ...recording.model import Device, Recording
from ..base import Backend
from ..opencl import BACKEND as OPENCL

UUID = b"cpu".ljust(16, b"\0").hex()  # as the tap marks any CPU device
_DEFAULT_PERIOD_NS = 1_000_000
_SHORTEST_PERIOD_NS = 100_000  # each reading takes a core from the kernels for a moment


def device_named(name: str) -> Device:
    return Device("cpu", name, UUID, unit="core", matrix_unit="")


def period_ns(options: Options) -> int:
    """0 if another device was chosen."""
    if options.device_id not in (None, "cpu"):
        return 0
    return max(options.period_ns or _DEFAULT_PERIOD_NS, _SHORTEST_PERIOD_NS)


class Cpu(Backend):
    name, title = "cpu", "CPU"

    def absence(self) -> str | None:
        return OPENCL.absence()

    def complete(self, recording: Recording, options: Options, spool: Path) -> None:
        if any(device.uuid == UUID for device in recording.devices):
            from .clocks import add_stream

            add_stream(recording, options, spool)


BACKEND = Cpu()
