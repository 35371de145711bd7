"""The default output, as text, HTML and a chart."""

import base64
import io
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.views.runs import CPU, H100, SHAPES, START_NS, loop, many, summary
from ze_streamer_magic import Profile
from ze_streamer_magic.analysis import Analysis
from ze_streamer_magic.recording.model import KernelCode
from ze_streamer_magic.views.report import report_page, table_bundle

STATIC_TAGS = {"div", "span", "b", "small", "code", "br", "img"}
STATIC_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def text(recording, **settings):
    return repr(Profile(recording, **settings))


def words_of_line(report, start):
    return next(line.split() for line in report.splitlines() if line.lstrip().startswith(start))


def panel(chart, name):
    return next(axes for axes in chart.axes if axes.get_label() == name)


def test_to_text_is_what_ze_metric_streamer_prints():
    """The example in the README of Intel's pti-gpu/samples/ze_metric_streamer."""
    assert Profile(summary()).to_text().splitlines() == [
        "=== Device Metrics: ===",
        "",
        "Total Execution Time (ns): 516360532",
        "Total Kernel Time (ns): 174056667",
        "",
        "    Kernel,       Calls,           Time (ns),        Time (%),        Average (ns),"
        "   EU Active (%),    EU Stall (%),     EU Idle (%)",
        "      GEMM,           4,           174056667,          100.00,            43514166,"
        "           73.24,           26.67,            0.09",
    ]


def test_what_was_not_measured_is_never_zero():
    profile = Profile(SHAPES["times only"]())
    assert words_of_line(profile.to_text(), "gemm")[-3:] == ["NaN,", "NaN,", "NaN"]
    assert "Idle" not in repr(profile)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_run_gives_a_static_report(shape):
    profile = Profile(SHAPES[shape]())
    bundle = profile._repr_mimebundle_()
    page = Page(bundle["text/html"])
    assert page.tags <= STATIC_TAGS
    assert "nan" not in (page.text + bundle["text/plain"]).lower()
    assert all(label in page.text for label in profile.kernels.index[:12])
    assert profile.to_text().startswith("=== Device Metrics: ===")
    assert ("image/png" in bundle) == (shape not in ("nothing", "no gpu"))


def test_the_report_states_the_run_and_its_method():
    recording = loop(partial=True, setup_ns=2_500_000, drain_ns=12_000_000, joules={"a0": 3.14})
    recording.notes.append("Device 1 was not sampled.")
    report = text(recording)
    assert words_of_line(report, "gemm")[:7] == ["gemm", "4", "16.0", "ms", "57.1%", "4.00", "ms"]
    facts = ("Partial result", "every 53.3 µs", "2.50 ms setup", "12.0 ms drain", "3.14 J", "±")
    assert [fact for fact in (*facts, *recording.notes) if fact not in report] == []
    assert "Partial" not in text(loop())


def test_each_device_speaks_its_own_words():
    for recording in (loop(device=H100), loop(many(2), 400, device=H100)):
        assert "SM active % Stall % Tensor %" in " ".join(words_of_line(text(recording), "Kernel"))
        assert "SM Stall (%), Tensor (%)" in " ".join(Profile(recording).to_text().split())
    cpu = Profile(loop(device=CPU))
    for report in (repr(cpu).lower(), cpu.to_text().lower()):
        assert "core busy" in report
        assert not {"active", "stall", "eu"} & set(report.split())


def test_query_mode_and_the_main_stall_are_named():
    recording = loop()
    times = {name: recording.launches[name] for name in ("start_ns", "end_ns")}
    windows = times | {"eu_active_pct": np.full(12, 50.0), "eu_stall_pct": np.full(12, 20.0)}
    recording.streams = [replace(recording.streams[0], windows=windows, per_launch=True)]
    stalls = {"offset": np.array([0]), "Active": np.array([9]), "SendStall": np.array([5])}
    recording.code = [KernelCode("gemm", np.zeros(8, np.uint8), stalls=stalls)]
    assert "query mode" in text(recording).splitlines()[0]
    assert "SendStall" in words_of_line(text(recording), "gemm")


def test_top_sums_up_the_rest_and_the_page_holds_all():
    assert words_of_line(text(loop(), top=1), "2 more")[3:] == ["8", "12.0", "ms", "42.9%"]
    assert "kernel_29" in report_page(Analysis(loop(many(30))))


def test_regions_lines_and_driver_calls_have_their_tables():
    recording = loop(source="import x\nrun(<b>)\n")
    recording.names += ["forward", "zeMemAllocDevice"]
    recording.launches["call_ns"] = recording.launches["start_ns"]
    span = {"thread": 1, "start_ns": START_NS, "end_ns": START_NS + 40_000_000}
    recording.regions = {name: np.array([each]) for name, each in (span | {"name": 3}).items()}
    recording.api_calls = recording.regions | {"name": np.array([4])}
    recording.lines = {"line": np.array([2]), "start_ns": np.array([START_NS])}
    report = text(recording)
    assert words_of_line(report, "forward")[:7] == [
        "forward",
        "1",
        "40.0",
        "ms",
        "12",
        "28.0",
        "ms",
    ]
    assert words_of_line(report, "1  import") == ["1", "import", "x"]
    assert words_of_line(report, "2  run")[:5] == ["2", "run(<b>)", "12", "28.0", "ms"]
    assert words_of_line(report, "zeMem")[1:4] == ["1", "40.0", "ms"]
    assert words_of_line(Profile(recording).to_text(), "zeMem")[1:3] == ["1,", "40000000,"]


@given(st.text(min_size=1, max_size=30).map('<script x="{}">\x1b[2J'.format))
def test_a_name_stays_text(name):
    bundle = table_bundle(Analysis(replace(loop({name: (2, 5, 5, 0)}, 100), streams=[])))
    page = Page(bundle["text/html"])
    assert page.tags <= STATIC_TAGS
    assert page.attributes <= {"style", "class", "title", "align"}
    assert "<script" in page.text
    assert bundle["text/plain"].replace("\n", "").isprintable()


def test_the_chart_shows_the_tables_numbers():
    profile = Profile(loop({r"$\broken{$": (4000, 70, 20, 0), "漢字": (2000, 40, 50, 0)}))
    chart = profile.plot()
    parts = {each.get_label(): each for each in panel(chart, "kernels").collections}
    stalls = [path.get_extents().intervalx for path in parts["stall"].get_paths()]
    np.testing.assert_allclose(stalls, [[70, 90], [40, 90]], atol=0.5)
    assert "error" in parts
    assert r"$\broken{$" in [each.get_text() for each in chart.texts]
    png = base64.b64decode(profile._repr_mimebundle_()["image/png"])
    assert Image.open(io.BytesIO(png)).getpixel((0, 0))[3] == 0  # shows the theme's background


def test_showing_a_run_leaves_matplotlib_as_it_was():
    code = """
import sys
from tests.views.runs import loop
from ze_streamer_magic import Profile, compare
profile = Profile(loop())
profile.to_text(), repr(profile)
assert not {"matplotlib", "IPython", "ipywidgets"} & set(sys.modules)
plain = profile._repr_mimebundle_()
assert not {"matplotlib.pyplot", "ipywidgets"} & set(sys.modules)

import matplotlib.pyplot as plt
plt.switch_backend("svg")
plt.style.use(["dark_background", "ggplot"])
plt.rcParams["savefig.bbox"] = "tight"
figure, settings = plt.figure(), dict(plt.rcParams)
assert profile._repr_mimebundle_() == plain
compare(profile, profile)._repr_mimebundle_(), profile.explore()
assert dict(plt.rcParams) == settings and plt.get_fignums() == [figure.number]
"""
    outcome = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
