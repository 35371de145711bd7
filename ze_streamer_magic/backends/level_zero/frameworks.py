"""Waits through SYCL, which may hold work back from the driver until someone waits for it."""

import sys
from collections.abc import Callable
from functools import partial


def sycl_waits() -> list[Callable[[], object]]:
    """Only for frameworks that are in use, so that none is imported or started."""
    return [*_torch_waits(), *_dpctl_waits()]


def _torch_waits() -> list[Callable[[], object]]:
    xpu = sys.modules.get("torch.xpu")
    if not (xpu and xpu.is_initialized()):
        return []
    return [partial(xpu.synchronize, device) for device in range(xpu.device_count())]


def _dpctl_waits() -> list[Callable[[], object]]:
    """dpctl has no public list of the queues that dpnp has used."""
    manager = getattr(sys.modules.get("dpctl.utils"), "SequentialOrderManager", None)
    return [queue.wait for queue in manager._map.get()] if manager else []
