"""The energy that devices use during a run, read in the sampler process."""

import time
from contextlib import suppress

from ..backends.base import Backend, Sensors
from ..recording.model import Device

# A counter may advance only ten times a second, which would swamp a shorter run.
SHORTEST_RUN_S = 0.5


class EnergyMeter:
    """Energy is an extra: where it cannot be read, a run simply has none."""

    def __init__(self, backend: Backend) -> None:
        self._sensors: Sensors | None = None
        with suppress(Exception):
            self._sensors = backend.sensors()
        self.start([])

    def start(self, devices: list[Device]) -> None:
        self._devices = devices
        self._before, self._start_s = self._counters(), time.monotonic()

    def joules(self) -> dict[str, float]:
        """Since `start`, by device UUID."""
        if time.monotonic() - self._start_s < SHORTEST_RUN_S:
            return {}
        after = self._counters()
        used = {uuid: after[uuid] - self._before[uuid] for uuid in after.keys() & self._before}
        return {uuid: joules for uuid, joules in used.items() if joules > 0}

    def _counters(self) -> dict[str, float]:
        with suppress(Exception):
            return self._sensors.joules(self._devices) if self._sensors else {}
        return {}
