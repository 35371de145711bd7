"""The counters of Intel GPUs, as the sampler process sees them."""

import os
import sys
from pathlib import Path

from ...errors import GpuMetricsError, OptionError
from ...options import Options
from ...recording.model import Device, Metric
from ..base import CounterStream
from . import METRICS_VARIABLE, causes
from .binding import DriverError, constant
from .devices import Gpu, find_gpus
from .groups import DEFAULT_GROUP, Group, activate, find_groups
from .stall_files import leave_note
from .stall_stream import STALL_GROUP, STALL_PERIOD_NS, StallStream, WithStalls
from .streamer import WindowStream

DEFAULT_PERIOD_NS = 100_000


class LevelZeroCounters:
    starts_promptly = False

    def __init__(self) -> None:
        # A stream for each tile, because a whole GPU's stream of several breaks on an overflow.
        self._gpus = {gpu.device: gpu for gpu in _gpus_with_metrics() if not gpu.has_tiles}
        self._groups: dict[Device, dict[str, Group]] = {}
        self.devices = list(self._gpus)

    def groups(self, device: Device) -> dict[str, list[Metric]]:
        return {name: group.metrics for name, group in self._window_groups(device).items()}

    def open(self, device: Device, options: Options, spool: Path) -> CounterStream:
        gpu = self._gpus[device]
        if options.mode == "stalls":
            if STALL_GROUP in self._all_groups(device):
                return self._open_with_stalls(gpu, options, spool)
            cause = causes.no_stall_sampling(device.name, gpu.pci_address, gpu.ip_version)
            leave_note(spool, device.uuid, cause)
        return self._open_windows(gpu, options, spool)

    def _open_with_stalls(self, gpu: Gpu, options: Options, spool: Path) -> CounterStream:
        """Either stream is of use without the other."""
        group = self._all_groups(gpu.device)[STALL_GROUP]
        windows: WindowStream | str
        try:
            windows = self._open_windows(gpu, options, spool, group)
        except OptionError:
            raise
        except GpuMetricsError as error:
            windows = str(error)
            activate(gpu, [group])
        try:
            return WithStalls(windows, StallStream(gpu, group, spool))
        except DriverError:
            if isinstance(windows, str):
                raise GpuMetricsError(windows) from None
            cause = causes.stream_refused(gpu.device.name, gpu.pci_address, STALL_PERIOD_NS)
            leave_note(spool, gpu.device.uuid, f"Stalls were not measured. {cause}")
            return windows

    def _open_windows(
        self, gpu: Gpu, options: Options, spool: Path, *beside: Group
    ) -> WindowStream:
        group = self._group_named(gpu.device, options.group)
        period_ns = options.period_ns or DEFAULT_PERIOD_NS
        activate(gpu, [group, *beside])
        try:
            return WindowStream(gpu, group, period_ns, spool)
        except DriverError as error:
            if error.result != constant("ZE_RESULT_ERROR_UNKNOWN"):
                raise
            cause = causes.stream_refused(gpu.device.name, gpu.pci_address, period_ns)
            raise GpuMetricsError(cause) from None

    def _all_groups(self, device: Device) -> dict[str, Group]:
        if device not in self._groups:
            self._groups[device] = find_groups(self._gpus[device])
        return self._groups[device]

    def _window_groups(self, device: Device) -> dict[str, Group]:
        groups = {
            name: each for name, each in self._all_groups(device).items() if name != STALL_GROUP
        }
        if not groups:
            raise GpuMetricsError(causes.no_counters(device.name, self._gpus[device].pci_address))
        return groups

    def _group_named(self, device: Device, name: str | None) -> Group:
        groups = self._window_groups(device)
        wanted = name or DEFAULT_GROUP
        for group in groups.values():
            if group.name.lower() == wanted.lower():
                return group
        if wanted.lower() == STALL_GROUP.lower():
            raise OptionError(f"{STALL_GROUP} has no timeline. Use --mode stalls.")
        raise (OptionError if name else GpuMetricsError)(
            f"{device.name} has no metric group {wanted!r}. "
            f"Choose one with --group: {', '.join(groups)}."
        )


def _gpus_with_metrics() -> list[Gpu]:
    """With the variable set, one GPU without metrics makes the driver hide them all."""
    if causes.missing_metrics_packages():
        os.environ.pop(METRICS_VARIABLE, None)
    try:
        gpus = find_gpus()
    except GpuMetricsError:
        if os.environ.pop(METRICS_VARIABLE, None):
            os.execv(sys.executable, sys.orig_argv)  # the driver starts only once in a process
        raise
    if METRICS_VARIABLE not in os.environ:
        for gpu in gpus:
            gpu.enable_metrics()
    return gpus
