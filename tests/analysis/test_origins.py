import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic import GpuMetricsError, Profile
from ze_streamer_magic.collect import lines
from ze_streamer_magic.recording.model import LAUNCH_COLUMNS, Device, Recording

MAIN = 7


def record(calls, spans=()):
    """`calls` are (call_ns, thread), and each launch lasts 10 ns, long after its call."""
    names = ["kernel", *dict.fromkeys(span[0] for span in spans)]
    start = 10**6 + 20 * np.arange(len(calls))
    launches = {name: np.zeros(len(calls), kind) for name, kind in LAUNCH_COLUMNS.items()}
    launches |= {"start_ns": start, "end_ns": start + 10}
    launches |= zip(("call_ns", "thread"), np.array(calls, int).reshape(-1, 2).T, strict=True)
    recording = Recording(devices=[Device("0", "GPU", "00")], names=names, launches=launches)
    if spans:
        rows = np.array([(names.index(path), *rest, MAIN) for path, *rest in spans])
        columns = ("name", "thread", "start_ns", "end_ns", "main_thread")
        recording.regions = dict(zip(columns, rows.T, strict=True))
    return recording


@given(
    st.lists(st.tuples(st.integers(0, 100), st.sampled_from([MAIN, 8, 9]))),
    st.lists(st.integers(1, 99), min_size=4, max_size=4, unique=True).map(sorted),
)
def test_a_launch_counts_in_its_threads_regions_or_else_the_main_threads(calls, edges):
    a, b, c, d = edges
    spans = [("outer", MAIN, a, d), ("outer/inner", MAIN, b, c), ("worker", 8, b, d)]
    regions = Profile(record(calls, spans)).regions
    worker = [time for time, thread in calls if thread == 8 and b <= time < d]
    rest = [time for time, thread in calls if not (thread == 8 and b <= time < d)]
    outer, inner = sum(a <= time < d for time in rest), sum(b <= time < c for time in rest)
    assert regions.calls.to_dict() == {"outer": outer, "outer/inner": inner, "worker": len(worker)}
    assert regions.self_ns["outer"] == 10 * (outer - inner)
    assert regions.eu_active_pct.isna().all()


def test_inner_regions_follow_their_parent():
    spans = [("b", MAIN, 1, 2), ("a", MAIN, 3, 4), ("b", MAIN, 5, 9), ("b/c", MAIN, 6, 7)]
    regions = Profile(record([], spans)).regions
    assert list(regions.host_ns.items()) == [("b", 5), ("b/c", 1), ("a", 1)]


def test_ranks_keep_their_own_regions():
    recording = record([(5, MAIN), (5, MAIN)], [("a", MAIN, 1, 9), ("b", MAIN, 1, 9)])
    recording.launches["rank"] = recording.regions["rank"] = np.array([0, 1], np.int32)
    assert Profile(recording).regions.calls.to_dict() == {"a": 1, "b": 1}


def test_launches_without_a_call_time_give_nan():
    recording = record([(5, MAIN)], [("a", MAIN, 1, 9)])
    del recording.launches["call_ns"]
    assert Profile(recording).regions[["calls", "time_ns"]].isna().all(axis=None)


def test_a_profile_without_them_has_no_regions_and_says_how_to_get_lines():
    plain = Profile(record([(5, MAIN)]))
    assert plain.regions.empty
    with pytest.raises(GpuMetricsError, match="--lines"):
        _ = plain.lines


def test_lines_keep_their_numbers():
    recording = record([(1, MAIN), (10, MAIN), (19, 8), (20, MAIN), (35, MAIN)])
    recording.source = "\n\nfirst()\n\nsecond('\f')\n"
    recording.lines = {"line": np.array([3, 5, -1]), "start_ns": np.array([10, 20, 30])}
    assert Profile(recording).lines.time_pct.to_dict() == {3: 40, 4: 0, 5: 20}


def test_launches_past_the_limit_have_no_line(monkeypatch):
    clock = iter(range(0, 10**12, 10**4))
    monkeypatch.setattr(lines, "now_ns", clock.__next__)
    monkeypatch.setattr(lines, "CHANGE_LIMIT", 10)
    log = lines.LineLog("launch()")
    for _ in range(10**5):
        log.mark(1)
    recording = record([(5, MAIN), (next(clock), MAIN)])
    log.add_to(recording)
    assert Profile(recording).lines.calls.tolist() == [1]
    assert "later launches have no line" in recording.notes[0]
