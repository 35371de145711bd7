"""`gpumetrics run` on a native program with 60,000 launches, on the simulated Tiger Lake GPU.

If `unitrace` is on PATH, it is measured in the same run.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.simulator import SimulatedGpu, provision
from tests.workloads.planted import KERNELS, RULES


def megabytes(process):
    """The tool's processes, without the program that it runs."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            total += each.memory_info().rss if each.name() != "sequence" else 0
    return total / 2**20


def measure(tool, passes, folder):
    """The loop's seconds, the wait from the program's end to the tool's, peak MB and stderr."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    device = SimulatedGpu(folder, kernels=RULES, truth=os.devnull)
    command = [*tool, provision() / "sequence", str(passes)]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = psutil.Popen(command, env=device.environment, cwd=folder, stdout=out, stderr=err)
    peak = 0
    while process.poll() is None:
        peak = max(peak, megabytes(process))
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(0.05 if (folder / "out").stat().st_size else 0.5)
    ended = time.monotonic()
    program = next(line for line in (folder / "out").read_text().splitlines() if "ended_at" in line)
    program = json.loads(program)
    return program["loop_seconds"], ended - program["ended_at"], peak, (folder / "err").read_text()


def errors(table):
    rows = [[cell.strip() for cell in line.split(",")] for line in table.splitlines()]
    active = {row[0]: row[5] for row in rows if len(row) == 8}
    return [abs(float(active[kernel.name]) - kernel.active_pct) for kernel in KERNELS]


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=5000, help="of twelve launches each")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tools = {"bare": [], "gpumetrics run": [sys.executable, "-m", "ze_streamer_magic", "run"]}
    if shutil.which("unitrace"):
        tools["unitrace"] = ["unitrace", "--metric-sampling", "-o", "samples.csv"]

    runs = {name: [] for name in tools}
    for _ in range(arguments.rounds):
        for name, tool in tools.items():
            runs[name].append(measure(tool, arguments.passes, folder))

    bare_s = statistics.median(run[0] for run in runs.pop("bare"))
    print(f"The bare loop takes {bare_s:.1f} s. Targets: slowdown 5%, wait 0.04, 500 MB")
    for name, measured in runs.items():
        loop_s, wait_s, peak = (statistics.median(run[at] for run in measured) for at in range(3))
        print(
            f"{name}: slowdown {loop_s / bare_s - 1:.1%}, "
            f"wait {wait_s:.2f} s ({wait_s / bare_s:.3f} of the run), {peak:.0f} MB"
        )
    worst = max((errors(run[3]) for run in runs["gpumetrics run"]), key=max)
    print(
        f"EU active error in the worst round: mean {statistics.mean(worst):.2f} (target 0.5), "
        f"worst {max(worst):.2f} (target 2)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(name)
