"""The explorer's controls, set from Python. tests/browser operates them with a mouse."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.views.runs import SHAPES, START_NS, loop, many
from ze_streamer_magic import GpuMetricsError, Profile
from ze_streamer_magic.recording.merge import merge
from ze_streamer_magic.recording.model import Metric
from ze_streamer_magic.views import explorer


def listed(view):
    return [label for label, _ in view.kernel.options]


@pytest.fixture
def charts(monkeypatch):
    """Every chart that an explorer draws."""
    drawn, draw = [], explorer.closeup_chart
    monkeypatch.setattr(explorer, "closeup_chart", lambda *a: drawn.append(draw(*a)) or drawn[-1])
    return drawn


def highest(chart, label):
    (patch,) = (each for axes in chart.axes for each in axes.patches if each.get_label() == label)
    return np.nanmax(patch.get_data().values)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_run_can_be_explored(shape):
    profile = Profile(SHAPES[shape]())
    view = profile.explore()
    # Widgets swallow what a click raises, so these call what the buttons call.
    view._zoom_to_longest()
    view._move(0.5, 1 / 4)
    for control in (view.sort, view.kernel, view.metric):
        control.index = len(control.options) - 1 if control.options else None
    assert sorted(listed(view)) == sorted(profile.kernels.index)
    assert view.chart.value[:4] == b"\x89PNG" or shape in ("nothing", "no gpu", "summary")


def test_sorting_and_filtering():
    view = Profile(loop()).explore()
    view.sort.value = "eu_stall_pct"
    assert listed(view) == ["gather", "softmax", "gemm"]
    view.ascending.value = True
    assert listed(view) == ["gemm", "softmax", "gather"]
    view.filter.value = "M x"
    assert listed(view) == [view.kernel.label] == ["softmax"]
    assert "gemm" not in view.table.value
    view.filter.value = "(["
    assert "No kernel matches" in view.table.value
    assert "in view" not in view.details.value


def test_one_peak_among_many_launches_shows_and_can_be_reached(charts):
    recording = loop(many(2), 20_000)
    recording.launches["end_ns"][12_000] += 840_000
    stream = recording.streams[0]
    stream.metrics = [Metric("L3_MISS", "sum", "events")]
    stream.windows["L3_MISS"] = np.ones(len(stream.windows["start_ns"]))
    stream.windows["L3_MISS"][777] = 5000
    view = Profile(recording).explore()
    view.metric.value = "L3_MISS"
    assert (highest(charts[-1], "range"), highest(charts[-1], "longest")) == (5000, 900)
    assert "20,000 launches in view" in view.details.value
    assert "median 60.0 µs" in view.details.value
    view.buttons["Longest"].click()
    start = recording.launches["start_ns"][12_000]
    assert view.span == (start - 1_800_000, start + 2_700_000)
    assert len(charts) == 3


def test_zooming_stays_inside_the_run():
    recording = loop()
    view, whole = Profile(recording).explore(), (START_NS, recording.end_ns)
    view.range.value = (500, 1000)
    view.buttons["Later"].click()
    assert view.span == (sum(whole) // 2, whole[1])
    view.buttons["Zoom out"].click()
    assert (view.span, view.range.value) == (whole, (0, 1000))
    view.range.value = (0, 0)
    assert view.span == (START_NS, START_NS + 1000)
    assert "no launches in view" in view.details.value


def test_a_kernel_is_not_shown_under_another_devices_counters():
    other = loop({"elsewhere": (10, 1, 1, 0)})
    other = replace(other, devices=[replace(other.devices[0], id="1", uuid="a1")], streams=[])
    view = Profile(merge([loop(), other])).explore()
    view.kernel.label = "elsewhere"
    assert view.metric.options == ()
    view.kernel.label = "gemm"
    assert view.metric.label == "Utilisation"


def test_without_ipywidgets_the_message_says_what_to_type(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.delitem(sys.modules, explorer.__name__)
    with pytest.raises(GpuMetricsError, match="%pip install ipywidgets"):
        Profile(loop()).explore()
