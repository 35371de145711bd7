"""Turns what goes wrong in profiling into notes, since the user's code runs regardless."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ..backends.base import Backend
from ..errors import OptionError, describe
from ..recording.model import Device, Recording


class Problems:
    def __init__(self) -> None:
        self._obstacles: list[tuple[Backend, str]] = []
        self._losses: list[str] = []

    def add_obstacle(self, backend: Backend, text: str) -> None:
        """Something could not be started. It matters only if the code used that back end."""
        self._obstacles.append((backend, text))

    def add_loss(self, text: str) -> None:
        """Something ended early, which makes the recording partial."""
        self._losses.append(text)

    @contextmanager
    def as_obstacle(self, backend: Backend) -> Iterator[None]:
        try:
            yield
        except OptionError:
            raise
        except Exception as error:
            self.add_obstacle(backend, describe(error))

    @contextmanager
    def as_loss(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.add_loss(describe(error))

    def add_to(self, recording: Recording, devices: Mapping[Backend, list[Device]]) -> None:
        """`devices` are those that each back end's sampler found."""
        launched_on = np.flatnonzero(np.bincount(recording.launches["device"]))
        used = {recording.devices[index].uuid for index in launched_on}
        sampled = {recording.devices[stream.device].uuid for stream in recording.streams}

        def matters(backend: Backend) -> bool:
            own = {device.uuid for device in devices.get(backend, [])}
            return not used or bool(used & own if own else used - sampled)

        obstacles = [text for backend, text in self._obstacles if matters(backend)]
        recording.notes = list(dict.fromkeys([*obstacles, *self._losses, *recording.notes]))
        recording.partial |= bool(self._losses)
