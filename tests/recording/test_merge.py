"""Parts that share a clock become one recording."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.recording.examples import gemm_run, launches, stream
from ze_streamer_magic.recording.merge import concatenate, merge
from ze_streamer_magic.recording.model import UNKNOWN, Device, Recording, Stream
from ze_streamer_magic.recording.validation import validate

EDGES = st.lists(st.integers(0, 30), unique=True).map(lambda edges: np.sort(np.int64(edges)))


def test_a_tracers_launches_meet_a_samplers_windows_by_uuid():
    first, second = Device("0", "Arc", "aa"), Device("1", "Max", "bb")
    sampled = Recording(devices=[first, second], streams=[stream([50], device=1)])
    traced = gemm_run(devices=[Device("", "unnamed", "bb")], streams=[])

    merged = merge([sampled, traced])

    assert merged.devices == [first, second]
    assert merged.launches["device"].tolist() == [merged.streams[0].device] == [1]


def test_names_are_shared_and_queues_are_not():
    other = gemm_run(names=["add", "gemm"], launches=launches((1, 6, 7), (0, 8, 9)))

    merged = merge([gemm_run(), other])

    assert [merged.names[index] for index in merged.launches["name"]] == ["gemm", "gemm", "add"]
    assert merged.launches["queue"].tolist() == [0, 1, 1]


def test_a_column_that_one_table_lacks_is_not_measured_there():
    full = {"a": [1], "real": [0.5], "count": np.uint16([7]), "flag": [True], "text": ["x"]}

    table = concatenate([{name: np.array(each) for name, each in full.items()}, {"a": np.r_[2]}])

    assert np.isnan(table["real"][1])
    assert [table[name].tolist() for name in ("count", "flag", "text")] == [
        [7, UNKNOWN],
        [1, UNKNOWN],
        ["x", ""],
    ]


@given(st.lists(EDGES, min_size=2, max_size=3))
def test_a_moment_counts_once_and_no_window_is_dropped_without_need(all_edges):
    tables = [{"start_ns": edges[:-1], "end_ns": edges[1:]} for edges in all_edges]

    merged = merge([gemm_run(streams=[Stream(0, table)]) for table in tables])

    validate(merged)
    expected = []
    for start, end in (pair for table in tables for pair in zip(*table.values(), strict=True)):
        if all(end <= first or last <= start for first, last in expected):
            expected.append((start, end))
    assert list(zip(*merged.streams[0].windows.values(), strict=True)) == sorted(expected)
