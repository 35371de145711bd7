"""The estimator, against planted truth and one real capture."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.scenes import (
    CAPTURE,
    PERIOD_NS,
    SCENES,
    counted,
    h100,
    in_turn,
    loop,
    means,
    moved,
    observed,
)
from ze_streamer_magic import Profile, load


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def errors(scene):
    return (scene.profile().kernels.eu_active_pct - scene.truth).abs()[scene.truth.index]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "name", ["long", "mixed", "short", "few steps", "clock skew", "lost samples"]
)
def test_loops_meet_their_targets(name, seed):
    make, target = SCENES[name]
    score = make(np.random.default_rng(seed)).score()
    assert score["error"] <= target
    assert score["answered"] >= 0.95
    assert score["covered"] >= 0.9


@pytest.mark.parametrize(
    ("name", "most_error", "least_answered"),
    [
        ("back to back", 0.5, 0.95),
        ("late and shifted", 0.7, 0.95),
        ("ramps, 100 µs", 1.0, 0.95),
        ("ramps, 1 ms", 2.5, 0.95),
        ("ramps, no gaps, 1 ms", 5.0, 0.8),
    ],
)
def test_hardware_effects_are_tolerated(rng, name, most_error, least_answered):
    score = SCENES[name][0](rng).score()
    assert score["error"] <= most_error
    assert score["answered"] >= least_answered
    assert score["covered"] >= 0.85


@pytest.mark.parametrize("merged", [1, 2])
def test_the_h100_capture_agrees_with_nsight_compute(merged):
    score = h100(merged).score()
    assert score["error"] <= 2.5
    assert score["answered"] >= 0.95


def test_the_h100s_long_kernels_agree_in_other_measures():
    ncu = pd.read_csv(CAPTURE / "ncu_known.csv")
    kernels = h100().profile().kernels.loc[["k0", "k1", "k2", "k4"]]
    assert kernels.busy_pct.to_numpy() == pytest.approx(ncu.sm_active_pct, abs=0.5)
    assert kernels.occupancy_pct.to_numpy() == pytest.approx(ncu.occupancy_pct, abs=0.5)
    assert kernels.matrix_pct.to_numpy() == pytest.approx(ncu.tensor_pct, abs=0.5)


@pytest.mark.parametrize("seed", range(5))
def test_kernels_launched_once_get_no_confident_wrong_number(seed):
    scene = SCENES["launched once"][0](np.random.default_rng(seed))
    profile = scene.profile()
    assert not (errors(scene) > profile.kernels.eu_active_err[scene.truth.index]).any()
    assert profile.kernels.eu_active_pct.isna().sum() > 30
    assert any("--repeat N" in note and "--period" in note for note in profile.notes)


def test_a_short_kernel_alone_in_its_window_is_measured_from_one_launch():
    work = in_turn(["a", "b"], [20_000, 9_000], [300_000] * 2, eu_active_pct=[70.0, 15.0])
    kernels = observed(work).profile().kernels
    assert kernels.eu_active_pct.tolist() == pytest.approx([70, 15], abs=0.5)
    assert kernels.shared_pct.tolist() == [0, 0]


def test_kernels_that_always_share_a_window_are_withheld():
    starts = np.arange(20, 420, 2) * PERIOD_NS + 10_000
    pair = {"a": (0, 80.0), "b": (10_000, 10.0)}
    work = pd.concat(
        pd.DataFrame({"kernel": name, "start_ns": starts + at, "end_ns": starts + at + 10_000})
        .assign(eu_active_pct=rate)
        for name, (at, rate) in pair.items()
    )  # fmt: skip
    kernels = observed(work).profile().kernels
    assert kernels.eu_active_pct.isna().all()
    assert kernels.shared_pct.tolist() == [100, 100]


@pytest.mark.parametrize("offset_us", [-400, -70, -3, 10, 35, 150])
def test_the_clock_offset_is_found(rng, offset_us):
    scene = moved(observed(loop(rng, steps=60)), offset_us * 1000)
    assert errors(scene).mean() < 0.5


def test_a_name_with_two_sizes_gets_its_mean_and_spares_its_neighbours(rng):
    work = loop(rng, kinds=12)
    is_large = (work.kernel == "k0") & (work.index % 5 == 0)
    work = in_turn(
        work.kernel,
        np.where(work.kernel == "k0", np.where(is_large, 300e3, 6e3), work.end_ns - work.start_ns),
        rng.exponential(8e3, len(work)),
        eu_active_pct=np.where(work.kernel == "k0", np.where(is_large, 95, 4), work.eu_active_pct),
    )
    error = errors(observed(work))
    assert error["k0"] < 0.1
    assert error.mean() < 0.5


def test_a_name_whose_rate_jumps_between_launches_gets_its_mean(rng):
    work = loop(rng, kinds=12).drop(columns="eu_stall_pct")
    own = work.kernel == "k3"
    work.loc[own, "eu_active_pct"] = np.where(rng.random(own.sum()) < 0.15, 90, 10)
    scene = observed(work)
    assert errors(scene).max() < 2
    assert scene.score()["covered"] >= 0.9


def test_kernels_on_two_queues_are_separated_and_marked(rng):
    queues = [loop(rng, kinds=6).assign(queue=number) for number in range(2)]
    queues[1]["kernel"] += "b"
    work = pd.concat(queues, ignore_index=True)
    work[["eu_active_pct", "eu_stall_pct"]] /= 2
    scene = observed(work)
    assert errors(scene).mean() < 0.3
    assert (scene.profile().kernels.concurrent_pct > 10).all()
    assert any("Several queues" in note for note in scene.profile().notes)


def test_copies_take_their_own_share_of_the_traffic(rng):
    work = loop(rng, kinds=8)
    is_copy = work.kernel == "k0"
    work = work.assign(kind=np.where(is_copy, "copy", "kernel"), read_gb_s=is_copy * 400.0 + 20)
    kernels = observed(work).profile().kernels
    assert kernels.kind["k0"] == "copy"
    assert (kernels.read_gb_s - means(work, "read_gb_s")).abs().max() < 1


def test_an_untraced_kernel_is_unattributed_and_credited_to_nobody(rng):
    work = loop(rng, kinds=10, us=(20, 60))
    scene, hidden = observed(work), work[work.kernel == "k2"]
    scene = replace(scene, launches=scene.launches.drop(hidden.index), truth=scene.truth.drop("k2"))
    stray = scene.profile().kernels.loc["(unattributed)"]
    planted = hidden.eu_active_pct @ (hidden.end_ns - hidden.start_ns)
    assert errors(scene).mean() < 1
    assert stray.eu_active_pct * stray.time_ns == pytest.approx(planted, rel=0.15)


def test_steady_activity_between_launches_is_credited_to_nobody(rng):
    work = loop(rng)
    scene = observed(work)
    edges = np.r_[scene.samples.start_ns, scene.samples.end_ns.iloc[-1]]
    idle = 1 - counted(work.start_ns, work.end_ns, np.ones(len(work)), edges)
    scene.samples["eu_active_pct"] += 12 * idle
    assert errors(scene).mean() < 0.5
    assert scene.profile().kernels.eu_active_pct["(unattributed)"] == pytest.approx(12, abs=1)


@pytest.mark.parametrize("name", ["short", "clock skew", "late and shifted", "ramps, 100 µs"])
def test_a_device_with_no_other_work_has_no_unattributed_row(rng, name):
    assert "(unattributed)" not in SCENES[name][0](rng).profile().kernels.index


def test_lost_samples_lower_coverage(rng):
    profile = SCENES["lost samples"][0](rng).profile()
    assert profile.kernels.coverage_pct.to_numpy() == pytest.approx(70, abs=2)
    assert any("Samples are missing for 30" in note for note in profile.notes)


def test_thousands_of_names_are_solved_with_honest_bars(rng):
    score = observed(loop(rng, kinds=1500, steps=15)).score()
    assert score["error"] < 1
    assert score["answered"] > 0.95
    assert score["covered"] > 0.95


def test_long_launches_get_their_own_values(rng):
    work = loop(rng, kinds=6, steps=3, us=(10, 3000))
    launches = moved(observed(work), 0).profile().launches
    is_long = launches.duration_ns > 4 * PERIOD_NS
    assert is_long.any()
    assert launches.eu_active_pct[is_long].to_numpy() == pytest.approx(
        work.eu_active_pct[is_long], abs=0.01
    )
    assert launches.eu_active_pct[launches.duration_ns < PERIOD_NS].isna().all()


spans = st.tuples(st.integers(0, 400_000), st.integers(0, 150_000))
percents = st.one_of(st.floats(0, 101), st.just(np.nan))


@given(
    st.lists(st.tuples(st.sampled_from("abc"), spans), max_size=12),
    st.lists(
        st.tuples(
            st.sampled_from([0, 0, 7000]), st.sampled_from([0, 1, 50_000]), percents, percents
        ),
        max_size=14,
    ),
)
@pytest.mark.filterwarnings("error")
def test_any_input_gives_percentages_that_add_up(launched, sampled):
    launches = pd.DataFrame(
        [(name, start, start + length) for name, (start, length) in launched],
        columns=["kernel", "start_ns", "end_ns"],
    )
    samples = pd.DataFrame(sampled, columns=["gap", "length", "eu_active_pct", "eu_stall_pct"])
    samples["end_ns"] = (samples.pop("gap") + samples.length).cumsum()
    samples["start_ns"] = samples.end_ns - samples.pop("length")
    profile = Profile.from_frames(launches, samples)
    assert profile.kernels.calls.sum() == len(launches)
    assert all(isinstance(note, str) for note in profile.notes)
    for frame in (profile.kernels, profile.launches):
        split = frame[["eu_active_pct", "eu_stall_pct", "eu_idle_pct"]]
        assert not ((split < 0) | (split > 100)).any(axis=None)
        assert split.dropna().sum(axis=1).to_numpy() == pytest.approx(100, abs=1e-3)


def test_long_kernels_back_to_back_do_not_swap_their_rates():
    """The demo on two cores. Its launches' edges alone fit better two windows off."""
    busy = load(CAPTURE.parent / "recordings/back_to_back.gpumetrics").kernels["busy_pct"]

    assert busy.to_dict() == pytest.approx({"row_sums": 49, "gemm": 98, "triad": 98}, abs=2)
