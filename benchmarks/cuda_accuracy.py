"""Each kernel's active and idle shares on an NVIDIA GPU, beside Nsight Compute's, by period.

Nsight Compute (ncu) measures each launch alone, in a second process, with the clocks and caches
left as they are. A folder that has the measurements already is only scored again.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from tests.cuda import workloads
from ze_streamer_magic import load, profile
from ze_streamer_magic.tap.log import readable

PERIODS = ("100us", "200us", "500us", "1ms")
ACTIVE = "smsp__issue_active.avg.pct_of_peak_sustained_elapsed"
BUSY = "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"
TIME = "gpu__time_duration.sum"


def long_kernels():
    steps = workloads.known_kernels(), workloads.gemm()
    return lambda: [step() for step in steps]


# Each with its steps here and under ncu. The default period was chosen on the first three.
WORKLOADS = {
    "long": (long_kernels, 5, 5),
    "transformer": (workloads.transformer, 20, 1),
    "resnet18": (partial(workloads.vision_model, "resnet18"), 20, 1),
    "convnext_tiny": (partial(workloads.vision_model, "convnext_tiny"), 20, 1),
}


def warm(make):
    import torch

    step = make()
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    return step


def record(folder):
    for name, (make, steps, _) in WORKLOADS.items():
        step = warm(make)
        for period in PERIODS:
            with profile(quiet=True, period=period, save=folder / f"{name}-{period}.gpumetrics"):
                for _ in range(steps):
                    step()


def run_for_ncu():
    import torch

    for make, _, steps in WORKLOADS.values():
        step = warm(make)
        with torch.cuda.profiler.profile():
            workloads.spin(0)  # marks where a workload begins
            for _ in range(steps):
                step()


def measure(folder):
    this = [sys.executable, "-m", __spec__.name, str(folder), "--part"]
    if not any(folder.glob("*.gpumetrics")):
        subprocess.run([*this, "record"], check=True)
    options = "--profile-from-start off --clock-control none --cache-control none --csv --page raw"
    options += f" --print-units base --print-kernel-base mangled --metrics {ACTIVE},{BUSY},{TIME}"
    if not (folder / "ncu.csv").exists():
        subprocess.run(["ncu", *options.split(), "--log-file", folder / "ncu.csv", *this, "ncu"])


def references(path):
    """By workload, each kernel's means over its launches, weighted by their time."""
    notices = [
        row
        for row, line in enumerate(path.open())
        if not line.startswith(('"ID', '"0')) and not line[1].isdigit()
    ]
    launches = pd.read_csv(path, skiprows=notices, thousands=",")
    names = launches["Kernel Name"].map(lambda name: readable(name.encode())).rename("name")
    sums = launches[[ACTIVE, BUSY]].mul(launches[TIME], axis=0).assign(time=launches[TIME])
    sums = sums.groupby([(names == "spin").cumsum().rename("workload"), names]).sum()
    means = pd.DataFrame(
        {"active": sums[ACTIVE] / sums["time"], "idle": 100 - sums[BUSY] / sums["time"]}
    )
    return {name: means.loc[number] for number, name in enumerate(WORKLOADS, 1)}


def compared(path, reference):
    kernels = load(path).kernels.query("kind == 'kernel'").join(reference, on="name")
    return kernels.assign(
        active_error=(kernels["eu_active_pct"] - kernels["active"]).abs(),
        idle_error=(kernels["eu_idle_pct"] - kernels["idle"]).abs(),
    )


def score(folder):
    reference = references(folder / "ncu.csv")
    print(
        "Kernels of a millisecond or more, beside ncu's (target: within 1 point, but for the copy)"
    )
    columns = ["avg_ns", "eu_active_pct", "active", "eu_idle_pct", "idle"]
    for period in PERIODS:
        kernels = compared(folder / f"long-{period}.gpumetrics", reference["long"])
        print(kernels[columns].rename_axis(period).round(2).to_string())
    print("\nMean error in points, weighted by time (target: active within 3)")
    print(f"{'':22}{'active':>8}{'idle':>8}{'time compared':>16}")
    for name in list(WORKLOADS)[1:]:
        for period in PERIODS:
            kernels = compared(folder / f"{name}-{period}.gpumetrics", reference[name])
            both = kernels.dropna(subset="active_error")
            weight = both["time_ns"] / both["time_ns"].sum()
            active, idle = (weight @ both[error] for error in ("active_error", "idle_error"))
            share = both["time_ns"].sum() / kernels["time_ns"].sum()
            print(f"{name:14}{period:>8}{active:8.2f}{idle:8.2f}{share:16.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="where to keep the measurements")
    parser.add_argument("--part", choices=("record", "ncu"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.part:
        return record(arguments.folder) if arguments.part == "record" else run_for_ncu()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(folder)
        return score(folder)


if __name__ == "__main__":
    main()
