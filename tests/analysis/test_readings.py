"""Each reading on a workload that has the problem, and on look-alikes that do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.analysis.scenes import CAPTURE, h100
from tests.views.runs import CPU, H100, START_NS, loop
from ze_streamer_magic import Profile
from ze_streamer_magic.analysis import Analysis
from ze_streamer_magic.analysis.readings import kernel_readings
from ze_streamer_magic.recording.model import COPY, take


def run(name="kernel", us=2000, active=80, stall=15, steps=10, device=None, **measures):
    """One kernel. Each of `measures` has that value whenever it runs."""
    recording = loop(
        {name: (us, active, stall, 0)}, steps, **({"device": device} if device else {})
    )
    windows = recording.streams[0].windows
    for measure, value in measures.items():
        windows[measure] = value * windows["eu_active_pct"] / active
    return recording


def reading(recording):
    return Analysis(recording).kernels["reading"].iloc[0]


def lines(recording):
    return "\n".join(Analysis(recording).readings)


def without(recording, *rows):
    """The recording less some launches, and less its counters, which saw them."""
    kept = np.delete(np.arange(len(recording.launches["name"])), rows)
    return replace(recording, launches=take(recording.launches, kept), streams=[])


def test_a_healthy_run_has_no_reading():
    recording = run(occupancy_pct=90, read_gb_s=200, matrix_pct=0)
    assert (reading(recording), lines(recording)) == ("", "")


def test_a_wait_for_the_host_cites_its_longest_gaps():
    text = lines(without(run(), 1, 2, 3, 6, 7))
    assert text.startswith("The GPU waited for the host for 10.")
    assert "(50%). Longest gaps: 6.0" in text
    assert "(before `kernel`), 4.0" in text


def test_a_long_wait_for_the_first_launch_counts_and_a_short_one_does_not():
    assert "waited" in lines(replace(run(), start_ns=START_NS - 200_000_000))
    assert lines(replace(run(), start_ns=START_NS - 20_000_000)) == ""


def test_a_launch_that_was_already_submitted_did_not_wait_for_the_host():
    recording = without(run(), 1, 2, 3, 6, 7)
    recording.launches["submit_ns"] = np.full(5, START_NS)
    assert lines(recording) == ""


def test_a_gap_that_untraced_work_filled_is_no_wait():
    recording = run()
    assert "waited" not in lines(
        replace(without(recording, 1, 2, 3, 6, 7), streams=recording.streams)
    )


def test_a_gap_that_another_queue_filled_is_no_wait():
    recording = without(run(), 1, 2, 3, 6, 7)
    recording.launches["end_ns"][0] = recording.launches["end_ns"][-1]
    recording.launches["queue"][0] = 1
    assert lines(recording) == ""


def test_many_brief_launches_are_too_small():
    assert reading(run(us=4, steps=500)) == "launches too small (4.00 µs)"
    assert "500 of 500 last 4.00 µs on average" in lines(run(us=4, steps=500))
    assert reading(run(us=4, steps=20)) == reading(run(us=40, steps=500)) == ""


def test_brief_launches_beside_long_ones_get_no_line():
    assert lines(loop({"gemm": (1000, 80, 15, 0), "add": (4, 80, 15, 0)}, 100)) == ""


def test_idle_units_or_empty_thread_slots_are_too_few_threads():
    assert reading(run(active=2, stall=4)) == "too few threads (94% idle)"
    assert "the EUs are 94% idle" in lines(run(active=2, stall=4))
    assert reading(run(active=20, stall=78, occupancy_pct=2)) == "too few threads (2% occupancy)"
    assert reading(run(active=97, stall=2, occupancy_pct=6)) == ""
    assert "the cores are 75% idle" in lines(run(active=25, stall=0, device=CPU))


def test_a_stalled_kernel_that_moves_data_waits_on_memory():
    recording = run(active=8, stall=90, read_gb_s=300, write_gb_s=100, matrix_pct=0)
    assert reading(recording) == "waiting on memory (90% stall)"
    assert "stall for 90% of its time while it moves 400 GB/s" in lines(recording)


@pytest.mark.parametrize(
    "look_alike",
    [
        {"matrix_pct": 93, "read_gb_s": 935, "occupancy_pct": 9, "device": H100},
        {"name": "gemm", "read_gb_s": 935},
        {"read_gb_s": 0, "write_gb_s": 0, "matrix_pct": 0},
        {},
    ],
    ids=["tensor pipe at its peak", "matrix share unknown", "no bytes", "bytes unknown"],
)
def test_stall_alone_is_not_waiting_on_memory(look_alike):
    recording = run(active=16, stall=81, **look_alike)
    assert (reading(recording), lines(recording)) == ("", "")


@pytest.mark.parametrize(
    "doubt",
    [
        {"eu_stall_err": 15},
        {"eu_stall_err": np.nan, "sample_count": 12},
        {"coverage_pct": 20},
        {"concurrent_pct": 60},
    ],
    ids=str,
)
def test_a_doubtful_measure_supports_no_reading(doubt):
    recording = run(active=30, stall=60, read_gb_s=300)
    kernels = Analysis(recording).kernels
    assert kernel_readings(recording, kernels) == ["waiting on memory (60% stall)"]
    assert kernel_readings(recording, kernels.assign(**doubt)) == [""]


def test_a_matrix_product_can_leave_the_matrix_units_unused():
    recording = run("sgemm", matrix_pct=0, read_gb_s=40)
    assert reading(recording) == "matrix units unused (0%)"
    assert "`sgemm` leaves the XMX units unused: they work for 0%" in lines(recording)


@pytest.mark.parametrize(
    ("name", "measures"),
    [
        ("gemm", {"matrix_pct": 60, "read_gb_s": 40}),
        ("gemm", {"matrix_pct": 0, "read_gb_s": 0}),
        ("gemm", {"read_gb_s": 40}),
        ("gemm", {"matrix_pct": 0, "read_gb_s": 40, "device": replace(H100, matrix_unit="")}),
        ("gemm_copy_a", {"matrix_pct": 0, "read_gb_s": 40}),
        ("convert", {"matrix_pct": 0, "read_gb_s": 40}),
    ],
)
def test_other_kernels_are_not_told_to_use_matrix_units(name, measures):
    assert reading(run(name, **measures)) == ""


@pytest.mark.parametrize(("us", "expected"), [(1000, "time in copies (10.0 ms)"), (100, "")])
def test_time_in_copies(us, expected):
    recording = loop({"gemm": (2000, 80, 15, 0), "H2D": (us, 0, 0, 0)}, 10)
    recording.launches["kind"][1::2] = COPY
    assert Analysis(recording).kernels.loc["H2D", "reading"] == expected
    assert ("Copies take 33% of the device's time: 10.0 ms" in lines(recording)) == bool(expected)


def with_clock(recording, *mhz):
    windows = recording.streams[0].windows
    count = len(windows["start_ns"])
    windows["clock_mhz"] = np.array(mhz, float)[np.arange(count) * len(mhz) // count]
    return recording


def test_a_clock_that_falls_under_load():
    assert "from 2,000 to 1,500 MHz (25%)" in lines(with_clock(run(), 400, 2000, 1800, 1500))
    assert lines(with_clock(run(), 400, 2000, 2000, 1950)) == ""
    assert lines(with_clock(run(), *[2000, 1500] * 60)) == ""
    assert "clock" not in lines(with_clock(run(active=5, stall=5), 2000, 400))


def test_four_known_kernels_on_a_real_h100():
    scene, raw = h100(), pd.read_csv(CAPTURE / "samples.csv.xz")
    samples = scene.samples.assign(read_gb_s=raw.dram_read_bytes / (raw.end_ns - raw.start_ns))
    readings = Profile.from_frames(scene.launches, samples).kernels["reading"]
    fma_loop, stream_copy, tiny_grid, gemm = readings[["k0", "k1", "k2", "k4"]]
    assert fma_loop == gemm == ""
    assert stream_copy.startswith("waiting on memory (9")
    assert tiny_grid == "too few threads (94% idle)"
