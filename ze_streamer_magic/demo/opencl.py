"""Runs the example kernels through pyopencl, on a device that has passed a trial.

A runtime that cannot compile may abort its process, as PoCL does without a linker. So each device
is first tried in a process of its own.
"""

import ctypes
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from ..backends.opencl.installed import GET_RUNTIME
from ..collect.sampler import child_environment
from ..errors import GpuMetricsError
from .kernels import ExampleKernels, Floats

_TRIAL_PATIENCE_S = 120
_TRYING = "Trying: "  # what a trial prints before the device's description
_RUNTIMES_VARIABLE = "OCL_ICD_FILENAMES"


class OpenClKernels(ExampleKernels):
    def __init__(self, device: Any) -> None:
        import pyopencl as cl

        self._cl = cl
        # Intel's CPU runtime ends a context that only a queue holds.
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(
            self._context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        source = Path(__file__).with_name("kernels.cl").read_text()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's reports its successes
            program = cl.Program(self._context, source).build()
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        super().__init__(device.name.strip(), bool(device.type & cl.device_type.CPU))

    def wait(self) -> None:
        self._queue.finish()

    def _upload(self, array: Floats) -> Any:
        return self._cl.Buffer(self._context, self._cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def _download(self, buffer: Any, array: Floats) -> None:
        self._cl.enqueue_copy(self._queue, array, buffer)

    def _launch(
        self, name: str, groups: tuple[int, ...], group_size: tuple[int, ...], *arguments: Any
    ) -> None:
        self._kernels[name](self._queue, groups, group_size, *arguments, g_times_l=True)


def example_kernels(cpu: bool) -> ExampleKernels:
    if not find_spec("pyopencl"):
        raise GpuMetricsError("pyopencl is missing. Run: pip install 'ze_streamer_magic[cpu]'")
    failures: list[str] = []
    for variables in _loader_settings():
        if description := _first_to_pass(cpu, variables, failures):
            with _environment_with(variables):
                for device in _devices(cpu):
                    if _description(device) == description:
                        return OpenClKernels(device)
            raise GpuMetricsError(
                f"{description} works, but OpenCL was started here without it. "
                "Restart Python, and call example_kernels() first."
            )
    causes = dict.fromkeys(failures or ["OpenCL lists no device."])
    raise GpuMetricsError("\n".join([*causes, GET_RUNTIME]))


def _loader_settings() -> Iterator[Mapping[str, str]]:
    yield {}
    # pip installs Intel's CPU runtime without telling the loader where it is.
    intel = Path(sys.prefix, "lib/libintelocl.so")
    if intel.exists() and not os.environ.keys() & {_RUNTIMES_VARIABLE, "OCL_ICD_VENDORS"}:
        yield {_RUNTIMES_VARIABLE: str(intel)}


@contextmanager
def _environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]


def _first_to_pass(cpu: bool, variables: Mapping[str, str], failures: list[str]) -> str | None:
    for rank in count():
        output, failure = _trial(rank, cpu, variables)
        description = output.partition(_TRYING)[2].partition("\n")[0]
        if failure:
            failures.append(f"{description or 'OpenCL'} {failure}")
        if not failure or not description:
            break
    return description or None


def _trial(rank: int, cpu: bool, variables: Mapping[str, str]) -> tuple[str, str]:
    """What it printed, and how it failed, if it did."""
    code = f"from {__name__} import _try_device; _try_device({rank}, {bool(cpu)})"
    try:
        trial = subprocess.run(
            [sys.executable, "-c", code],
            env={**child_environment(), **variables},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_PATIENCE_S,
        )
    except subprocess.TimeoutExpired as late:
        return (late.stdout or b"").decode(errors="replace"), "hung in a trial."
    lines = trial.stderr.decode(errors="replace").strip().splitlines()
    last_words = [line for line in lines if "error:" in line][:1] or lines[-1:]
    status = trial.returncode
    ending = f"crashed ({signal.strsignal(-status)})" if status < 0 else "failed"
    failure = ": ".join([f"{ending} in a trial", *last_words]) if status else ""
    return trial.stdout.decode(errors="replace"), failure


def _try_device(rank: int, cpu: bool) -> None:
    for device in _devices(cpu)[rank : rank + 1]:
        print(_TRYING + _description(device), flush=True)
        OpenClKernels(device)


def _description(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name} {device.driver_version.strip()})"


def _devices(cpu: bool) -> list[Any]:
    """The best first: GPUs by size, then the CPU."""
    import pyopencl as cl

    kinds = cl.device_type.CPU | (0 if cpu else cl.device_type.GPU)
    devices: list[Any] = []
    with suppress(cl.Error):  # which is how a loader says that there is no runtime
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += [each for each in platform.get_devices() if each.type & kinds]
    return sorted(
        devices,
        key=lambda device: (
            not device.type & cl.device_type.GPU,
            _is_from_wheel(device, Path(cl.__file__).resolve().parent),
            -device.max_compute_units,
        ),
    )


def _is_from_wheel(device: Any, pyopencl_folder: Path) -> bool:
    """PoCL's wheel is older than any runtime that was installed on purpose."""
    table = ctypes.c_void_p.from_address(device.int_ptr)  # a handle's first word
    place = (ctypes.c_char_p * 4)()  # a Dl_info, which begins with the library's path
    ctypes.CDLL(None).dladdr(table, place)
    return Path(os.fsdecode(place[0] or b"/")).resolve().is_relative_to(pyopencl_folder)
