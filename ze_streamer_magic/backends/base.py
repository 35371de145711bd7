"""What collection asks of a back end."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..options import Options
from ..recording.model import Device, Metric, Recording, Table


def now_ns() -> int:
    """The one clock of every recording."""
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


class Tracer(Protocol):
    """Records launches in this process, from `start` to `stop`.

    `stop` follows every `start`, even one that raised or was interrupted half way.
    """

    def start(self) -> None: ...

    def is_idle(self) -> bool:
        """Whether the work launched since `start` has ended. Blocks for milliseconds at most."""

    def stop(self) -> None:
        """Turns tracing off, and leaves nothing pending that could turn up in a later cell."""

    def read(self) -> Recording:
        """The launches since `start`, with their devices and any notes."""


class CounterStream(Protocol):
    """One device's open counters, in the sampler process."""

    group: str
    period_ns: int
    metrics: list[Metric]

    def read(self) -> Table:
        """The windows since the last read, as in `Stream.windows`; maybe none. Never blocks."""

    def close(self) -> list[str]:
        """Frees the counters for other programs, and returns notes for the user."""


class CounterSource(Protocol):
    """A vendor's counters, in the sampler process."""

    devices: list[Device]  # ids count from "0"

    def groups(self, device: Device) -> dict[str, list[Metric]]:
        """The groups that can be streamed. Raises, with the cause, if there is none."""

    def open(self, device: Device, options: Options, spool: Path) -> CounterStream:
        """Raises `GpuMetricsError` with the cause and the fix.

        `spool` is the run's private folder, for data other than windows.
        """


@dataclass(frozen=True)
class Finding:
    """One line of `gpumetrics doctor`."""

    subject: str
    ok: bool
    text: str  # if not ok: the cause, and the command that fixes it


class Backend:
    """One way to reach devices. It has a tracer, a counter source, or both."""

    name: str
    # Added to the sampler process's environment. None if this back end has no counter source.
    sampler_environment: Mapping[str, str] | None = None

    def absence(self) -> str | None:
        """Why this back end has no use on this machine, or None. Quick; starts no driver."""
        raise NotImplementedError

    def tracer(self, options: Options, spool: Path) -> Tracer | None:
        """Raises `GpuMetricsError` if launches cannot be traced here."""
        return None

    def counter_source(self) -> CounterSource:
        """Called once, in the sampler process."""
        raise NotImplementedError

    def prepare_program(self, options: Options, spool: Path) -> "ProgramSetup":
        """What `gpumetrics run` must set for the tap to trace a program into `spool`."""
        return ProgramSetup()

    def read_program(self, options: Options, spool: Path) -> Recording:
        """What the program's processes left in `spool`."""
        return Recording()

    def tracing_findings(self) -> list[Finding]:
        """Checks what tracing needs, without putting this process at risk."""
        return []


@dataclass(frozen=True)
class ProgramSetup:
    environment: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
