"""Recordings with known contents, in every shape that a view must handle."""

from dataclasses import replace

import numpy as np

from ze_streamer_magic.recording.merge import merge
from ze_streamer_magic.recording.model import LAUNCH_COLUMNS, Device, Recording, Stream

ARC = Device("0", "Intel Arc B580", "a0")
H100 = Device("0", "NVIDIA H100", "b0", "SM", "tensor")
CPU = Device("cpu", "Some CPU", "c0", "core", "")
START_NS = 7_000_000_000_000
# name: (µs, active, stall, matrix)
THREE = {"gemm": (4000, 70, 20, 60), "softmax": (2000, 40, 50, 0), "gather": (1000, 10, 60, 0)}


def many(count, seed=0):
    """Kernels of 5 to 60 µs, as a real model has."""
    rng = np.random.default_rng(seed)
    lengths, active = np.geomspace(60, 5, count), rng.uniform(5, 90, count)
    stall = rng.uniform(0, 1, count) * (95 - active)
    return {f"kernel_{n}": (lengths[n], active[n], stall[n], 0) for n in range(count)}


def loop(kernels=THREE, steps=4, *, device=ARC, period_ns=53_333, jitter=0.0, seed=0, **fields):
    """Launches the kernels in turn, `steps` times, and samples them exactly."""
    rng = np.random.default_rng(seed)
    us, active, stall, matrix = np.array(list(kernels.values()), float).T
    name = np.tile(np.arange(len(kernels)), steps)
    length = (1000 * us[name] * rng.normal(1, jitter, name.size)).astype(np.int64)
    end = 200_000 + np.cumsum(length + rng.exponential(8e3, name.size).astype(np.int64))
    start = end - length
    edges = np.arange(0, end[-1] + 200_000 + period_ns, period_ns)

    def sampled(percent):
        total = np.cumsum(percent[name] * length)
        knots = np.column_stack([total - percent[name] * length, total]).ravel()
        means = np.diff(np.interp(edges, np.column_stack([start, end]).ravel(), knots)) / period_ns
        return means.astype(np.float32)

    windows = {"start_ns": START_NS + edges[:-1], "end_ns": START_NS + edges[1:]}
    if device == CPU:
        windows["busy_pct"] = sampled(active + stall)
    else:
        windows |= {"eu_active_pct": sampled(active), "eu_stall_pct": sampled(stall)}
        windows["clock_mhz"] = np.full(len(edges) - 1, fields.pop("clock_mhz", 1200), np.float32)
        if matrix.any():
            windows["matrix_pct"] = sampled(matrix)
    launches = {column: np.zeros(name.size, dtype) for column, dtype in LAUNCH_COLUMNS.items()}
    launches["name"][:] = name
    launches |= {"start_ns": START_NS + start, "end_ns": START_NS + end}
    return Recording(
        start_ns=START_NS,
        end_ns=START_NS + int(edges[-1]),
        devices=[device],
        names=list(kernels),
        launches=launches,
        streams=[Stream(0, windows, group="ComputeBasic", period_ns=period_ns)],
        **fields,
    )


def summary():
    """What ze_metric_streamer's documentation shows."""
    row = {"name": 0, "device": 0, "calls": 4, "time_ns": 174056667}
    row |= {"eu_active_pct": 73.24, "eu_stall_pct": 26.67}
    summaries = {column: np.array([value]) for column, value in row.items()}
    return Recording(end_ns=516360532, devices=[ARC], names=["GEMM"], summaries=summaries)


def with_a_gap():
    recording = loop()
    windows = recording.streams[0].windows
    kept = np.r_[:100, 300 : len(windows["start_ns"])]
    recording.streams[0].windows = {name: column[kept] for name, column in windows.items()}
    return recording


def devices(count):
    return merge([loop(device=replace(ARC, id=str(n), uuid=f"a{n}"), seed=n) for n in range(count)])


def ranks():
    recording = devices(2)
    recording.launches["rank"] = recording.launches["device"].astype(np.int32)
    return recording


SHAPES = {
    "three kernels": loop,
    "nothing": Recording,
    "no gpu": lambda: Recording(START_NS, START_NS + 10**6, notes=["No GPU was found."]),
    "timeline only": lambda: replace(loop(), launches=Recording().launches, names=[]),
    "times only": lambda: replace(loop(), streams=[]),
    "cpu": lambda: loop(device=CPU),
    "cpu and gpu": lambda: merge([loop(), loop({"host": (900, 50, 0, 0)}, device=CPU)]),
    "two devices": lambda: devices(2),
    "twelve devices": lambda: devices(12),
    "ranks": ranks,
    "summary": summary,
    "lost samples": with_a_gap,
    "one short launch": lambda: loop({"blink": (2, 50, 10, 0)}, 1),
    "300 kernels": lambda: loop(many(300), 20, jitter=0.03),
}
