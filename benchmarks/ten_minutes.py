"""Memory and accuracy of a long cell on the simulated GPU. An argument gives its seconds."""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.simulator import SimulatedGpu
from tests.workloads.planted import KERNELS, RULES

CELL = """
import json, random, sys, time
import ze_streamer_magic
from tests.workloads.level_zero import Client
from tests.workloads.planted import KERNELS
client = Client()
for kernel in KERNELS: client.kernel(kernel.name)
with ze_streamer_magic.profile(quiet=True) as p:
    end, passes = time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < end:
        for kernel in KERNELS: client.launch(kernel.name, kernel.groups)
        client.synchronize()
        passes += 1
        time.sleep(random.uniform(0, 0.002))
    ended = time.monotonic()
table = p.kernels[["calls", "eu_active_pct", "coverage_pct"]].to_dict("index")
print(json.dumps([passes, time.monotonic() - ended, table, p.notes]))
"""


def megabytes(process, folder):
    """The notebook, its sampler and their temporary files, less libraries and the simulator."""
    with suppress(psutil.Error, OSError):
        both = [each.memory_info() for each in [process, *process.children()]]
        memory = sum(each.rss - each.shared for each in both)
        return (memory + sum(path.stat().st_size for path in folder.glob("gpumetrics-*/*"))) / 2**20
    return 0


def main(folder, seconds):
    device = SimulatedGpu(folder, "bmg", kernels=RULES, truth=os.devnull, drift_ppm=30)
    with (folder / "out").open("w") as out:
        environment = device.environment | {"TMPDIR": str(folder)}
        process = psutil.Popen([sys.executable, "-c", CELL, seconds], env=environment, stdout=out)
    peak = 0
    while process.poll() is None:
        peak = max(peak, megabytes(process, folder))
        time.sleep(0.05)

    passes, wait_s, table, notes = json.loads((folder / "out").read_text())
    rows = [table[kernel.name] for kernel in KERNELS]
    errors = [abs(table[each.name]["eu_active_pct"] - each.active_pct) for each in KERNELS]
    print(f"{sum(row['calls'] for row in rows):,} of {passes * len(KERNELS):,} launches counted")
    print(f"Peak {peak:.0f} MB in all (target 1000). The table came {wait_s:.1f} s after the cell")
    print(f"EU active error: mean {sum(errors) / len(errors):.2f}, worst {max(errors):.2f}")
    print(f"Least coverage {min(row['coverage_pct'] for row in rows):.1f}%", *notes, sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1] if sys.argv[1:] else "600")
