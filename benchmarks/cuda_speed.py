"""Time to the kernel table on an NVIDIA GPU, beside torch.profiler with CUDA activity only.

CUPTI slows launches a little for good, so the bare loop and each tool have processes of their own.
They take turns, since a machine's speed wanders by more than a profiler costs.
"""

import argparse
import gc
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np

from tests.cuda import workloads

TINY, TRANSFORMER = "tiny launches", "transformer"
LOOPS = {TINY: (workloads.tiny_launch, 20_000), TRANSFORMER: (workloads.transformer, 50)}
PAUSE_S = 0.1  # so that no run gains from, or pays for, the one before


@cache
def step_of(workload):
    return LOOPS[workload][0]()


def bare(workload, period=None):
    import torch

    step, start = step_of(workload), time.perf_counter()
    for _ in range(LOOPS[workload][1]):
        step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def with_gpumetrics(workload, period):
    from ze_streamer_magic import profile

    with profile(quiet=True, period=period) as p:
        seconds = bare(workload)
    assert p.kernels["eu_active_pct"].notna().any(), p.notes
    return seconds


def with_torch_profiler(workload, period):
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as peer:
        seconds = bare(workload)
    assert peer.key_averages().table()
    return seconds


TOOLS = {"bare": bare, "gpumetrics": with_gpumetrics, "torch.profiler": with_torch_profiler}


def measure(tool, workload, period):
    """The loop's seconds, and those from the start until the table."""
    time.sleep(PAUSE_S)
    start = time.perf_counter()
    times = TOOLS[tool](workload, period), time.perf_counter() - start
    gc.collect()
    return times


def take_turns(copies, rounds, period):
    """By workload and tool, the times of each round; and by tool, those of its first use."""
    teams = [
        {tool: ProcessPoolExecutor(1, get_context("spawn")) for tool in TOOLS}
        for _ in range(copies)
    ]
    everyone = [process for team in teams for process in team.values()]
    for warming in [
        each.submit(measure, "bare", name, None) for each in everyone for name in LOOPS
    ]:
        warming.result()
    times, first = defaultdict(list), defaultdict(list)
    for team in teams:
        for tool, process in team.items():
            first[tool].append(process.submit(measure, tool, TINY, period).result()[1])
    for number in range(rounds):
        for name in LOOPS:
            for tool, process in teams[number % copies].items():
                times[name, tool].append(process.submit(measure, tool, name, period).result())
    return times, first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period")
    parser.add_argument("--copies", type=int, default=3, help="processes for each tool")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    times, first = take_turns(arguments.copies, arguments.rounds, arguments.period)

    print(f"{'median seconds (quartiles)':32}{'loop':>22}{'table':>22}")
    for (name, tool), runs in times.items():
        columns = np.quantile(runs, [0.5, 0.25, 0.75], axis=0).T
        cells = ("{:.3f} ({:.3f}-{:.3f})".format(*column) for column in columns)
        print(f"{name:16}{tool:16}" + "".join(f"{cell:>22}" for cell in cells))
    print("First use, tiny launches:", *(f"{tool} {np.median(first[tool]):.2f}" for tool in TOOLS))
    _, ours, peer = (np.median(times[TINY, tool], axis=0) for tool in TOOLS)
    print(f"Tiny launches, table sooner by {peer[1] / ours[1]:.1f} times (target: 10 or more)")
    alone, ours, peer = (np.median(times[TRANSFORMER, tool], axis=0) for tool in TOOLS)
    slowing, added = (ours - alone) / (peer - alone)
    print(f"Transformer, time added less by {1 / added:.1f} times (target: 25 or more)")
    print(f"Transformer, loop slowed by {slowing:.2f} of the peer's (target: 0.33 or less)")


if __name__ == "__main__":
    main()
