"""The energy that devices use during a run, read in the sampler process."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
        self._reader = ThreadPoolExecutor(1)  # A reading can take longer than a whole table.
        self.start([])

    def start(self, devices: list[Device]) -> None:
        self._devices = devices
        self._before, self._start_s = self._reader.submit(self._counters), time.monotonic()

    def stop(self) -> Callable[[], dict[str, float]]:
        """Returns at once, with a function that waits for the joules by device UUID."""
        if time.monotonic() - self._start_s < SHORTEST_RUN_S:
            return dict
        return self._reader.submit(self._joules).result

    def _joules(self) -> dict[str, float]:
        before, after = self._before.result(), self._counters()
        used = {uuid: after[uuid] - before[uuid] for uuid in after.keys() & before}
        return {uuid: joules for uuid, joules in used.items() if joules > 0}

    def _counters(self) -> dict[str, float]:
        with suppress(Exception):
            return self._sensors.joules(self._devices) if self._sensors else {}
        return {}
