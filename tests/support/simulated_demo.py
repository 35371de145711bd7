"""`make demo-intel`: the quick start's workload on the simulated Intel GPU."""

import sys
import tempfile

from tests.support.simulator import SimulatedGpu, SimulatorUnavailable

# By number of work-groups: gemm, triad and row_sums.
PLANTED = "4096:6000:82:14:3,65536:900:9:85:3,1:3000:1:3:3"
WORKLOAD = """
from ze_streamer_magic import profile
from ze_streamer_magic.demo import example_kernels

kernels = example_kernels()
with profile():
    kernels.run()
"""
LABEL = (
    "SIMULATED: Intel's real driver on a software model of an Arc B580.\n"
    "The kernels compute nothing, and their times and counters are planted.\n"
)


def main():
    with tempfile.TemporaryDirectory() as folder:
        try:
            device = SimulatedGpu(folder, "bmg", kernels=PLANTED)
        except SimulatorUnavailable as reason:
            return f"Cannot run the simulated GPU: {reason}"
        print(LABEL, flush=True)
        return device.python(WORKLOAD, stdout=None, stderr=None).returncode


if __name__ == "__main__":
    sys.exit(main())
