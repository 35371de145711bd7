"""The trace holds every launch, region, driver call and counter, where Perfetto can draw them."""

import json
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recording.examples import MS, every_field, gemm_run, launches, moments, stream
from tests.views.perfetto import perfetto
from ze_streamer_magic import Profile
from ze_streamer_magic.recording.join import join
from ze_streamer_magic.recording.model import Recording

SPANS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=12)


def events(recording, folder, **wanted):
    Profile(recording).to_trace(folder / "trace.json")
    trace = json.loads((folder / "trace.json").read_text(), parse_constant=pytest.fail)
    return [event for event in trace["traceEvents"] if wanted.items() <= event.items()]


def by_track(slices):
    tracks = defaultdict(list)
    for each in slices:
        tracks[each["tid"]].append((each["ts"], each["ts"] + each["dur"]))
    return tracks.values()


@pytest.mark.browser
def test_perfetto_opens_it(tmp_path):
    """Rank 4's launches overlap on one queue, and the second starts before its call.

    Perfetto still links those two, with the arrow from the earlier to the later.
    """
    crowded = gemm_run(rank=4, names=["a\n\x1b[2J<b>", "zeAppend"], streams=[])
    crowded.launches = launches((0, 1, 3), (0, 2, 4), api_call=np.int32([0, 1]))
    crowded.api_calls = {"name": np.int32([1, 1]), "thread": np.int32([7, 7])}
    crowded.api_calls |= {"start_ns": moments([0.5, 2.001]), "end_ns": moments([0.6, 2.1])}
    Profile(join([every_field(), crowded])).to_trace(tmp_path / "trace.json.gz")

    with perfetto(tmp_path / "trace.json.gz") as query:
        assert query("select name from stats where value > 0 and severity != 'info'") == []
        assert dict(query("select category, count(*) from slice group by 1")) == {
            **{"kernel": 4, "copy": 1, "fill": 1},
            **{"api": 4, "region": 2, "gap": 1},
        }
        assert query("select ts, dur from slice where name = 'gemm'") == [(MS, 4 * MS)]
        depths = query("select name, depth from slice where category = 'region'")
        assert dict(depths) == {"step": 0, "step/forward": 1}
        assert query(
            "select caller.ts, launch.ts from flow join slice caller on caller.id = slice_out "
            "join slice launch on launch.id = slice_in order by 1, 2"
        ) == [(MS // 4, MS), (MS // 2, MS), (MS // 2, 6 * MS), (2 * MS, 2_001_000)]
        assert query(
            "select ts, value from counter join counter_track track on track.id = track_id "
            "where name like '%EU active%' order by ts"
        ) == [(0, 0), (MS, 80), (5 * MS, 0), (6 * MS, 20), (8 * MS, 0)]


def test_an_empty_profile_gives_an_empty_trace(tmp_path):
    assert events(Recording(), tmp_path) == []


def test_a_launch_keeps_its_nanoseconds_and_its_kernels_values(tmp_path):
    recording = gemm_run(launches=launches((0, 1.000001, 4.999999)))

    (launch,) = events(recording, tmp_path, cat="kernel")

    assert (launch["name"], launch["ts"], launch["dur"]) == ("gemm", 1000.001, 3999.998)
    assert launch["args"]["all_calls"]["eu_active_pct"] == pytest.approx(80, abs=0.1)


def test_a_launch_with_impossible_times_is_left_out(tmp_path):
    recording = gemm_run(launches=launches((0, 1, 5), (0, 7, 6), (0, 8, 9)))
    recording.launches["start_ns"][2] = 0

    assert [launch["ts"] for launch in events(recording, tmp_path, cat="kernel")] == [1000]


def test_a_counter_is_written_where_it_changes(tmp_path):
    recording = gemm_run(streams=[stream([10, 10, np.nan, 10, 30])])
    recording.streams[0].windows["clock_mhz"] = np.full(50, 1300.0)

    counters = sorted(events(recording, tmp_path, ph="C"), key=lambda event: event["ts"])

    def track(name):
        return [(each["ts"], each["args"][name]) for each in counters if name in each["args"]]

    assert track("EU active (%)") == [(0, 10), (3000, 10), (4000, 30), (5000, 30)]
    assert track("clock (MHz)") == [(0, 1300), (5000, 1300)]


def test_time_without_counters_is_marked(tmp_path):
    (gap,) = events(gemm_run(streams=[stream([10, np.nan, 10])]), tmp_path, cat="gap")

    assert (gap["name"], gap["ts"], gap["dur"]) == ("not sampled", 1000, 1000)


def test_a_long_name_is_not_repeated_for_every_launch(tmp_path):
    name = "void f<" + "int, " * 2000 + "int>()"
    rows = [(0, index / 1000, (index + 1) / 1000) for index in range(5000)]

    kernels = events(gemm_run(names=[name], launches=launches(*rows)), tmp_path, cat="kernel")

    assert len(kernels) == 5000 and kernels[0]["args"]["name"] == name
    assert (tmp_path / "trace.json").stat().st_size < 150 * 5000


@given(SPANS)
def test_launches_on_one_track_never_overlap(tmp_path_factory, spans):
    recording = gemm_run(launches=launches(*((0, at, at + length) for at, length in spans)))

    kernels = events(recording, tmp_path_factory.getbasetemp(), cat="kernel")

    assert sorted((each["ts"] / 1000, each["dur"] / 1000) for each in kernels) == sorted(spans)
    for track in by_track(kernels):
        assert all(first[1] <= second[0] for first, second in pairwise(sorted(track)))


@given(SPANS)
def test_regions_on_one_track_nest(tmp_path_factory, spans):
    start, length = np.array(spans).T
    zeros = np.zeros(len(spans), np.int32)
    regions = {"name": zeros, "thread": zeros}
    regions |= {"start_ns": moments(start), "end_ns": moments(start + length)}

    slices = events(gemm_run(regions=regions), tmp_path_factory.getbasetemp(), cat="region")

    assert len(slices) == len(spans)
    for track in by_track(slices):
        assert not any(a[0] < b[0] < a[1] < b[1] for a in track for b in track)
