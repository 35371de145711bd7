"""What collection asks of a back end."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from ..errors import OptionError
from ..options import Options
from ..recording.model import Device, Metric, Recording, Table
from ..recording.sensors import SensorReading

# The one clock of every recording. Other systems only open recordings.
now_ns: Callable[[], int] = time.monotonic_ns
if sys.platform == "linux":
    now_ns = partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC_RAW)


def chosen_devices(
    devices: Sequence[Device], options: Options, is_complete: bool = True
) -> list[Device]:
    """Those that `--device` names. Raises `OptionError` if a complete list has none."""
    wanted = options.device_id
    # A GPU's id stands for all of its tiles, and a GPU without tiles is its own tile 0.
    chosen = [
        device
        for device in devices
        if wanted in (None, device.id, device.id.partition(".")[0], f"{device.id}.0")
    ]
    if devices and not chosen and wanted != "cpu" and is_complete:
        known = ", ".join(f"{device.id} ({device.name})" for device in devices)
        origin = "" if options.device is not None else ", which PTI_DEVICE_ID names"
        raise OptionError(f"There is no device {wanted}{origin}. Choose from: {known}.")
    return chosen


class Tracer(Protocol):
    """Records launches in this process, from `start` to `stop`.

    Interrupts are held back during each call. `stop` follows every `start`, even one that raised.
    """

    def start(self) -> None: ...

    def is_idle(self) -> bool:
        """Whether the work launched since `start` has ended. Blocks for milliseconds at most."""

    def stop(self) -> None:
        """Turns tracing off, and leaves nothing pending that could turn up in a later cell."""

    def read(self) -> Recording:
        """The launches since `start`, with their devices and notes."""


class CounterStream(Protocol):
    """One device's open counters, in the sampler process."""

    group: str
    period_ns: int  # 0 if it gives no windows, but only other data in the spool
    metrics: list[Metric]

    def read(self) -> Table:
        """The windows since the last read, as in `Stream.windows`; maybe none. Never blocks."""

    def close(self) -> list[str]:
        """Frees the counters for other programs, and returns notes for the user."""


class CounterSource(Protocol):
    """A vendor's counters, in the sampler process."""

    devices: list[Device]  # ids count from "0"
    starts_promptly: bool  # windows begin within two periods of `open`, so none need be waited for

    def groups(self, device: Device) -> dict[str, list[Metric]]:
        """The groups that can be streamed. Raises, with the cause, if there is none."""

    def open(self, device: Device, options: Options, spool: Path) -> CounterStream:
        """Raises `GpuMetricsError` with the cause and the fix.

        `spool` is the run's private folder, for data other than windows.
        """


class Sensors(Protocol):
    """A vendor's utilisation, clock, memory, power and temperature sensors."""

    def read(self) -> list[SensorReading]:
        """One for each GPU. A rate is the mean since the last call."""

    def joules(self, devices: Iterable[Device]) -> dict[str, float]:
        """The energy counters of those devices that have one, by UUID."""


@dataclass(frozen=True)
class Finding:
    """One line of `gpumetrics doctor`."""

    subject: str
    ok: bool
    text: str  # if not ok: the cause, and the command that fixes it


class Backend:
    """One way to reach devices. It has a tracer, a counter source, or both."""

    name: str
    title: str  # as users know it
    # Its tracer uses a library that serves one client at a time, and so does torch.profiler.
    excludes_torch_profiler = False
    reads_queries = False  # in query mode its tracer reads counters; no sampler runs
    takes_clock_from_sampler = False  # so its tracer is read only once the sampler has stopped
    slow_start_cause = ""  # what the user should know if `counter_source` does not return

    def absence(self) -> str | None:
        """Why this machine has no device for this back end, or None. Quick; starts no driver.

        A device whose software is missing counts as present, so that the user hears of it.
        """
        raise NotImplementedError

    def sampler_environment(self, options: Options) -> Mapping[str, str] | None:
        """What to add to the sampler process's environment. None if no counters are streamed."""
        return None

    def counter_source(self) -> CounterSource:
        """Called once, in the sampler process."""
        raise NotImplementedError

    def sensors(self) -> Sensors | None:
        """Never called in the user's process. Raises `GpuMetricsError` with the cause."""
        return None

    def tracer(self, options: Options, spool: Path) -> Tracer | None:
        """Raises `GpuMetricsError` if launches cannot be traced here."""
        return None

    def framework_waits(self) -> list[Callable[[], object]]:
        """Blocking calls that make frameworks hand the driver any work that they hold back."""
        return []

    def trace_origins(self) -> None:
        """A region has begun, so from now on launches need `call_ns` and `thread`. Any thread."""

    def prepare_program(self, options: Options, spool: Path) -> Mapping[str, str]:
        """Readies the preloaded tap to trace a program, and returns variables to set for it."""
        return {}

    def read_program(self, options: Options, spool: Path) -> Recording:
        """What the program's processes left in `spool`."""
        return Recording()

    def complete(self, recording: Recording, options: Options, spool: Path) -> None:
        """Adds to the merged recording whatever needs the other parts of it."""

    def tracing_findings(self) -> list[Finding]:
        """Checks what tracing needs. A crash here ends only a process of its own."""
        return []
