"""`Profile.from_frames` on unsorted, empty and bad frames."""

import numpy as np
import pandas as pd
import pytest

from tests.analysis.scenes import loop, observed
from ze_streamer_magic import GpuMetricsError, Profile


@pytest.fixture(scope="module")
def scene():
    return observed(loop(np.random.default_rng(0), kinds=4, steps=20))


def test_the_order_of_rows_does_not_matter(scene):
    shuffled = (each.sample(frac=1, random_state=0) for each in (scene.launches, scene.samples))
    pd.testing.assert_frame_equal(Profile.from_frames(*shuffled).kernels, scene.profile().kernels)


def test_a_profiles_own_frames_give_its_table_again(scene):
    profile = scene.profile()
    again = Profile.from_frames(profile.launches, profile.samples)
    pd.testing.assert_frame_equal(again.kernels, profile.kernels)


def test_the_frames_are_left_as_they_were(scene):
    launches, samples = scene.launches.copy(), scene.samples.copy()
    samples.loc[5, "end_ns"] += 100  # a step of the clock, which is trimmed
    before = samples.copy()
    assert len(Profile.from_frames(launches, samples).kernels) == 4
    assert samples.equals(before)
    assert launches.equals(scene.launches)


def test_empty_frames_are_accepted(scene):
    assert Profile.from_frames(pd.DataFrame(), pd.DataFrame()).kernels.empty
    assert Profile.from_frames(scene.launches[:0], scene.samples[:0]).kernels.empty
    kernels = Profile.from_frames(scene.launches, scene.samples[:0]).kernels
    assert kernels.calls.sum() == len(scene.launches)


def test_samples_without_a_measure_give_times_only(scene):
    profile = Profile.from_frames(scene.launches, scene.samples[["start_ns", "end_ns"]])
    assert profile.kernels.eu_active_pct.isna().all()
    assert profile.notes == []


def with_value(name, value):
    def change(frame):
        column = frame[name].astype(object)
        column[3] = value
        return frame.assign(**{name: column})

    return change


@pytest.mark.parametrize(
    ("frame", "change", "message"),
    [
        ("launches", lambda it: it.to_dict(), "launches must be a DataFrame, not dict"),
        ("launches", lambda it: it.drop(columns="kernel"), "launches has no column kernel"),
        ("launches", with_value("kernel", None), "kernel is missing in 1 of .* row 3"),
        ("launches", with_value("kernel", []), "kernel must hold text"),
        ("launches", with_value("end_ns", 0), "end_ns is before start_ns .* row 3"),
        ("launches", with_value("end_ns", np.nan), "end_ns is missing"),
        ("launches", with_value("end_ns", 1e30), "end_ns is out of range"),
        ("launches", with_value("start_ns", "soon"), r"start_ns is not a number .*\(soon\)"),
        ("launches", lambda it: it.assign(kind="memset"), "kind is none of kernel, copy, fill"),
        ("launches", lambda it: it.assign(device=it.index % 2), "samples has no column device"),
        ("samples", lambda it: it.astype({"end_ns": "m8[ns]"}), "whole nanoseconds"),
        ("samples", lambda it: pd.concat([it, it]), "must be disjoint"),
        ("samples", lambda it: pd.concat([it, it.end_ns], axis=1), "two columns called 'end_ns'"),
        ("samples", with_value("eu_active_pct", np.inf), "eu_active_pct is infinite"),
        ("samples", with_value("eu_active_pct", 4000), "far outside 0 to 100"),
    ],
)
def test_a_bad_frame_is_refused_with_its_fault(scene, frame, change, message):
    frames = {"launches": scene.launches, "samples": scene.samples}
    with pytest.raises(GpuMetricsError, match=message):
        Profile.from_frames(**frames | {frame: change(frames[frame])})
