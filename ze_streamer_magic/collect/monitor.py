"""Reads the GPUs' sensors at intervals, in a process of its own, and without their counters."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..backends import present_backends
from ..errors import GpuMetricsError, describe
from ..recording.sensors import SensorReading
from .sampler import child_environment

_FIRST_INTERVAL_S = 0.2  # rates need two readings


class Monitor:
    """Iterating gives each moment's readings, with a note for each GPU that has none."""

    def __init__(self, interval_s: float) -> None:
        if sys.platform != "linux":
            raise GpuMetricsError("The monitor needs Linux.")
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, str(interval_s), str(os.getpid())],
            env=child_environment(),
            cwd=Path("/"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __iter__(self) -> Iterator[tuple[list[SensorReading], list[str]]]:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                readings, notes = json.loads(line)
                yield [SensorReading(**reading) for reading in readings], notes

    def close(self) -> None:
        """Any thread may call this, which ends the iteration."""
        self._process.kill()
        self._process.wait()


def _report(interval_s: float, parent: int) -> None:
    # Drivers print on standard output too.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sensors, notes = [], []
    for backend in present_backends():
        try:
            if found := backend.sensors():
                found.read()
                sensors.append(found)
        except Exception as error:
            notes.append(describe(error))
    if not (sensors or notes):
        notes.append("There is no Intel or NVIDIA GPU here. Run: gpumetrics doctor")
    time.sleep(_FIRST_INTERVAL_S * bool(sensors))
    while os.getppid() == parent:
        readings = [asdict(reading) for each in sensors for reading in each.read()]
        for reading in readings:
            if reading["processes"]:
                reading["processes"] = [it for it in reading["processes"] if it[0] != os.getpid()]
        print(json.dumps([readings, notes]), file=channel, flush=True)
        time.sleep(interval_s)


if __name__ == "__main__":
    _report(float(sys.argv[1]), int(sys.argv[2]))
