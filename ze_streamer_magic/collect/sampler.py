"""Starts a back end's sampler process, talks to it, and keeps it for later cells."""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..backends.base import Backend
from ..errors import GpuMetricsError
from ..recording.model import Device, Metric

PYTHON_PATIENCE_S = 60  # imports from a network file system can be slow
DRIVER_PATIENCE_S = 10
# Otherwise glibc keeps what a long cell's compaction has freed.
_RETURNS_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**20), "MALLOC_TRIM_THRESHOLD_": str(2**24)}
_PACKAGE_ROOT = Path(__file__).resolve().parents[2]


class Sampler:
    """Any failure of an exchange, or an interrupt during one, ends the process."""

    def __init__(self, backend: Backend, variables: Mapping[str, str]) -> None:
        self.backend, self.variables = backend, variables
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self._channel, theirs = socket.socketpair()
        self._replies = self._channel.makefile()
        self._owes_answer = False
        arguments = [backend.name, str(theirs.fileno()), str(os.getpid())]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.sampler_process", *arguments],
                env={**child_environment(), **_RETURNS_MEMORY, **variables},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of reach of the user's interrupts
            )

    @cached_property
    def devices(self) -> list[Device]:
        reply = self._receive(PYTHON_PATIENCE_S)
        while not reply:  # A process that restarts itself greets again.
            reply = self._receive(DRIVER_PATIENCE_S, self.backend.slow_start_cause)
        return [Device(**device) for device in reply["devices"]]

    def groups(self, device: Device) -> dict[str, list[Metric]]:
        groups = self.ask("groups", uuid=device.uuid)["groups"]
        return {name: [Metric(**each) for each in metrics] for name, metrics in groups.items()}

    def ask(self, request: str, **arguments: Any) -> dict[str, Any]:
        self.tell(request, **arguments)
        return self.answer("" if request == "stop" else self.backend.slow_start_cause)

    def tell(self, request: str, **arguments: Any) -> None:
        """`answer` must follow, and reports a failure of either."""
        line = json.dumps({"do": request, **arguments}).encode() + b"\n"
        self._owes_answer = True
        with suppress(OSError):
            self._channel.sendall(line, socket.MSG_NOSIGNAL)

    def answer(self, slow_cause: str = "") -> dict[str, Any]:
        return self._receive(DRIVER_PATIENCE_S, slow_cause)

    def is_ready(self) -> bool:
        return self._process.poll() is None and not self._owes_answer

    def close(self) -> None:
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # stuck in the kernel driver
            self._process.wait(1)
        for file in (self._replies, self._channel, self._output):
            file.close()

    def _receive(self, patience_s: float, slow_cause: str = "") -> dict[str, Any]:
        try:
            self._channel.settimeout(patience_s)
            reply = json.loads(self._replies.readline())
        except TimeoutError:
            self.close()
            raise GpuMetricsError(
                f"The sampler process did not answer within {patience_s:g} s, and was stopped. "
                + (slow_cause or "The next run starts a new one.")
            ) from None
        except (OSError, ValueError):
            ending = self._ending()
            self.close()
            raise GpuMetricsError(
                f"The sampler process {ending}. The next run starts a new one."
            ) from None
        except BaseException:
            self.close()
            raise
        self._owes_answer = False
        if "error" in reply:
            raise GpuMetricsError(reply["error"])
        return reply

    def _ending(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        ending = f"ended ({signal.strsignal(-status)})" if status < 0 else "ended"
        self._output.seek(0)
        last_words = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
        return " after printing: ".join([ending, *last_words])


_samplers: dict[str, Sampler] = {}
_inherited: list[Sampler] = []  # a parent's, which a forked child must neither use nor finalise


def sampler_for(backend: Backend, variables: Mapping[str, str]) -> Sampler:
    """Returns at once. Asking for `devices` waits until a new process is ready."""
    kept = _samplers.get(backend.name)
    if kept and kept.is_ready() and kept.variables == variables:
        return kept
    if kept:
        kept.close()
    _samplers[backend.name] = Sampler(backend, variables)
    return _samplers[backend.name]


def close_samplers() -> None:
    while _samplers:
        _samplers.popitem()[1].close()


def child_environment() -> dict[str, str]:
    """For a Python process that imports what this one would, but no file of the user's."""
    folders = [Path(entry).resolve() for entry in sys.path]
    # A kernel's launcher lies among the installed packages, and is no script of the user's.
    named = {Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    script = {Path(sys.argv[0]).resolve().parent} - named
    users = {Path().resolve(), *script} - {_PACKAGE_ROOT}
    path = os.pathsep.join(str(folder) for folder in folders if folder not in users)
    # With Sysman's old switch on, the call that starts it is refused.
    return {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1", "ZES_ENABLE_SYSMAN": "0"}


def _forget_samplers() -> None:
    _inherited.extend(_samplers.values())
    _samplers.clear()


atexit.register(close_samplers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_samplers)
