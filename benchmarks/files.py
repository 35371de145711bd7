"""Times saving, loading, traces and the readers. Run: python -m benchmarks.files"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ze_streamer_magic import Profile, load
from ze_streamer_magic.recording.model import (
    LAUNCH_COLUMNS,
    MEASURES,
    Device,
    Metric,
    Recording,
    Stream,
)

PERIOD_NS = 53_333
SAMPLING = Path(__file__).parents[1] / "tests/data/peer_outputs/unitrace_sampling.csv"


def noisy_run(launch_count, window_count, column_count):
    """Every counter is noise, which is the worst case for size and for speed."""
    random = np.random.default_rng(0)
    edges = 10**12 + PERIOD_NS * np.arange(window_count + 1)
    windows = {"start_ns": edges[:-1], "end_ns": edges[1:]}
    measures = [name for name in MEASURES if name != "busy_pct"]
    own = [f"Counter{number}" for number in range(column_count - len(measures) - 2)]
    windows |= {name: 50 * random.random(window_count, np.float32) for name in measures}
    windows |= {name: random.integers(0, 10**6, window_count).astype(float) for name in own}
    times = np.sort(random.integers(edges[0], edges[-1], 2 * launch_count))
    launches = {name: np.zeros(launch_count, dtype) for name, dtype in LAUNCH_COLUMNS.items()}
    launches |= {"start_ns": times[::2].copy(), "end_ns": times[1::2].copy()}
    launches["name"] = (np.arange(launch_count) % 12).astype(np.int32)
    return Recording(
        start_ns=int(edges[0]),
        end_ns=int(edges[-1]),
        devices=[Device("0", "GPU", "aa")],
        names=[f"kernel_{number}" for number in range(12)],
        launches=launches,
        streams=[Stream(0, windows, [Metric(name, "sum") for name in own], period_ns=PERIOD_NS)],
    )


def report(title, action, *arguments, remark="", repeats=3):
    """Prints the quickest try, and returns its seconds."""
    tries = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        action(*arguments)
        tries.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = min(tries)
    size = next(each for each in arguments if isinstance(each, Path)).stat().st_size
    print(f"  {title:<28}{wall:6.2f} s ({cpu:.2f} s CPU) {size / 1e6:6.1f} MB  {remark}")
    return wall


def write_and_sync(path, content):
    with path.open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())


def recordings(folder):
    print("A recording of 60,000 launches and 470,000 windows of 40 columns")
    profile, path = Profile(noisy_run(60_000, 470_000, 40)), folder / "run.gpumetrics"
    total = report("save", profile.save, path) + report("load", load, path)
    report("the same bytes, written raw", write_and_sync, folder / "raw", path.read_bytes())
    print(f"  save and load together: {total:.2f} s (target: under 1 s)")


def traces(folder):
    print("A trace of 1,000,000 launches and 470,000 windows, after their analysis")
    profile = Profile(noisy_run(1_000_000, 470_000, 9))
    _ = profile.kernels, profile.notes
    for name in ("trace.json", "trace.json.gz"):
        report(name, profile.to_trace, folder / name, remark="(target: under 5 s)", repeats=1)


def readers(folder):
    header, *rows = filter(None, SAMPLING.read_text().splitlines()[2:])
    rows = [row.rsplit(", ", 7) for row in rows]
    lines = [header]
    for number in range(200_000):
        before, _, *after = rows[number % len(rows)]
        lines.append(", ".join([before, str(10**9 + 26_667 * number), *after]))
    path = folder / "unitrace.csv"
    path.write_text("\n".join(lines) + "\n")
    print("unitrace's sampling file with 200,000 rows")
    ours = report("load", load, path)
    plain = report("pandas.read_csv", lambda path: pd.read_csv(path, skipinitialspace=True), path)
    print(f"  load takes {ours / plain:.1f} times as long as parsing alone")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for benchmark in (recordings, traces, readers):
            benchmark(Path(name))
