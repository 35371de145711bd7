"""What the OpenCL hook adds to a launch, and to an empty cell: python -m benchmarks.opencl_hook

A native client launches a tiny kernel, with and without a profile in turn. The figures are medians
of the launching thread's CPU time, which includes reading the events of earlier launches.
"""

import ctypes
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from tests.opencl.support import REGISTRATIONS, CpuRuntime, build_native
from tests.support.simulator import SimulatedGpu

ROUNDS, BATCHES, LAUNCHES, TARGET_US = 15, 10, 200, 3


def launch_us(client, context):
    used_ns = 0
    with context:
        for _ in range(BATCHES):
            began_ns = time.thread_time_ns()
            client.launch(LAUNCHES)
            used_ns += time.thread_time_ns() - began_ns
            client.total()  # waits
    return used_ns / BATCHES / LAUNCHES / 1000


def report(label, client, target="", **options):
    from ze_streamer_magic import profile

    pairs = [
        (launch_us(client, nullcontext()), launch_us(client, profile(quiet=True, **options)))
        for _ in range(ROUNDS)
    ]
    plain = statistics.median(without for without, _ in pairs)
    added = statistics.median(traced - without for without, traced in pairs)
    print(
        f"  {label}: {plain:.2f} µs a launch, and the hook adds {added:.2f} µs{target}", flush=True
    )


def empty_cell_us():
    from ze_streamer_magic.backends.opencl import BACKEND
    from ze_streamer_magic.options import Options

    with tempfile.TemporaryDirectory() as spool:
        began_ns = time.thread_time_ns()
        BACKEND.absence()
        tracer = BACKEND.tracer(Options(), Path(spool))
        for step in (tracer.start, tracer.is_idle, tracer.stop, tracer.read):
            step()
        return (time.thread_time_ns() - began_ns) / 1000


def measure(library):
    from ze_streamer_magic import profile

    client = ctypes.CDLL(library)
    with profile(quiet=True):
        client.set_up()  # which gives its queue profiling
    report("profiling queue", client, f" (target: at most {TARGET_US})")
    report("with --api", client, api=True)
    client.set_up()
    report("older queue without profiling", client)
    print(f"  empty cell: {statistics.median(empty_cell_us() for _ in range(ROUNDS)):.0f} µs")


def main():
    with tempfile.TemporaryDirectory() as folder:
        library = build_native(Path(folder, "client.so"), "-shared", "-fPIC", "-O2")
        devices = {
            f"CPU, {name}": CpuRuntime(name)
            for name, path in REGISTRATIONS.items()
            if path.exists()
        }
        devices["simulated GPU"] = SimulatedGpu(folder, "bmg", kernels="0:1:50:20")
        code = f"from benchmarks.opencl_hook import measure; measure({str(library)!r})"
        for name, device in devices.items():
            print(name, flush=True)
            device.run([sys.executable, "-c", code], stdout=None, stderr=None, check=True)


if __name__ == "__main__":
    main()
