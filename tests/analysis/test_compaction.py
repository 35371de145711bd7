"""A long run's windows are merged, and its kernel table stays right."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.scenes import loop, moved, observed
from ze_streamer_magic import Profile
from ze_streamer_magic.recording.compaction import compact
from ze_streamer_magic.recording.frames import recording_from_frames
from ze_streamer_magic.recording.model import Metric, row_count


def compacted_errors(scene, rows):
    recording = recording_from_frames(scene.launches, scene.samples)
    stream = recording.streams[0]
    stream.windows = compact(stream.windows, [], rows)
    assert row_count(stream.windows) <= rows < len(scene.samples) / 5
    return (Profile(recording).kernels.eu_active_pct - scene.truth).abs()


def test_short_kernels_that_repeat_survive():
    scene = moved(observed(loop(np.random.default_rng(0), steps=2000)), 7000)
    assert compacted_errors(scene, 12_000).mean(skipna=False) < 0.5


def test_long_kernels_that_run_once_survive():
    work = loop(np.random.default_rng(0), kinds=60, steps=1, repeats=1, us=(3e3, 1e5))
    assert compacted_errors(observed(work), 1000).max(skipna=False) < 0.5


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 100)), min_size=1), st.integers(1, 20))
def test_means_and_sums_stay_exact(rows, limit):
    length, level = np.array(rows).T
    end = np.cumsum(length)
    windows = {"start_ns": end - length, "end_ns": end, "eu_active_pct": level * 1.0, "N": level}
    merged = compact(windows, [Metric("N", "sum")], limit)
    assert row_count(merged) <= limit
    assert merged["N"].sum() == level.sum()
    merged_length = merged["end_ns"] - merged["start_ns"]
    assert merged["eu_active_pct"] @ merged_length == pytest.approx(level @ length)
