import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.views.downsample import WindowBins, launch_steps, running_share

# Each row: the gap before it, its length, and a value.
rows = st.lists(
    st.tuples(st.integers(0, 500), st.integers(1, 500), st.integers(0, 100)), min_size=1
)
bins = st.integers(1, 30)


def spans(rows):
    gap, length, value = np.array(rows).T
    end = np.cumsum(gap + length)
    return end - length, end, value.astype(float), (0, int(end[-1]))


@given(rows, bins)
def test_windows_keep_their_extremes_and_their_mean(rows, bins):
    start, end, value, span = spans(rows)
    steps = WindowBins({"start_ns": start, "end_ns": end}, span, bins).steps(value)
    assert (np.nanmin(steps.low), np.nanmax(steps.high)) == (value.min(), value.max())
    assert steps.overall == pytest.approx(np.average(value, weights=end - start))
    assert len(steps.edges_ns) == len(steps.mean) + 1 <= 2 * bins


def test_time_that_was_not_sampled_stays_a_gap():
    windows = {"start_ns": np.array([0, 10, 90]), "end_ns": np.array([10, 20, 100])}
    steps = WindowBins(windows, (0, 100), 10).steps(np.array([1.0, 2, 3]))
    np.testing.assert_equal([steps.edges_ns, steps.mean], [[0, 10, 20, 90, 100], [1, 2, np.nan, 3]])


@given(rows, bins)
def test_launches_keep_their_extremes(rows, bins):
    start, end, _, span = spans(rows)
    steps = launch_steps(start, end - start, span, bins)
    assert np.nanmax(steps.high) == (end - start).max()
    assert np.nanmin(steps.low) == (end - start).min()
    assert (np.diff(steps.edges_ns) >= 0).all()


@given(rows, bins)
def test_the_lanes_hold_all_of_the_time(rows, bins):
    start, end, value, span = spans(rows)
    lanes = value.astype(int) % 3
    shares = running_share(lanes, start, end, span, (3, bins))
    expected = np.bincount(lanes, end - start, 3)
    np.testing.assert_allclose(shares.sum(axis=1) * span[1] / bins, expected, atol=1e-6)
