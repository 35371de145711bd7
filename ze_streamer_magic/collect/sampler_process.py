"""The sampler process. It streams one back end's counters to the spool, as its parent asks."""

import json
import os
import select
import shutil
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..backends import backend_named
from ..backends.base import CounterSource, CounterStream
from ..errors import OptionError, describe
from ..options import Options
from ..recording.model import Device, row_count
from .energy import EnergyMeter
from .spool import WindowWriter

Message = dict[str, Any]
_POLL_S, _EAGER_POLL_S, _PARENT_POLL_S = 0.02, 0.001, 0.25
_PATIENCE_S = 1.0  # for a window that is due, beyond two periods


class Recorder:
    """Moves one stream's windows to the spool, until it is closed or fails."""

    def __init__(self, device: Device, stream: CounterStream, spool: Path) -> None:
        self.stream = stream
        self.reached_ns = 0
        self.failure: str | None = None
        self.device = device
        self._writer = WindowWriter(spool, device, stream)

    def poll(self) -> None:
        if self.failure:
            return
        with self._noting_failure():
            windows = self.stream.read()
            if row_count(windows):
                self._writer.append(windows)
                self.reached_ns = int(windows["end_ns"][-1])

    def poll_until(self, time_ns: int) -> None:
        """Goes on for as long as windows keep coming, since there may be a backlog."""
        reached_ns, deadline = -1, 0.0
        while self.stream.period_ns and not self.failure and self.reached_ns < time_ns:
            if self.reached_ns != reached_ns:
                reached_ns = self.reached_ns
                deadline = time.monotonic() + _PATIENCE_S + 2e-9 * self.stream.period_ns
            is_late = time.monotonic() > deadline
            self.poll()
            if self.reached_ns == reached_ns:
                if is_late and not self.failure:
                    self.failure = f"The counters of {self.device.name} delivered no more samples."
                time.sleep(_EAGER_POLL_S)

    def close(self) -> list[str]:
        notes = []
        with self._noting_failure():
            notes = self.stream.close()
        self._writer.close()
        return notes

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = describe(error)
            self.failure = self.failure or f"Sampling of {self.device.name} ended early. {cause}"


class Server:
    """Each public method but `serve` answers the request of its name."""

    def __init__(self, channel: socket.socket) -> None:
        self.spool: Path | None = None
        self._channel = channel
        self._recorders: list[Recorder] = []

    def serve(self, backend_name: str) -> None:
        self._reply({})  # Python is up, and any delay from here on is the driver's.
        backend = backend_named(backend_name)
        try:
            self._source: CounterSource = backend.counter_source()
        except Exception as error:
            self._reply({"error": describe(error)})
            return
        self._energy = EnergyMeter(backend)
        self._reply({"devices": [asdict(device) for device in self._source.devices]})
        requests = self._channel.makefile()
        while True:
            while self._recorders and not select.select([self._channel], [], [], _POLL_S)[0]:
                for recorder in self._recorders:
                    recorder.poll()
            if not (line := requests.readline()):
                return
            request = json.loads(line)
            self._reply(getattr(self, request.pop("do"))(**request))

    def groups(self, uuid: str) -> Message:
        device = next(device for device in self._source.devices if device.uuid == uuid)
        try:
            groups = self._source.groups(device)
        except Exception as error:
            return {"error": describe(error)}
        return {"groups": {name: list(map(asdict, metrics)) for name, metrics in groups.items()}}

    def start(self, uuids: list[str], options: Message, spool: str) -> Message:
        self.spool = Path(spool)
        problems, bad_options = [], []
        for device in self._source.devices:
            if device.uuid in uuids:
                try:
                    stream = self._source.open(device, Options(**options), self.spool)
                except OptionError as error:
                    bad_options.append(str(error))
                except Exception as error:
                    problems.append(describe(error))
                else:
                    self._recorders.append(Recorder(device, stream, self.spool))
        for recorder in self._recorders:
            if self._source.starts_promptly:
                time.sleep(2e-9 * recorder.stream.period_ns)
            else:
                recorder.poll_until(1)
        self._energy.start([recorder.device for recorder in self._recorders])
        return {"streams": len(self._recorders), "problems": problems, "bad_options": bad_options}

    def stop(self, until_ns: int) -> Message:
        joules = self._energy.stop()
        recorders, self._recorders = self._recorders, []
        for recorder in recorders:
            recorder.poll_until(until_ns)
        notes = [note for recorder in recorders for note in recorder.close()]
        failures = [recorder.failure for recorder in recorders if recorder.failure]
        return {"notes": notes, "failures": failures, "joules": joules()}

    def _reply(self, message: Message) -> None:
        self._channel.sendall(json.dumps(message).encode() + b"\n")


def _end_with(parent: int, server: Server) -> None:
    """A closed channel does not tell: the parent's forked children may hold it open."""
    while os.getppid() == parent:
        time.sleep(_PARENT_POLL_S)
    if server.spool:
        with suppress(OSError):  # Moved first, since the other thread still writes there.
            shutil.rmtree(server.spool.rename(f"{server.spool}-ended"))
    os._exit(0)


def main() -> None:
    backend_name, descriptor, parent = sys.argv[1:]
    server = Server(socket.socket(fileno=int(descriptor)))
    watchdog = threading.Thread(target=_end_with, args=[int(parent), server], daemon=True)
    watchdog.start()
    try:
        server.serve(backend_name)
    finally:
        # A dying parent closes the channel a moment before it is gone.
        watchdog.join(2 * _PARENT_POLL_S if server.spool else 0)


if __name__ == "__main__":
    main()
