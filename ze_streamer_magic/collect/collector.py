"""Collects one recording in this process."""

from ..backends.base import now_ns
from ..options import Options
from ..recording.model import Device, Recording, Table


class Collector:
    def __init__(self, options: Options) -> None:
        self._options = options

    def start(self) -> None:
        """Raises only `OptionError`, or an interrupt, and then leaves nothing running."""
        self._start_ns = now_ns()

    def recent_windows(self) -> list[tuple[Device, Table]]:
        """Each sampled device's newest windows, for a live view. Any thread may call this."""
        return []

    def stop(self, *, hurry: bool = False) -> Recording:
        """Waits for the launched work (only briefly in a `hurry`). Failures become notes.

        An interrupt ends the wait, and `interrupted` then says so.
        """
        self.interrupted = False
        return Recording(start_ns=self._start_ns, end_ns=now_ns())
