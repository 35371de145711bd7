"""What `--lines` adds to a launch-bound loop on the simulated GPU: python -m benchmarks.lines"""

import statistics
import sys
import tempfile

from tests.support.simulator import SimulatedGpu

ROUNDS, TARGET_PCT = 41, 10
SET_UP = """
%load_ext ze_streamer_magic
import time, dpnp
from tests.workloads.level_zero import Client
gpu, x = Client(), dpnp.ones(64)
"""
CLIENTS = {"raw Level Zero": ("gpu.launch('empty')", 2000), "dpnp": ("y = x + x", 300)}
# CPU time of the launching thread, which a busy machine disturbs least.
CELL = """%%gpumetrics --quiet {option}
began = time.thread_time()
for _ in range({launches}):
    {launch}
    {launch}
seconds = time.thread_time() - began
gpu.synchronize(); x.sycl_queue.wait()
"""


def measure():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_cell(SET_UP).raise_error()

    def seconds(launch, count, option):
        shell.run_cell(CELL.format(option=option, launch=launch, launches=count // 2)).raise_error()
        return shell.user_ns["seconds"]

    for client, (launch, count) in CLIENTS.items():
        seconds(launch, count, "--lines")
        pairs = []
        for turn in range(ROUNDS):
            taken = {
                each: seconds(launch, count, each) for each in ("", "--lines")[:: (-1) ** turn]
            }
            pairs.append((taken[""], taken["--lines"]))
        launch_us = statistics.median(plain for plain, _ in pairs) / count * 1e6
        added_pct = statistics.median(100 * (lines / plain - 1) for plain, lines in pairs)
        print(
            f"{client}: {launch_us:.1f} µs a profiled launch, and --lines adds {added_pct:.1f}% "
            f"(target: at most {TARGET_PCT}%)"
        )


def main():
    with tempfile.TemporaryDirectory() as folder:
        gpu = SimulatedGpu(folder, "bmg", kernels="0:1:50:20")
        command = [sys.executable, "-c", "from benchmarks.lines import measure; measure()"]
        gpu.run(command, stdout=None, stderr=None, check=True, env={"IPYTHONDIR": folder})


if __name__ == "__main__":
    main()
