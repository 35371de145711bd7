"""Times the wait after a cell with hundreds of kernels, with and without `--mode stalls`.

python -m benchmarks.stalls [KERNELS]
"""

import sys
import tempfile
from pathlib import Path

from tests.stalls.kernels import compiled
from tests.support.simulator import SimulatedGpu

KERNEL = """
__kernel void k{n}(__global float *x) {{
    float v = x[get_global_id(0)];
    x[get_global_id(0)] = sin(v * {n}.5f) + pow(v, {n}.25f) + erf(v);
}}"""
CELLS = """
from tests.stalls.kernels import Kernel, raw
from ze_streamer_magic import profile

client = raw.Client()
kernels = [Kernel(client, {module!r}, f"k{{n}}") for n in range({count})]
with profile(quiet=True):
    pass
for title, mode in ("stream", "stream"), ("stalls, first", "stalls"), ("stalls, again", "stalls"):
    with profile(mode=mode, quiet=True) as p:
        for kernel in kernels:
            kernel.run()
    print(f"{{title:14}} {{p.drain_ns / 1e9:6.3f}} s after the last kernel")
instructions = sum(len(p.assembly(label).frame) for label in p.kernels.index)
print(f"{{len(p.kernels)}} kernels, {{instructions:,}} instructions")
"""


def main(count=300):
    with tempfile.TemporaryDirectory() as folder:
        device = SimulatedGpu(folder, "bmg")
        source = "".join(KERNEL.format(n=n) for n in range(count))
        module = str(compiled(device, Path(folder), source))
        device.python(
            CELLS.format(module=module, count=count), stdout=None, stderr=None, check=True
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
