"""One run's sampling: chooses the devices, and has each back end's sampler stream them."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..backends.base import Backend, chosen_devices
from ..errors import OptionError
from ..options import Options
from ..recording.merge import merge
from ..recording.model import Device, Recording
from .problems import Problems
from .sampler import Sampler, sampler_for
from .spool import read_streams


class Sampling:
    def __init__(self, options: Options, spool: Path, problems: Problems) -> None:
        self.devices: dict[Backend, list[Device]] = {}
        self._options, self._spool, self._problems = options, spool, problems
        self._samplers: list[Sampler] = []
        self._streaming: list[Sampler] = []
        self._stopping: list[Sampler] = []
        self._notes: list[str] = []
        self._joules: dict[str, float] = {}

    def prepare(self, backends: Sequence[Backend]) -> None:
        """Returns at once, so that the processes start while the caller does something else."""
        for backend in backends if self._options.mode != "query" else ():
            with self._problems.as_obstacle(backend):
                variables = backend.sampler_environment(self._options)
                if variables is not None:
                    self._samplers.append(sampler_for(backend, variables))

    def start(self) -> None:
        """Returns once samples are coming. Raises `OptionError` for an unknown device or group."""
        for sampler in self._samplers:
            with self._problems.as_obstacle(sampler.backend):
                self.devices[sampler.backend] = sampler.devices
            if sampler.backend not in self.devices:
                sampler.close()
        chosen = self._chosen_uuids()
        bad_options = []
        for sampler in self._samplers:
            devices = self.devices.get(sampler.backend, [])
            if uuids := [device.uuid for device in devices if device.uuid in chosen]:
                with self._problems.as_obstacle(sampler.backend):
                    bad_options += self._open(sampler, uuids)
        if bad_options and not self._streaming:
            raise OptionError(bad_options[0])

    def begin_to_stop(self, until_ns: int) -> None:
        """Returns at once. The samplers go on until their windows reach `until_ns`."""
        while self._streaming:
            self._stopping.append(self._streaming.pop())
            self._stopping[-1].tell("stop", until_ns=until_ns)

    def stop(self, until_ns: int = 0) -> None:
        """Returns once the windows are in the spool, and the counters are being freed."""
        self.begin_to_stop(until_ns)
        while self._stopping:
            sampler = self._stopping.pop()
            with self._problems.as_loss():
                reply = sampler.answer()
                self._notes += reply["notes"]
                self._joules |= reply["joules"]
                for failure in reply["failures"]:
                    self._problems.add_loss(failure)
                    sampler.close()

    def read(self, start_ns: int, end_ns: int) -> Recording:
        parts = [
            Recording(devices=self._numbered_devices(), notes=self._notes, joules=self._joules)
        ]
        with self._problems.as_loss():
            parts.append(read_streams(self._spool, start_ns, end_ns))
        return merge(parts)

    def _open(self, sampler: Sampler, uuids: list[str]) -> list[str]:
        options = asdict(self._options) | {"save": None, "top": None, "repeat": 1, "device": None}
        reply = sampler.ask("start", uuids=uuids, options=options, spool=str(self._spool))
        if reply["streams"]:
            self._streaming.append(sampler)
        elif reply["problems"]:
            # Drivers look for their libraries once, so only a new process would see a repair.
            sampler.close()
        for text in reply["problems"] + reply["bad_options"]:
            self._problems.add_obstacle(sampler.backend, text)
        return reply["bad_options"]

    def _numbered_devices(self) -> list[Device]:
        return merge([Recording(devices=devices) for devices in self.devices.values()]).devices

    def _chosen_uuids(self) -> set[str]:
        # Where a sampler failed, the device may be one that it would have found.
        is_complete = len(self.devices) == len(self._samplers)
        chosen = chosen_devices(self._numbered_devices(), self._options, is_complete)
        return {device.uuid for device in chosen}
