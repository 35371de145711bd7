"""A bad recording gets a quick, clear error. It never runs code or opens with wrong data."""

import contextlib
import io
import json
import os
import pickle
import subprocess
import sys
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, scalar_dtypes
from numpy.lib.format import write_array_header_1_0

from tests.recording.examples import DATA, assert_same, every_field, use_everything
from ze_streamer_magic import GpuMetricsError, load
from ze_streamer_magic.recording.file import MAX_BYTES
from ze_streamer_magic.recording.loading import load_recording

GOOD = (DATA / "recordings" / "version1.gpumetrics").read_bytes()
with ZipFile(io.BytesIO(GOOD)) as good:
    MEMBERS = {name: good.read(name) for name in good.namelist()}
INDEX = "recording.json"


def repacked(path, changes):
    """The good file with other members, and right checksums."""
    with ZipFile(path, "w") as archive:
        for name, content in (MEMBERS | changes).items():
            if content is not None:
                archive.writestr(name, content)
    return path


def npy(column):
    buffer = io.BytesIO()
    np.save(buffer, column, allow_pickle=True)
    return buffer.getvalue()


def at(value, place):
    for key in place:
        value = value[key]
    return value


def with_value(place, value):
    index = json.loads(MEMBERS[INDEX])
    at(index, place[:-1])[place[-1]] = value
    return {INDEX: json.dumps(index)}


def with_column(place, column):
    return {at(json.loads(MEMBERS[INDEX])["recording"], place): npy(np.array(column))}


def places(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


@pytest.mark.parametrize("length", [4, 30, 1000, len(GOOD) // 2, len(GOOD) - 23, len(GOOD) - 1])
def test_truncated(tmp_path, length):
    (tmp_path / "cut").write_bytes(GOOD[:length])

    with pytest.raises(GpuMetricsError, match=r"Cannot open .*cut: it is truncated"):
        load(tmp_path / "cut")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (with_value(["version"], 2), "newer release.*version 2.*pip install --upgrade"),
        (with_value(["version"], "1"), "no format version"),
        (with_value(["format"], "other"), "not the index of a recording"),
        (with_value(["recording"], []), "recording has the wrong type"),
        (with_value(["recording", "end_ns"], 2**64), "end_ns is out of range"),
        (with_value(["recording", "names"], []), r"launches\.name is out of range"),
        (with_value(["recording", "devices", 0], {}), r"devices\[\]\.id is missing"),
        (with_value(["recording", "streams", 1, "device"], 0), "two streams"),
        (with_value(["recording", "regions", "name"], "0.npy"), r"0\.npy is missing"),
        (with_column(["launches", "kind"], [0]), "differ in length"),
        (with_column(["launches", "start_ns"], [0.5] * 4), "does not hold whole numbers"),
        (with_column(["launches", "queue"], [[0]] * 4), "is not a column"),
        (with_column(["streams", 1, "windows", "end_ns"], [0]), "out of order"),
        ({"0.npy": None}, r"0\.npy is missing"),
        ({"0.npy": MEMBERS["0.npy"] + b"more"}, "longer than it says"),
        ({INDEX: None}, "zip archive with no recording in it"),
        ({INDEX: "[" * 100_000}, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_names_the_cause(tmp_path, changes, cause):
    with pytest.raises(GpuMetricsError, match=cause):
        load(repacked(tmp_path / "bad", changes))


def test_a_field_from_a_later_release_is_ignored(tmp_path):
    path = repacked(tmp_path / "later", with_value(["recording", "invented_later"], [1]))

    assert_same(load_recording([path]), every_field())


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    repacked(tmp_path / "inside", {"0.npy": npy(np.array([Payload()]))})
    (tmp_path / "bare").write_bytes(pickle.dumps(Payload()))

    for name in ("inside", "bare"):
        with pytest.raises(GpuMetricsError):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def zip_bomb(path, method, megabytes):
    repacked(path, {"0.npy": None})
    with ZipFile(path, "a", method, compresslevel=1) as archive, archive.open("0.npy", "w") as file:
        for _ in range(megabytes):
            file.write(bytes(2**20))


def huge_shape(path):
    header = io.BytesIO()
    write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (2**37,)})
    repacked(path, {"0.npy": header.getvalue()})


def sparse(path, start):
    path.write_bytes(start)
    os.truncate(path, 2 * MAX_BYTES)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and sparse files")
def test_oversized_files_are_refused_within_a_cap_on_memory_and_time(tmp_path):
    zip_bomb(tmp_path / "deflate", ZIP_DEFLATED, 200)
    zip_bomb(tmp_path / "bzip2", ZIP_BZIP2, 1)
    huge_shape(tmp_path / "shape")
    sparse(tmp_path / "recording", GOOD)
    sparse(tmp_path / "text", b"Kernel, Calls, Time (ns)\n" * 1000)
    causes = {
        "deflate": "claim to unpack to",
        "bzip2": "repacked",
        "shape": "is shorter than it says",
        "recording": "too large",
        "text": "too large",
        "/dev/zero": "binary file",
    }
    script = """
import resource, sys
import ze_streamer_magic.recording.readers
from ze_streamer_magic import GpuMetricsError, load
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(resource.getrusage(0).ru_utime) + 4,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except GpuMetricsError as error:
        print(error)
"""
    paths = [tmp_path / name for name in causes]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    for cause, message in zip(causes.values(), done.stdout.splitlines(), strict=True):
        assert cause in message


@settings(max_examples=200)
@given(st.integers(0, len(GOOD) - 1), st.binary(min_size=1, max_size=4), st.integers(0, 4))
def test_changed_bytes_never_give_other_data(tmp_path_factory, offset, new, replaced):
    path = tmp_path_factory.getbasetemp() / "changed"
    path.write_bytes(GOOD[:offset] + new + GOOD[offset + replaced :])

    with contextlib.suppress(GpuMetricsError):
        assert_same(load_recording([path]), every_field())


ODD_VALUES = [None, True, -1, 0, 1, 2**31, 2**61, -(2**61), 0.5, "", "name", "\ud800", [], {}]
OTHER_VALUES = st.builds(
    with_value,
    st.sampled_from(list(places(json.loads(MEMBERS[INDEX])))),
    st.sampled_from(ODD_VALUES),
)


@st.composite
def other_columns(draw):
    name = draw(st.sampled_from([name for name in MEMBERS if name != INDEX]))
    column = np.load(io.BytesIO(MEMBERS[name]))
    dtype = draw(st.just(column.dtype) | scalar_dtypes())
    return {name: npy(draw(arrays(dtype, len(column))))}


def check_refused_or_usable(folder, changes):
    try:
        profile = load(repacked(folder / "odd", changes))
    except GpuMetricsError:
        return
    use_everything(profile, folder)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=100)
@given(OTHER_VALUES | other_columns())
def test_odd_contents_are_refused_or_usable(tmp_path_factory, changes):
    check_refused_or_usable(tmp_path_factory.getbasetemp(), changes)


@pytest.mark.parametrize(
    ("place", "column"),
    [
        (["summaries", "name"], np.uint64([4])),
        (["summaries", "device"], np.uint64([0])),
        (["streams", 0, "windows", "eu_active_pct"], [1e300] * 100),
    ],
)
def test_columns_that_once_crashed_the_analysis(tmp_path, place, column):
    check_refused_or_usable(tmp_path, with_column(place, column))


def test_an_unsigned_column_gets_room_for_an_unknown_value(tmp_path):
    path = repacked(tmp_path / "odd", with_column(["lines", "line"], np.uint64([1, 2])))

    assert len(load(path).lines) == 2
