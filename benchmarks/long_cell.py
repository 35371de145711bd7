"""Feeds an hour of generated samples through the sampler's spool, and scores the kernel table.

    python -m benchmarks.long_cell [MINUTES]

The device runs 30 kernels of 5 to 60 µs, with pauses that spread the limit of 5,000,000 launches
over an hour. Each window has 40 columns, as on Intel's GPUs.
"""

import resource
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.analysis.scenes import PERIOD_NS, counted
from ze_streamer_magic import Profile
from ze_streamer_magic.collect.spool import WindowWriter, read_streams
from ze_streamer_magic.recording.model import LAUNCH_COLUMNS, Device, Metric, row_count

KINDS, STEP_LAUNCHES = 30, 90
CHUNK_WINDOWS = 18_750  # one second
CHUNK_NS = CHUNK_WINDOWS * PERIOD_NS
STEPS_PER_CHUNK = 15
METRICS = [Metric(f"Own{number}", "sum" if number % 2 else "mean") for number in range(38)]


def work(second):
    """One second's launches: kind, start, end, active and stall."""
    rng = np.random.default_rng(0)
    duration = 1e3 * np.exp(rng.uniform(np.log(5), np.log(60), KINDS))
    active = rng.uniform(5, 90, KINDS)
    stall = rng.uniform(0, 1, KINDS) * (90 - active)
    kind = np.tile(rng.permutation(np.arange(STEP_LAUNCHES) % KINDS), (STEPS_PER_CHUNK, 1))
    rng = np.random.default_rng([1, second])
    length = (duration[kind] * rng.normal(1, 0.03, kind.shape)).astype(np.int64)
    end = np.cumsum(length + rng.exponential(8e3, kind.shape).astype(np.int64), axis=1)
    turn = np.arange(STEPS_PER_CHUNK) + rng.uniform(0.1, 0.5, STEPS_PER_CHUNK)
    end += second * CHUNK_NS + (turn * CHUNK_NS / STEPS_PER_CHUNK).astype(np.int64)[:, None]
    rate = (active[kind] + rng.normal(0, 2, kind.shape)).clip(0)
    return [each.ravel() for each in (kind, end - length, end, rate, stall[kind])]


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def sample(spool, seconds):
    """The sampler's part. Returns its peak memory and the spool's peak size, in GB."""
    stream = SimpleNamespace(group="", period_ns=PERIOD_NS, metrics=METRICS)
    writer, largest = WindowWriter(spool, Device("0", "generated", "00"), stream), 0
    for second in range(seconds):
        _, start, end, active, stall = work(second)
        edges = second * CHUNK_NS + PERIOD_NS * np.arange(CHUNK_WINDOWS + 1)
        windows = {"start_ns": edges[:-1], "end_ns": edges[1:]}
        for name, rate in {"eu_active_pct": active, "eu_stall_pct": stall}.items():
            windows[name] = counted(start, end, rate, edges).astype(np.float32)
        writer.append(windows | {each.name: windows["eu_active_pct"] for each in METRICS})
        largest = max(largest, sum(path.stat().st_size for path in spool.glob("*.windows")))
        writer.close()  # In real time, a compaction is over long before the next segment is full.
    return peak_gb(), largest / 1e9


def score(spool, seconds):
    """The notebook's part."""
    per_second = STEPS_PER_CHUNK * STEP_LAUNCHES
    launches = {name: np.zeros(seconds * per_second, to) for name, to in LAUNCH_COLUMNS.items()}
    planted, time_ns = np.zeros(KINDS), np.zeros(KINDS)
    for second in range(seconds):
        kind, start, end, active, _ = work(second)
        for name, values in {"name": kind, "start_ns": start + 4000, "end_ns": end + 4000}.items():
            launches[name][second * per_second :][:per_second] = values
        planted += np.bincount(kind, active * (end - start))
        time_ns += np.bincount(kind, end - start)
    names = [f"k{number}" for number in range(KINDS)]
    recording = replace(read_streams(spool, 0, 2**62), names=names, launches=launches)
    began = time.perf_counter()
    kernels = Profile(recording).kernels
    took = time.perf_counter() - began
    error = abs(kernels.eu_active_pct[names] - planted / time_ns)
    return (
        f"{row_count(launches):,} launches, {seconds * CHUNK_WINDOWS:,} samples kept as "
        f"{row_count(recording.streams[0].windows):,}, table in {took:.1f} s\n"
        f"  error: mean {error.mean(skipna=False):.2f} (target 0.5), worst {error.max():.2f}; "
        f"{(error <= kernels.eu_active_err[names]).mean():.0%} within their bars"
    ), peak_gb()


def main(minutes):
    for seconds in (14, round(60 * minutes)):
        fresh_processes = get_context("spawn").Pool(1, maxtasksperchild=1)
        with tempfile.TemporaryDirectory() as folder, fresh_processes as pool:
            sampler_gb, spool_gb = pool.apply(sample, (Path(folder), seconds))
            text, notebook_gb = pool.apply(score, (Path(folder), seconds))
            print(f"{seconds} s: {text}")
            print(
                f"  peak GB (target 1): while sampling {sampler_gb + spool_gb:.2f} with the spool, "
                f"for the table {notebook_gb:.2f}"
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60)
