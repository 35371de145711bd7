"""The kernel table and the notes, for every shape of recording."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.analysis.scenes import in_turn, loop, means, observed
from ze_streamer_magic import Profile
from ze_streamer_magic.recording.frames import recording_from_frames
from ze_streamer_magic.recording.model import Device, Metric, Recording

MS = 1_000_000


def one(kernel="gemm", ms=5, active=60.0, stall=30.0):
    return in_turn([kernel], [ms * MS], [0], eu_active_pct=active, eu_stall_pct=stall)


def recorded(scene):
    return recording_from_frames(scene.launches, scene.samples)


def test_long_launches_weigh_more():
    work = in_turn(["gemm"] * 2, [9 * MS, MS], [0, 0], eu_active_pct=[90.0, 10.0])
    profile = observed(work).profile()
    row = profile.kernels.loc["gemm"]
    assert (row.calls, row.time_ns, row.min_ns, row.max_ns) == (2, 10 * MS, MS, 9 * MS)
    assert row.eu_active_pct == pytest.approx(82, abs=0.01)
    assert profile.launches.eu_active_pct.tolist() == pytest.approx([90, 10])
    assert profile.notes == []


def test_a_kernel_without_samples_is_unknown_and_never_idle():
    scene = observed(in_turn(["seen", "missed"], [MS, MS // 2], [0, MS], eu_active_pct=50.0))
    profile = Profile.from_frames(scene.launches, scene.samples.query("end_ns < 2_500_000"))
    row = profile.kernels.loc["missed"]
    assert (row.calls, row.time_ns, row.sample_count, row.coverage_pct) == (1, MS // 2, 0, 0)
    assert row[["eu_active_pct", "eu_stall_pct", "eu_idle_pct", "busy_pct"]].isna().all()
    assert profile.notes == [
        "No sample covers missed (33.3% of kernel time), so the counters there are NaN."
    ]


def test_a_duration_longer_than_the_run_is_flagged_and_left_out():
    recording = recorded(observed(in_turn(["fill"] * 3, [MS] * 3, [MS] * 3, eu_active_pct=20.0)))
    recording.launches["end_ns"][1] += 600 * 10**9
    profile = Profile(recording)
    assert profile.kernels.loc["fill", ["calls", "time_ns"]].tolist() == [2, 2 * MS]
    assert profile.launches.counted.tolist() == [True, False, True]
    assert "1 launch of fill" in profile.notes[0]


def test_busy_counters_without_a_launch_give_a_row_and_a_warning():
    profile = Profile.from_frames(pd.DataFrame(), observed(one()).samples)
    row = profile.kernels.loc["(unattributed)"]
    assert row.time_ns == pytest.approx(5 * MS, rel=0.03)
    assert (row.eu_active_pct, row.eu_stall_pct) == pytest.approx((60, 30), rel=0.03)
    assert "outside any traced launch" in profile.notes[0]


def test_idle_counters_without_a_launch_give_nothing():
    profile = Profile.from_frames(pd.DataFrame(), observed(one(active=0.0, stall=0.0)).samples)
    assert profile.kernels.empty
    assert profile.notes == []


def test_time_in_a_window_with_another_kernel_is_marked_as_shared():
    work = in_turn(["a", "b"], [2.5 * MS, 1.5 * MS], [0, 0], eu_active_pct=[80.0, 20.0])
    kernels = observed(work, MS).profile().kernels
    assert kernels.shared_pct.tolist() == pytest.approx([20, 100 / 3])
    assert kernels.sample_count.tolist() == [3, 2]


def test_only_time_beside_another_queue_is_concurrent():
    rows = [("a", 0, 0, 100), ("b", 0, 98, 200), ("c", 1, 150, 250), ("d", 2, 160, 170)]
    launches = pd.DataFrame(rows, columns=["kernel", "queue", "start_ns", "end_ns"])
    concurrent = Profile.from_frames(launches, pd.DataFrame()).kernels.concurrent_pct
    assert concurrent.to_dict() == pytest.approx({"a": 0, "b": 5000 / 102, "c": 50, "d": 100})


def test_weights_follow_the_windows_that_were_received():
    ends = np.cumsum([682_666, 682_666, 100_000])
    samples = pd.DataFrame({"start_ns": np.r_[0, ends[:-1]], "end_ns": ends})
    samples["eu_active_pct"] = [80, 80, 10]
    launches = pd.DataFrame({"kernel": ["k"], "start_ns": [0], "end_ns": ends[-1:]})
    recording = recording_from_frames(launches, samples)
    expected = np.average([80, 80, 10], weights=samples.end_ns - samples.start_ns)
    assert Profile(recording).kernels.eu_active_pct["k"] == pytest.approx(expected)
    assert recording.streams[0].period_ns == 682_666


def test_no_device_lends_its_counters_to_another():
    scenes = {"0": observed(one(active=70.0)), "1": observed(one(active=20.0))}
    launches = pd.concat(scenes["0"].launches.assign(device=each) for each in "012")
    samples = pd.concat(scene.samples.assign(device=each) for each, scene in scenes.items())
    profile = Profile.from_frames(launches, samples)
    assert profile.kernels.index.tolist() == [f"gemm [device {each}]" for each in "012"]
    assert profile.kernels.eu_active_pct.tolist() == pytest.approx(
        [70, 20, np.nan], abs=0.01, nan_ok=True
    )
    assert profile.notes == [
        "No counters were sampled on device 2, so kernels there have times only."
    ]


def test_ranks_that_share_a_device_get_a_row_each():
    work = in_turn(["k", "k"], [3 * MS, 2 * MS], [0, MS], rank=[0, 1], eu_active_pct=[70.0, 20.0])
    kernels = observed(work).profile().kernels
    assert kernels.eu_active_pct.to_dict() == pytest.approx(
        {"k [rank 0]": 70, "k [rank 1]": 20}, abs=0.01
    )


def test_a_device_that_knows_only_busy():
    work = loop(np.random.default_rng(0), kinds=5, steps=40, us=(300, 5000), gap_ns=3e5)
    busy = means(work, "eu_active_pct")
    scene = observed(work.drop(columns="eu_stall_pct"), MS)
    samples = scene.samples.rename(columns={"eu_active_pct": "busy_pct"})
    kernels = Profile.from_frames(scene.launches, samples).kernels
    assert (kernels.busy_pct - busy).abs().max() < 1
    assert (kernels.busy_pct + kernels.eu_idle_pct).to_numpy() == pytest.approx(100)
    assert kernels.eu_active_pct.isna().all()


def test_queried_launches_keep_their_own_values():
    work = loop(np.random.default_rng(0), kinds=20, steps=1, repeats=2)
    recording = recording_from_frames(work, work.drop(columns="kernel"))
    recording.streams[0].per_launch = True
    profile = Profile(recording)
    assert (profile.kernels.eu_active_pct - means(work, "eu_active_pct")).abs().max() < 1e-9
    assert profile.launches.eu_stall_pct.to_numpy() == pytest.approx(work.eu_stall_pct)
    assert profile.notes == []


def test_the_groups_own_columns_combine_by_their_type():
    work = loop(np.random.default_rng(0), kinds=8)
    recording = recorded(observed(work))
    stream = recording.streams[0]
    length = stream.windows["end_ns"] - stream.windows["start_ns"]
    stream.windows |= {
        "EuActive": stream.windows["eu_active_pct"].astype(np.float32),
        "Events": stream.windows["eu_stall_pct"] * length,
        "GpuTime": length,
        "clock_mhz": np.full(len(length), 1300, np.float32),
        "ReportReason": np.ones(len(length)),
    }
    stream.metrics = [
        *(Metric("EuActive", "mean", "percent"), Metric("Events", "sum")),
        *(Metric("GpuTime", "sum", "ns"), Metric("ReportReason", "none")),
    ]
    kernels = Profile(recording).kernels
    events = means(work, "eu_stall_pct")[kernels.index] * kernels.time_ns
    assert kernels.EuActive.to_numpy() == pytest.approx(kernels.eu_active_pct, abs=1e-3)
    assert kernels.Events.to_numpy() == pytest.approx(events, rel=0.01)
    assert kernels.GpuTime.to_numpy() == pytest.approx(kernels.time_ns, rel=0.01)
    assert kernels.clock_mhz.to_numpy() == pytest.approx(1300)
    assert "ReportReason" not in kernels


def test_a_value_missing_from_some_windows_spoils_nothing():
    work = loop(np.random.default_rng(0), kinds=8).assign(occupancy_pct=lambda it: it.eu_stall_pct)
    scene = observed(work)
    scene.samples.loc[::3, "occupancy_pct"] = np.nan
    kernels = scene.profile().kernels
    assert (kernels.occupancy_pct - means(work, "occupancy_pct")).abs().max() < 0.2
    assert kernels.coverage_pct.to_numpy() == pytest.approx(100)


def test_launches_without_a_stream_have_times_only():
    row = Profile(replace(recorded(observed(one())), streams=[])).kernels.loc["gemm"]
    assert (row.calls, row.time_ns, row.sample_count) == (1, 5 * MS, 0)
    assert np.isnan(row.eu_idle_pct)


def test_summaries_alone_give_a_table():
    columns = {"name": [0], "device": [0], "calls": [4], "time_ns": [400]}
    columns |= {"eu_active_pct": [73.0], "eu_stall_pct": [26.0]}
    summaries = {name: np.array(values) for name, values in columns.items()}
    profile = Profile(Recording(devices=[Device("0", "", "")], names=["k"], summaries=summaries))
    assert profile.kernels.loc["k", ["calls", "avg_ns", "eu_idle_pct"]].tolist() == [4, 100, 1]
    assert profile.notes == []


def test_an_empty_recording_has_the_usual_columns():
    empty, usual = Profile(Recording()), observed(one()).profile()
    for name in ("kernels", "launches", "samples"):
        assert getattr(empty, name).empty
        assert list(getattr(empty, name)) == list(getattr(usual, name))


def test_a_small_table_does_without_scipy():
    code = (
        "import sys; from tests.analysis.scenes import h100; h100().profile().kernels;"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
