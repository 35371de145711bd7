"""Time to the kernel table on an NVIDIA GPU, beside torch.profiler with CUDA activity only.

Each tool gets a process of its own, which first times the bare loop: CUPTI slows launches a little
for good once it has been used.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from statistics import median

from tests.cuda import workloads

LOOPS = {
    "tiny launches": (workloads.tiny_launch, 20_000),
    "transformer": (workloads.transformer, 50),
}
PAUSE_S = 0.2  # so that no run gains from, or pays for, the one before


def timed(loop):
    import torch

    start = time.perf_counter()
    loop()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def with_gpumetrics(loop, period):
    from ze_streamer_magic import profile

    with profile(quiet=True, period=period) as p:
        seconds = timed(loop)
    assert p.kernels["eu_active_pct"].notna().any(), p.notes
    return seconds


def with_torch_profiler(loop, period):
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as peer:
        seconds = timed(loop)
    assert peer.key_averages().table()
    return seconds


TOOLS = {"gpumetrics": with_gpumetrics, "torch.profiler": with_torch_profiler}


def medians(run, repeats):
    """Of the loop's seconds, and of those from the start until the table."""
    times = []
    for _ in range(repeats):
        gc.collect()
        time.sleep(PAUSE_S)
        start = time.perf_counter()
        times.append((run(), time.perf_counter() - start))
    return [median(column) for column in zip(*times, strict=True)]


def measure(tool, period, repeats):
    def looping(step, count):
        def loop():
            for _ in range(count):
                step()

        return loop

    loops = {name: looping(make(), count) for name, (make, count) in LOOPS.items()}
    bare = {}
    for name, loop in loops.items():
        timed(loop)
        bare[name] = medians(lambda loop=loop: timed(loop), repeats)[0]
    first = medians(lambda: TOOLS[tool](loops["tiny launches"], period), 1)[1]
    repeats = repeats if tool == "gpumetrics" else (repeats + 1) // 2
    return {"first": first} | {
        name: [bare[name], *medians(lambda loop=loop: TOOLS[tool](loop, period), repeats)]
        for name, loop in loops.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--period")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--tool", choices=TOOLS, help="measure only this one, and print JSON")
    arguments = parser.parse_args()
    if arguments.tool:
        print(json.dumps(measure(arguments.tool, arguments.period, arguments.repeats)))
        return
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--tool"]
    ours, peer = (json.loads(subprocess.check_output([*command, tool])) for tool in TOOLS)
    print(f"{'seconds':32}{'bare':>8}{'loop':>8}{'table':>8}")
    for name in LOOPS:
        for tool, times in zip(TOOLS, (ours, peer), strict=True):
            print(f"{name:16}{tool:16}" + "".join(f"{each:8.3f}" for each in times[name]))
    print(f"First use, tiny launches: {ours['first']:.2f} s beside {peer['first']:.2f} s")
    sooner = peer["tiny launches"][2] / ours["tiny launches"][2]
    (bare, loop, table), (peer_bare, peer_loop, peer_table) = (
        ours["transformer"],
        peer["transformer"],
    )
    less_added = (peer_table - peer_bare) / (table - bare)
    slowing = (loop / bare - 1) / (peer_loop / peer_bare - 1)
    print(f"Tiny launches, table sooner by {sooner:.1f} times (target: 10 or more)")
    print(f"Transformer, time added less by {less_added:.1f} times (target: 25 or more)")
    print(f"Transformer, loop slowed by {slowing:.2f} of the peer's (target: 0.33 or less)")


if __name__ == "__main__":
    main()
