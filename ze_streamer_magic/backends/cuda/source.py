"""The counters of NVIDIA GPUs, as the sampler process sees them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ...errors import GpuMetricsError, OptionError
from ...options import Options
from ...recording.model import Device, Metric, Table
from ..base import CounterStream
from .binding import CuptiError, call, cupti, ffi
from .causes import REFUSALS
from .counters import CounterSet
from .devices import Gpu, start_driver, started_gpus
from .sampling import GROUP, WindowStream
from .tracer import NO_STALLS, tap_clock

DEFAULT_PERIOD_NS = 200_000  # docs/nvidia.md has the measurements behind it
SHORTEST_PERIOD_NS = 50_000
_LONGEST_DEFAULT_NS = 1_000_000


class CudaCounters:
    starts_promptly = True

    def __init__(self) -> None:
        start_driver()
        self._gpus = {gpu.device: gpu for gpu in started_gpus()}
        self._streams: dict[Device, WindowStream] = {}
        self.devices = list(self._gpus)

    def groups(self, device: Device) -> dict[str, list[Metric]]:
        with _explained(device):
            return {GROUP: _counters(_chip(self._gpus[device])).metrics}

    def open(self, device: Device, options: Options, spool: Path) -> CounterStream:
        if (options.group or GROUP).lower() != GROUP.lower():
            raise OptionError(
                f"{device.name} has no metric group {options.group!r}. "
                f"Choose one with --group: {GROUP}."
            )
        if earlier := self._streams.pop(device, None):
            earlier.wait_until_released()
        if options.mode == "stalls":
            with _explained(device):
                _try_hardware(self._gpus[device], spool)
            return _NoWindows()
        # One thread decodes for all devices.
        default_ns = min(DEFAULT_PERIOD_NS * len(self.devices), _LONGEST_DEFAULT_NS)
        period_ns = options.period_ns or default_ns
        with _explained(device):
            gpu = self._gpus[device]
            chip = _chip(gpu)
            stream = WindowStream(gpu, chip, _counters(chip), max(period_ns, SHORTEST_PERIOD_NS))
        if period_ns < SHORTEST_PERIOD_NS:
            stream.notes.append(
                f"{device.name} was sampled every {SHORTEST_PERIOD_NS // 1000} µs, because CUPTI "
                "cannot decode samples any faster."
            )
        self._streams[device] = stream
        return stream


class _NoWindows:
    """Leaves the hardware to the stall sampling in the user's process."""

    def __init__(self) -> None:
        self.group, self.period_ns = GROUP, 0
        self.metrics: list[Metric] = []

    def read(self) -> Table:
        return {}

    def close(self) -> list[str]:
        return []


def _try_hardware(gpu: Gpu, spool: Path) -> None:
    """Stall sampling that fails to start takes the tracing of kernels with it, so find out here."""
    try:
        stream = WindowStream(gpu, _chip(gpu), _counters(_chip(gpu)), _LONGEST_DEFAULT_NS)
    except CuptiError as error:
        if error.result in REFUSALS:
            (spool / NO_STALLS).touch()
            raise
    else:
        stream.close()
        stream.wait_until_released()


@contextmanager
def _explained(device: Device) -> Iterator[None]:
    try:
        yield
    except CuptiError as error:
        raise GpuMetricsError(f"Cannot read counters on {device.name}: {error}") from None


@cache
def _start_cupti() -> None:
    # The activity API's clock is the one that samples are stamped with.
    if result := cupti().cuptiActivityRegisterTimestampCallback(ffi.cast("void *", tap_clock())):
        raise CuptiError("cuptiActivityRegisterTimestampCallback", result)
    call("cuptiProfilerInitialize")


@cache
def _chip(gpu: Gpu) -> str:
    _start_cupti()
    return ffi.string(call("cuptiDeviceGetChipName", deviceIndex=gpu.ordinal).pChipName).decode()


_counters = cache(CounterSet)
