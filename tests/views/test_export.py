"""`save` picks the format by the file's name, and a kernel's name stays text in each."""

import csv
import gzip
import io
import json
import pickle
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recording.examples import DATA, every_field, gemm_run, launches
from ze_streamer_magic import GpuMetricsError, Profile, load
from ze_streamer_magic.errors import OptionError
from ze_streamer_magic.recording.model import Device, Recording
from ze_streamer_magic.views.export import check_destination

NAMES = [
    *("=1+1", "+cmd|' /C calc'!A0", "-2", "@SUM(A1)", "\t=1", "a;=1", 'a,"b"', "$x^$ $\\bad$"),
    *("<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "two\nlines", "a\rb"),
    *("\x1b[2J\x1b]0;title\x07", "100%s %d", "µ名"),
]


def named(names):
    rows = [(index, index / 2, index / 2 + 0.5) for index in range(len(names))]
    devices = [Device("0", "<script>=GPU\x1b[2J", "aa")]
    return Profile(gemm_run(names=names, launches=launches(*rows), devices=devices, notes=names))


def saved(profile, path):
    profile.save(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("run.gpumetrics", b"PK"),
        ("run", b"PK"),
        ("lr-0.01", b"PK"),
        ("run.CSV", b"kernel,name,"),
        ("run.txt", b"=== Device Metrics"),
        ("run.json", b'{"traceEvents"'),
        ("run.json.gz", b"\x1f\x8b"),
        ("run.html", b"<!DOCTYPE html>"),
        ("run.png", b"\x89PNG"),
        ("run.svg", b"<?xml"),
    ],
)
@pytest.mark.parametrize("example", [gemm_run, Recording])
def test_the_name_picks_the_format(tmp_path, example, name, start):
    assert saved(Profile(example()), tmp_path / name).startswith(start)


@pytest.mark.parametrize("name", ["run.xlsx", "run.parquet", "analysis.ipynb", "train.py"])
def test_a_name_that_promises_another_format_is_refused(tmp_path, name):
    (tmp_path / name).write_text("work")

    with pytest.raises(OptionError, match=r"Cannot save as \.\w+\. End the name with"):
        Profile(gemm_run()).save(tmp_path / name)
    assert (tmp_path / name).read_text() == "work"


def test_a_bad_destination_shows_before_the_run(tmp_path):
    check_destination(tmp_path / "run.csv")
    with pytest.raises(OptionError, match="there is no folder"):
        check_destination(tmp_path / "absent" / "run.csv")
    assert not list(tmp_path.iterdir())


def test_the_csv_is_the_kernel_table(tmp_path):
    profile = Profile(every_field())

    table = pd.read_csv(io.BytesIO(saved(profile, tmp_path / "run.csv")), index_col="kernel")

    numbers = profile.kernels.select_dtypes("number")
    assert table.columns.tolist() == profile.kernels.columns.tolist()
    pd.testing.assert_frame_equal(table[numbers.columns], numbers, check_dtype=False)


@given(
    st.lists(
        st.sampled_from(NAMES) | st.text('=+-@;,"\t\r\n a'), min_size=1, max_size=9, unique=True
    )
)
def test_no_spreadsheet_finds_a_formula_in_the_csv(tmp_path_factory, names):
    text = saved(named(names), tmp_path_factory.getbasetemp() / "names.csv").decode()

    rows = csv.DictReader(io.StringIO(text, newline=""))
    written = [row["name"].replace("'", "") for row in rows if row["kind"] == "kernel"]
    spelled = str.maketrans({"'": "", "\x1b": r"\x1b", "\x07": r"\x07"})
    assert sorted(written) == sorted(name.translate(spelled) for name in names)
    for delimiter in ",;\t":
        cells = [
            c for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for c in row
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("name", ["run.csv", "run.txt", "run.json", "run.html"])
def test_printing_a_file_sends_no_escape_to_the_terminal(tmp_path, name):
    text = saved(named(NAMES), tmp_path / name).decode()

    assert "[2J" in text and "\x1b" not in text and "\x07" not in text


def test_the_report_is_self_contained_and_runs_nothing(tmp_path):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append

    parser.feed(saved(named(NAMES), tmp_path / "run.html").decode())

    assert not {"script", "link", "iframe", "a"} & {tag for tag, _ in tags}
    assert not [name for _, attributes in tags for name in attributes if name.startswith("on")]
    assert [each["src"][:15] for _, each in tags if "src" in each] == ["data:image/png;"]
    assert "<script>alert(1)</script>" in "".join(text)


def test_the_recording_and_the_trace_keep_names_exactly(tmp_path):
    profile = named(NAMES)
    profile.save(tmp_path / "run")

    trace = json.loads(gzip.decompress(saved(profile, tmp_path / "run.json.gz")))

    kernels = [event for event in trace["traceEvents"] if event.get("cat") == "kernel"]
    assert [event["args"]["name"] for event in kernels] == NAMES
    assert set(load(tmp_path / "run").kernels["name"]) >= set(NAMES)


def test_totals_alone_make_no_trace(tmp_path):
    with pytest.raises(GpuMetricsError, match="totals, but no timeline"):
        load(DATA / "peer_outputs" / "ze_metric_streamer.txt").save(tmp_path / "run.json")


@pytest.mark.parametrize("name", ["kernels", "launches", "samples"])
def test_the_frames_are_plain_pandas(name):
    frame = getattr(Profile(every_field()), name)

    pickled = pickle.dumps(frame)

    assert type(frame) is pd.DataFrame and b"ze_streamer_magic" not in pickled
    pd.testing.assert_frame_equal(pickle.loads(pickled), frame)
    for again in (
        pd.read_csv(io.StringIO(frame.to_csv())),
        pd.DataFrame(json.loads(frame.to_json())),
    ):
        expected = pytest.approx(frame["eu_active_pct"].tolist(), nan_ok=True)
        assert again["eu_active_pct"].tolist() == expected
