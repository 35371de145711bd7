"""Recordings with known contents."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest

from ze_streamer_magic.recording.model import (
    COPY,
    FILL,
    KERNEL,
    LAUNCH_COLUMNS,
    UNKNOWN,
    Device,
    KernelCode,
    Metric,
    Recording,
    Stream,
)

DATA = Path(__file__).parents[1] / "data"
MS = 1_000_000
START_NS = 5_000 * MS
TEMPLATE_NAME = 'void scale<float, 4>(float*, "µ") =1+1 $x$ <script>'


def launches(*rows, **more):
    """Each row is (name index, start in ms, end in ms). Other columns default to 0."""
    name, start, end = np.array(rows, float).reshape(-1, 3).T
    columns = {"name": name, "start_ns": moments(start), "end_ns": moments(end)} | more
    zeros = np.zeros(len(rows))
    required = {key: np.array(columns.get(key, zeros), to) for key, to in LAUNCH_COLUMNS.items()}
    return {key: np.array(values) for key, values in more.items()} | required


def moments(ms):
    return START_NS + (np.array(ms, float) * MS).round().astype(np.int64)


def stream(active_per_ms, device=0):
    """Ten windows for each millisecond. Stall is half of what active leaves."""
    active = np.repeat(np.array(active_per_ms, np.float32), 10)
    edges = moments(np.arange(len(active) + 1) / 10)
    windows = {"start_ns": edges[:-1], "end_ns": edges[1:], "eu_active_pct": active}
    windows["eu_stall_pct"] = np.where(active > 0, (100 - active) / 2, active)
    return Stream(device, windows, group="ComputeBasic", period_ns=MS // 10)


def gemm_run(**changes):
    """One 4 ms launch of `gemm` at 80% active, in a run of 10 ms."""
    contents = {
        "start_ns": START_NS,
        "end_ns": START_NS + 10 * MS,
        "devices": [Device("0", "Arc B580", "aa")],
        "names": ["gemm"],
        "launches": launches((0, 1, 5)),
        "streams": [stream([0, 80, 80, 80, 80, 0, 0, 0, 0, 0])],
        "host": "one",
    }
    return Recording(**(contents | changes))


def every_field():
    """No field of any dataclass has its default everywhere. The version 1 fixture holds this."""
    sampled = stream([0, 80, 80, 80, 80, 0, 20, 20, 0, 0])
    sampled.windows["eu_active_pct"][-1] = sampled.windows["eu_stall_pct"][-1] = np.nan
    sampled.windows["CsThreads"] = np.where(sampled.windows["eu_active_pct"] > 0, 10, 0)
    sampled.metrics = [Metric("CsThreads", "sum", "threads", "Compute threads dispatched.")]
    queried = {"start_ns": moments([2]), "end_ns": moments([3]), "busy_pct": np.float32([50])}
    return Recording(
        start_ns=START_NS,
        end_ns=START_NS + 10 * MS,
        devices=[Device("0", "Arc B580", "aa"), Device("cpu", "Xeon", "bb", "core", "")],
        names=[
            *("gemm", TEMPLATE_NAME, "copy", "fill", "old"),
            *("zeCommandListAppendLaunchKernel", "step", "step/forward"),
        ],
        launches=launches(
            *((0, 1, 5), (1, 6, 8), (2, 8.5, 8.75), (3, 2, 3)),
            kind=[KERNEL, KERNEL, COPY, FILL],
            device=[0, 0, 0, 1],
            queue=[0, 0, 1, 2],
            call_ns=moments([0.25, 0.5, 8.25, 1.5]),
            submit_ns=moments([0.75, 0.75, 8.25, 1.75]),
            thread=np.int32([7, 7, 8, UNKNOWN]),
            api_call=np.int32([0, 1, UNKNOWN, UNKNOWN]),
            bytes=np.int64([UNKNOWN, UNKNOWN, 2**33, 4096]),
            rank=np.int32([3, 3, 3, 3]),
            not_in_the_model=np.uint16([1, 2, 3, 4]),
        ),
        streams=[sampled, Stream(1, queried, per_launch=True)],
        summaries={
            "name": np.int32([4]),
            "device": np.int16([0]),
            "calls": np.int64([5]),
            "time_ns": np.int64([500_000]),
            "eu_active_pct": np.float32([33]),
        },
        api_calls={
            "name": np.int32([5, 5]),
            "thread": np.int32([7, 7]),
            "start_ns": moments([0.25, 0.5]),
            "end_ns": moments([0.375, 0.625]),
        },
        regions={
            "name": np.int32([7, 6]),
            "thread": np.int32([7, 7]),
            "start_ns": moments([0.125, 0.125]),
            "end_ns": moments([0.4, 9]),
        },
        lines={"line": np.int32([1, 2]), "start_ns": moments([0, 0.45])},
        source="c = a @ b\nc *= 2",
        code=[
            KernelCode(
                "gemm",
                np.arange(32, dtype=np.uint8),
                {
                    "offset": np.int32([0, 16]),
                    "block": np.int32([0, 0]),
                    "line": np.int32([3, UNKNOWN]),
                    "file": np.int32([0, UNKNOWN]),
                },
                ["mov (16|M0) r2.0<1>:f 0x0:f", "send.ugm (16|M0) r4 r2"],
                ["gemm.cl"],
                {"offset": np.int32([16]), "Active": np.int64([4]), "SbidStall": np.int64([96])},
            )
        ],
        joules={"aa": 1.5},
        notes=["A note."],
        partial=True,
        setup_ns=123,
        drain_ns=456,
        host="one",
        rank=3,
    )


def assert_same(actual, expected, place="recording"):
    assert type(actual) is type(expected), place
    if is_dataclass(expected):
        for name in (field.name for field in fields(expected)):
            assert_same(getattr(actual, name), getattr(expected, name), f"{place}.{name}")
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), place
        for key in expected:
            assert_same(actual[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, f"{place}[]")
    else:
        np.testing.assert_array_equal(actual, expected, place, strict=True)


def use_everything(profile, folder):
    """What a user does with a file that has opened. Charts are left out, being slow."""
    frames = [profile.kernels, profile.launches, profile.samples]
    assert profile.to_text() and repr(profile)
    for name in ("again.gpumetrics", "again.csv"):
        profile.save(folder / name)
    if len(frames[1]) or len(frames[2]):
        profile.save(folder / "again.json")
        json.loads((folder / "again.json").read_text(), parse_constant=pytest.fail)
