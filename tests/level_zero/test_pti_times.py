"""Launches that a slow reading of the timer made late are moved back, and no others."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.backends.level_zero.pti_times import lateness

GAP_NS, PER_READING = 200, 12


def launches(late_by_reading, duration_ns=10_000):
    late = np.repeat(late_by_reading, PER_READING)
    start = np.arange(len(late)) * (10_000 + GAP_NS) + late
    return start, start + duration_ns, np.arange(len(late)) // PER_READING, late


@given(st.lists(st.integers(0, 400_000), min_size=2, max_size=20))
def test_back_to_back_launches_return_to_within_their_gaps(late_by_reading):
    *times, late = launches([*late_by_reading, 0])

    left = late - lateness(*times)

    assert left.min() >= 0
    assert left.max() <= GAP_NS * len(late_by_reading)


def test_launches_that_really_overlap_stay():
    *times, _ = launches([5_000, 0, 0], duration_ns=15_000)

    assert not lateness(*times).any()


def test_too_few_launches_prove_nothing():
    start, end, _, _ = launches([5_000, 0])

    assert not lateness(start, end, np.arange(len(start))).any()
