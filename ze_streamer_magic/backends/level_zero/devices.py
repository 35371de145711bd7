"""The GPUs and tiles that Level Zero lists."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...errors import GpuMetricsError
from ...recording.model import Device
from . import causes
from .binding import DriverError, call, constant, ffi, handles, new_struct, text


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one of its tiles."""

    device: Device
    driver: Any
    handle: Any
    timer_hz: int
    has_tiles: bool = False

    @cached_property
    def context(self) -> Any:
        """Ours, kept for the life of the process."""
        description = new_struct("ze_context_desc_t", "ZE_STRUCTURE_TYPE_CONTEXT_DESC")
        context = ffi.new("void **")
        call("zeContextCreate", self.driver, description, context)
        return context[0]

    @property
    def pci_address(self) -> str:
        properties = new_struct("ze_pci_ext_properties_t", "ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES")
        call("zeDevicePciGetPropertiesExt", self.handle, properties)
        at = properties.address
        return f"{at.domain:04x}:{at.bus:02x}:{at.device:02x}.{at.function:x}"

    @property
    def ip_version(self) -> tuple[int, int]:
        """The architecture and its release, such as (20, 1) for Battlemage."""
        version = new_struct(
            "ze_device_ip_version_ext_t", "ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT"
        )
        _properties(self.handle, pNext=version)
        return version.ipVersion >> 22, version.ipVersion >> 14 & 0xFF

    def enable_metrics(self) -> bool:
        """Through the runtime switch, which unlike the variable cannot take the GPU away."""
        return bool(self.metrics_switch) and not self.metrics_switch(self.handle)

    @cached_property
    def metrics_switch(self) -> Any:
        """None if the driver has none."""
        function = ffi.new("void **")
        # Its name from driver 25.31 on, and from 25.13 until then.
        for name in (b"zetDeviceEnableMetricsExp", b"zetIntelDeviceEnableMetricsExp"):
            try:
                call("zeDriverGetExtensionFunctionAddress", self.driver, name, function)
            except DriverError:
                continue
            return ffi.cast("enable_metrics_function", function[0])
        return None


def find_gpus() -> list[Gpu]:
    """Starts the driver. Each GPU is followed by its tiles. Raises if there is none."""
    try:
        call("zeInit", constant("ZE_INIT_FLAG_GPU_ONLY"))
        drivers = handles("zeDriverGet")
    except DriverError:
        drivers = []
    roots = [
        (driver, handle)
        for driver in drivers
        for handle in handles("zeDeviceGet", driver)
        if _properties(handle).type == constant("ZE_DEVICE_TYPE_GPU")
    ]
    if not roots:
        raise GpuMetricsError(causes.no_gpu())
    gpus = []
    for number, (driver, handle) in enumerate(roots):
        tiles = handles("zeDeviceGetSubDevices", handle)
        gpus.append(replace(_gpu(driver, handle, str(number)), has_tiles=bool(tiles)))
        gpus += [_gpu(driver, tile, f"{number}.{index}") for index, tile in enumerate(tiles)]
    return gpus


def _gpu(driver: Any, handle: Any, device_id: str) -> Gpu:
    properties = _properties(handle)
    device = Device(device_id, text(properties.name), bytes(properties.uuid).hex())
    return Gpu(device, driver, handle, properties.timerResolution)


def _properties(handle: Any, **fields: Any) -> Any:
    # With this structure type the timer is given in hertz, and not as a rounded tick.
    properties = new_struct(
        "ze_device_properties_t", "ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2", **fields
    )
    call("zeDeviceGetProperties", handle, properties)
    return properties
