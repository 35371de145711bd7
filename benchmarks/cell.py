"""What the magic adds to a cell, in a real Jupyter kernel on the simulated GPU.

Times are those of the kernel's own messages, from the cell's start.
"""

import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.notebook import Kernel
from tests.support.simulator import SimulatedGpu

ROUNDS, LAUNCHES = 15, 2000
PAUSE_S = 3  # between loading the extension and the first cell, as a person would take
LOOP = f"""
began = time.thread_time()
for _ in range({LAUNCHES}): client.launch("empty")
took = time.thread_time() - began
client.synchronize()
"""


def moments(reply):
    """Seconds until each output, and until the cell's end."""
    assert reply.status == "ok", reply.tracebacks
    began = reply.messages[0]["header"]["date"]
    marks = [each for each in reply.messages if each["msg_type"] == "display_data"]
    return [
        (each["header"]["date"] - began).total_seconds() for each in [*marks, reply.messages[-1]]
    ]


def launch_us(kernel, magic=""):
    def once():
        kernel.run(magic + LOOP)
        return kernel.value("took") * 1e6 / LAUNCHES

    return statistics.median(once() for _ in range(ROUNDS))


def main(folder):
    device = SimulatedGpu(folder, "bmg", kernels="0:1:50:20", truth="/dev/null")
    (folder / "notebook").mkdir()
    with closing(Kernel(folder / "notebook", device.environment)) as kernel:
        kernel.run("import time\nfrom tests.workloads.level_zero import Client\nclient = Client()")
        bare_us = launch_us(kernel)
        print(f"%load_ext: {moments(kernel.run('%load_ext ze_streamer_magic'))[-1]:.3f} s")
        time.sleep(PAUSE_S)
        table_s, *_, end_s = moments(kernel.run("%%gpumetrics\npass"))
        print(f"First empty cell: table after {table_s:.3f} s, done after {end_s:.3f} s")

        runs = [moments(kernel.run("%%gpumetrics\npass")) for _ in range(ROUNDS)]
        table_s = statistics.median(run[0] for run in runs)
        chart_s = statistics.median(run[-1] - run[0] for run in runs)
        print(f"Later empty cells: table after {table_s:.3f} s (target 0.1)", end=", ")
        print(f"chart {chart_s:.3f} s later (target 0.4)")

        print(f"CPU time of a launch: {bare_us:.1f} µs before any profile", end=", ")
        print(f"{launch_us(kernel, '%%gpumetrics --quiet'):.1f} µs in a cell", end=", ")
        print(f"{launch_us(kernel, '%%gpumetrics --quiet --api'):.1f} µs with --api", end=", ")
        print(f"{launch_us(kernel):.1f} µs afterwards")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
