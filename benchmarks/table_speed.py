"""Times the kernel table, beside `launches.groupby("kernel").sum()`.

python -m benchmarks.table_speed
"""

import time
import tracemalloc
from dataclasses import replace

import numpy as np

from tests.analysis.scenes import loop, moved, observed
from ze_streamer_magic import Profile
from ze_streamer_magic.recording.frames import recording_from_frames
from ze_streamer_magic.recording.model import Metric, Recording


def seconds(function, repeats=3):
    """The least of a few runs, since other work on the machine only adds time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def scene(launches, kinds, **options):
    work = loop(np.random.default_rng(0), kinds=kinds, steps=launches // (3 * kinds), **options)
    return moved(observed(work), 4_000)


def table_seconds(of, repeats=3):
    return seconds(lambda: of.profile().kernels, repeats)


def with_own_columns(of, count):
    """The recording, with as many columns as one of Intel's metric groups."""
    recording = recording_from_frames(of.launches, of.samples)
    stream = recording.streams[0]
    metrics = [Metric(f"Own{n}", "sum" if n % 2 else "mean") for n in range(count)]
    active = stream.windows["eu_active_pct"].astype(np.float32)
    own = {each.name: active * (number + 1) for number, each in enumerate(metrics)}
    recording.streams = [replace(stream, windows=stream.windows | own, metrics=metrics)]
    return recording


def report(what, figure, target):
    print(f"{what:<62}{figure:>10.3f}   target {target}")


def main():
    small, large = scene(100_000, 300), scene(1_000_000, 300)
    table = table_seconds(large)
    grouping = seconds(lambda: large.launches.groupby("kernel").sum())
    report("1,000,000 launches of 300 kernels, s", table, "none")
    report("  over groupby().sum()", table / grouping, 15)
    report("  over a tenth of the launches", table / table_seconds(small), 12)
    report("  mean error, points", large.score()["error"], 0.5)
    huge = scene(10_000_000, 300)
    report("10,000,000 launches over 1,000,000", table_seconds(huge, 1) / table, 12)
    del huge

    many = scene(1_000_000, 5_000)
    report("1,000,000 launches of 5,000 kernels, s", table_seconds(many, 1), "seconds")
    tracemalloc.start()
    score = many.score()
    report("  peak memory, GB", tracemalloc.get_traced_memory()[1] / 1e9, 2)
    tracemalloc.stop()
    report("  mean error, points", score["error"], 0.5)
    report("  share of kernels within their bar", score["covered"], 0.9)

    wide = with_own_columns(scene(60_000, 12, us=(8, 2000)), 40)
    windows = len(wide.streams[0].windows["start_ns"])
    wide_seconds = seconds(lambda: Profile(wide).kernels)
    report(f"60,000 launches, {windows:,} windows of 40 columns, s", wide_seconds, 0.4)
    report("an empty cell, s", seconds(lambda: Profile(Recording()).kernels), 0.005)


if __name__ == "__main__":
    main()
