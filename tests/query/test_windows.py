"""Pairing queries with launches, for timelines that the simulated GPU cannot produce."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.backends.level_zero.query_windows import HEADER, add_stream
from ze_streamer_magic.recording.model import KERNEL, Metric, Recording

GROUP = SimpleNamespace(
    name="ComputeBasic",
    rates={"XVE_ACTIVE"},
    metrics=[Metric("XVE_ACTIVE", "mean", "percent"), Metric("GPU_MEMORY_BYTE_READ", "sum")],
)
PAUSE_NS = 500_000


def measured(starts, lengths, queues, active, is_in_turn=True, is_queried=None, busy_ns=None):
    """One thread makes a call every 10 us. Each kernel reads 3 bytes a nanosecond."""
    starts, lengths = np.array(starts) + 10**9, np.array(lengths)
    calls = 10_000 * np.arange(1, len(starts) + 1)
    launches = {"start_ns": starts, "end_ns": starts + lengths, "queue": np.array(queues)}
    launches |= {"call_ns": calls, "kind": 0 * calls + KERNEL, "device": 0 * calls}
    recording = Recording(launches=launches | {"thread": 0 * calls + 7})
    headers = np.array([(call - 8000, call + 2000, 7, is_in_turn) for call in calls], HEADER)
    columns = {
        "GpuTime": lengths + PAUSE_NS,
        "XVE_ACTIVE": np.array(active) * lengths / (lengths + PAUSE_NS),
        "GPU_MEMORY_BYTE_READ": 3 * lengths,
    }
    if busy_ns is not None:
        columns["GPU_BUSY"] = 100 * np.array(busy_ns) / columns["GpuTime"]
    kept = np.array(is_queried or [True] * len(starts))
    columns = {name: column[kept] for name, column in columns.items()}
    return recording, add_stream(recording, 0, GROUP, headers[kept], columns)


@given(
    st.lists(
        st.tuples(st.integers(1000, 10**6), st.integers(-400_000, 400_000), st.integers(0, 2)),
        min_size=1,
        max_size=20,
    )
)
def test_launches_in_turn_keep_their_values_however_their_starts_are_shifted(kernels):
    lengths, shifts, queues = map(np.array, zip(*kernels, strict=True))
    active = np.arange(len(kernels))

    recording, misses = measured(np.cumsum(lengths) - lengths + shifts, lengths, queues, active)

    windows, launches = recording.streams[0].windows, recording.launches
    order = np.argsort(launches["start_ns"])
    assert not any(misses.values())
    assert (launches["end_ns"] - launches["start_ns"] == lengths).all()
    assert (windows["end_ns"][:-1] <= windows["start_ns"][1:]).all()
    assert (windows["end_ns"] == launches["end_ns"][order]).all()
    assert windows["eu_active_pct"] == pytest.approx(active[order], rel=1e-5)
    assert windows["read_gb_s"] == pytest.approx(3)


def test_kernels_that_really_overlapped_get_no_window():
    recording, misses = measured([0, 5000, 90_000], [10_000] * 3, [0, 1, 0], [1, 2, 3], False)

    assert recording.streams[0].windows["eu_active_pct"] == pytest.approx([3])
    assert misses["ran beside other work"] == 2


def test_a_launch_without_a_query_takes_none_from_its_neighbours_and_spoils_any_beside_it():
    is_queried = [False, True, True]
    recording, _ = measured([0, 5000, 90_000], [10_000] * 3, [0, 1, 1], [1, 2, 3], True, is_queried)

    assert recording.streams[0].windows["eu_active_pct"] == pytest.approx([3])


def test_more_activity_than_a_kernel_has_time_for_is_somebody_elses():
    recording, misses = measured([0, 90_000], [10_000] * 2, [0, 0], [400, 101])

    assert recording.streams[0].windows["eu_active_pct"].tolist() == [100]
    assert misses["ran beside other work"] == 1


@pytest.mark.parametrize(
    ("length_ns", "busy_ns", "expected_ns"),
    [
        pytest.param(12_200, 12_000, 12_000, id="the timestamps span their own commands"),
        pytest.param(12_200, 500_000, 12_200, id="the counter counts the query's commands"),
        pytest.param(12_200, 3000, 12_200, id="the counter is another engine's"),
        pytest.param(900, 0, 900, id="the counter saw nothing"),
    ],
)
def test_a_kernel_lasts_no_longer_than_the_gpu_was_busy(length_ns, busy_ns, expected_ns):
    recording, _ = measured([0], [length_ns], [0], [60], busy_ns=[busy_ns])

    windows, launches = recording.streams[0].windows, recording.launches
    assert launches["end_ns"] - launches["start_ns"] == expected_ns
    assert windows["eu_active_pct"] == pytest.approx(60 * length_ns / expected_ns)
