"""Time to the kernel table on an NVIDIA GPU, beside torch.profiler with CUDA activity only.

CUPTI slows launches a little for good, so the bare loop and each tool have processes of their own.
They take turns, since a machine's speed wanders by more than a profiler costs.
"""

import argparse
import gc
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, wait
from functools import cache
from itertools import cycle, islice, product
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


OURS, PEER = "gpumetrics", "torch.profiler"
TOOLS = {"bare": bare, OURS: with_gpumetrics, PEER: with_torch_profiler}
TURNS = Counter({OURS: 3, PEER: 1})  # in a round; the smaller cost needs more runs to show


def measure(tool, workload, period):
    """The loop's seconds, and those from the start until the table."""
    time.sleep(PAUSE_S)
    start = time.perf_counter()
    times = TOOLS[tool](workload, period), time.perf_counter() - start
    gc.collect()
    return times


def new_team(period):
    """A warm process for each tool, and the seconds that its first use took."""
    team = {tool: ProcessPoolExecutor(1, get_context("spawn")) for tool in TOOLS}
    for name in LOOPS:
        wait([process.submit(measure, "bare", name, None) for process in team.values()])
    first = {tool: team[tool].submit(measure, tool, TINY, period).result()[1] for tool in TURNS}
    return team, first


def take_turns(teams, rounds, period):
    """By workload and tool: the bare loop just before each run, its loop, and its table."""
    times = defaultdict(list)
    for team, name in product(islice(cycle(teams), rounds), LOOPS):
        for tool in TURNS.elements():
            alone, _ = team["bare"].submit(measure, "bare", name, None).result()
            times[name, tool].append(
                [alone, *team[tool].submit(measure, tool, name, period).result()]
            )
    return {key: np.array(runs).T for key, runs in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period")
    parser.add_argument("--copies", type=int, default=2, help="processes for each tool")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()
    teams, first = zip(*(new_team(arguments.period) for _ in range(arguments.copies)), strict=True)
    times = take_turns(teams, arguments.rounds, arguments.period)

    titles = ("bare loop", "start to table", "added to the loop", "added in all")
    print(f"{'median seconds (quartiles)':30}" + "".join(f"{title:>24}" for title in titles))
    medians = {}
    for (name, tool), (alone, loop, table) in times.items():
        spread = np.quantile([alone, table, loop - alone, table - alone], [0.5, 0.25, 0.75], axis=1)
        cells = ("{:.3f} ({:.3f} {:.3f})".format(*column) for column in spread.T)
        print(f"{name:15}{tool:15}" + "".join(f"{cell:>24}" for cell in cells))
        medians[name, tool] = spread[0]
    print("First use, tiny launches:", *(f"{tool} {first[-1][tool]:.2f}" for tool in TURNS))
    tiny, transformer = (medians[name, OURS] / medians[name, PEER] for name in LOOPS)
    print(f"Tiny launches, table sooner by {1 / tiny[1]:.1f} times (target: 10 or more)")
    print(f"Transformer, time added less by {1 / transformer[3]:.1f} times (target: 25 or more)")
    print(f"Transformer, loop slowed by {transformer[2]:.2f} of the peer's (target: 0.33 or less)")


if __name__ == "__main__":
    main()
