"""The GPUs that the CUDA driver lists. Nothing here creates a context."""

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...errors import GpuMetricsError
from ...recording.model import Device
from . import UNIT
from .binding import constant, driver, ffi

_REST_PATIENCE_S = 0.1


@dataclass(frozen=True)
class Gpu:
    device: Device
    ordinal: int  # among those that CUDA_VISIBLE_DEVICES leaves

    def attribute(self, name: str) -> int:
        value = ffi.new("int *")
        attribute = constant(f"CU_DEVICE_ATTRIBUTE_{name}")
        check(driver().cuDeviceGetAttribute(value, attribute, self.ordinal))
        return value[0]


def nvidia_device(uuid: bytes, name: str = "NVIDIA GPU", device_id: str = "") -> Device:
    return Device(device_id, name, uuid.hex(), unit=UNIT, matrix_unit="tensor")


def start_driver() -> None:
    """Never in the user's process: it would fix their choice of devices, and break their forks."""
    check(driver().cuInit(0))


def started_gpus() -> list[Gpu]:
    """None until something has started the driver in this process."""
    count = ffi.new("int *")
    driver().cuDeviceGetCount(count)
    return [_gpu(ordinal) for ordinal in range(count[0])]


def context_waits() -> list[Callable[[], object]]:
    """Every framework works in the devices' primary contexts."""
    if _is_torch_capturing():
        return []  # a wait would spoil the graph
    return [partial(_synchronize, gpu.ordinal) for gpu in started_gpus() if _is_in_use(gpu.ordinal)]


def is_at_rest() -> bool:
    """Whether no work is running, waiting or being captured."""
    waits = context_waits()
    waiting = threading.Thread(target=lambda: [wait() for wait in waits], daemon=True)
    waiting.start()
    waiting.join(_REST_PATIENCE_S)
    return not waiting.is_alive() and not _is_torch_capturing()


def _gpu(ordinal: int) -> Gpu:
    name, uuid = ffi.new("char[256]"), ffi.new("uint8_t[16]")
    check(driver().cuDeviceGetName(name, len(name), ordinal))
    check(driver().cuDeviceGetUuid_v2(uuid, ordinal))
    text = ffi.string(name).decode(errors="replace")
    return Gpu(nvidia_device(bytes(uuid), text, str(ordinal)), ordinal)


def _is_torch_capturing() -> bool:
    """Without a current context, asking torch would create one."""
    torch_cuda, context = sys.modules.get("torch.cuda"), ffi.new("void **")
    driver().cuCtxGetCurrent(context)
    if not (context[0] and torch_cuda and torch_cuda.is_initialized()):
        return False
    return bool(torch_cuda.is_current_stream_capturing())


def _is_in_use(ordinal: int) -> bool:
    flags, is_active = ffi.new("unsigned *"), ffi.new("int *")
    driver().cuDevicePrimaryCtxGetState(ordinal, flags, is_active)
    return bool(is_active[0])


def _synchronize(ordinal: int) -> None:
    """On a thread of ours, so the user's current context stays as it is."""
    context = ffi.new("void **")
    check(driver().cuDevicePrimaryCtxRetain(context, ordinal))
    driver().cuCtxSetCurrent(context[0])
    driver().cuCtxSynchronize()
    driver().cuCtxSetCurrent(ffi.NULL)
    driver().cuDevicePrimaryCtxRelease_v2(ordinal)


def check(result: int) -> None:
    if result:
        name = ffi.new("char **")
        text = result if driver().cuGetErrorName(result, name) else ffi.string(name[0]).decode()
        raise GpuMetricsError(
            f"Cannot use the NVIDIA GPU: its driver answers {text}.\n"
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
