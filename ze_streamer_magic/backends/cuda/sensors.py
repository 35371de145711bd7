"""NVIDIA GPUs' sensors, from NVML."""

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ...errors import GpuMetricsError
from ...recording.model import Device
from ...recording.sensors import SensorReading


class NvmlSensors:
    def __init__(self) -> None:
        try:
            import pynvml
        except ImportError:
            raise GpuMetricsError(
                "Reading an NVIDIA GPU's sensors needs NVML's package.\n"
                "Run: pip install nvidia-ml-py"
            ) from None
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            raise GpuMetricsError(f"Cannot start NVML: {error}.\nRun: nvidia-smi") from None
        found = [self._ask("HandleByIndex", index) for index in range(count)]
        self._handles = [handle for handle in found if handle]

    def read(self) -> list[SensorReading]:
        return [self._read(handle) for handle in self._handles]

    def joules(self, devices: Iterable[Device]) -> dict[str, float]:
        counters = {}
        for device in devices:
            handle = self._ask("HandleByUUID", f"GPU-{uuid.UUID(device.uuid)}")
            if handle and (millijoules := self._ask("TotalEnergyConsumption", handle)):
                counters[device.uuid] = millijoules / 1e3
        return counters

    def _read(self, handle: Any) -> SensorReading:
        def ask(name: str, *arguments: Any, then: Callable[[Any], Any] = lambda it: it) -> Any:
            answer = self._ask(name, handle, *arguments)
            return None if answer is None else then(answer)

        # The first version counts the driver's reserve as used, which nvidia-smi does not.
        memory = ask("MemoryInfo", self._nvml.nvmlMemory_v2)
        return SensorReading(
            name=ask("Name") or "NVIDIA GPU",
            busy_pct=ask("UtilizationRates", then=lambda rates: rates.gpu),
            clock_mhz=ask("ClockInfo", self._nvml.NVML_CLOCK_SM),
            memory_used_bytes=memory.used if memory else None,
            memory_total_bytes=memory.total if memory else None,
            power_w=ask("PowerUsage", then=lambda milliwatts: milliwatts / 1e3),
            temperature_c=ask("Temperature", self._nvml.NVML_TEMPERATURE_GPU),
            processes=ask(
                "ComputeRunningProcesses",
                then=lambda found: [(each.pid, each.usedGpuMemory) for each in found],
            ),
        )

    def _ask(self, name: str, *arguments: Any) -> Any:
        """None if the GPU has no such sensor."""
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{name}")(*arguments)
        except self._nvml.NVMLError:
            return None
