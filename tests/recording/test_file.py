"""A recording comes back from its file as it was, in this release and in every later one."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import get_type_hints
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import ze_streamer_magic
from tests.recording.examples import DATA, assert_same, every_field, gemm_run, launches, stream
from ze_streamer_magic import GpuMetricsError, Profile, load
from ze_streamer_magic.recording.file import read_recording, write_recording
from ze_streamer_magic.recording.model import (
    LAUNCH_COLUMNS,
    OPTIONAL_LAUNCH_COLUMNS,
    Device,
    KernelCode,
    Metric,
    Recording,
    Stream,
    row_count,
)

VERSION_1 = DATA / "recordings" / "version1.gpumetrics"
NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
TEXT = st.text(max_size=12)
TIME = (-(2**61), 2**61)
BY_TYPE = {
    int: st.integers(0, 2**61),
    bool: st.booleans(),
    float: st.floats(allow_infinity=False),
    str: TEXT,
    list[str]: st.lists(TEXT, max_size=3),
    list[int]: st.lists(st.integers(0, 2**61), max_size=3),
    dict[str, float]: st.dictionaries(TEXT, st.floats(allow_infinity=False), max_size=2),
    int | None: st.none() | st.integers(0, 2**31 - 1),
}


def instances(kind, **chosen):
    """Every other field follows from its annotation, so a new one is covered too."""
    hints = get_type_hints(kind)
    others = {each.name: hints[each.name] for each in fields(kind) if each.name not in chosen}
    return st.builds(kind, **chosen, **{name: BY_TYPE[hint] for name, hint in others.items()})


@st.composite
def tables(draw, ranges, types=None, extra=NUMBERS):
    rows = draw(st.integers(0, 4))
    table = {
        name: draw(arrays((types or {}).get(name, np.int64), rows, elements=st.integers(*limits)))
        for name, limits in ranges.items()
    }
    for name in draw(st.lists(TEXT, max_size=2)):
        table[f"x{name}"] = draw(arrays(st.sampled_from(extra), rows))
    return table


@st.composite
def streams(draw, device):
    windows = draw(tables({"start_ns": TIME, "end_ns": TIME}))
    edges = np.sort(np.r_[windows["start_ns"], windows["end_ns"]])
    windows |= {"start_ns": edges[::2], "end_ns": edges[1::2]}
    windows["eu_active_pct"] = draw(arrays(np.float32, row_count(windows)))
    combine = st.sampled_from(["mean", "sum", "none"])
    own = [name for name in windows if name.startswith("x")]
    metrics = [draw(instances(Metric, name=st.just(name), combine=combine)) for name in own]
    known = {"device": device, "windows": windows, "metrics": metrics}
    return draw(instances(Stream, **{name: st.just(value) for name, value in known.items()}))


@st.composite
def kernel_code(draw):
    instructions = draw(tables({"offset": (0, 999), "block": (0, 9)}, extra=[*NUMBERS, "U3"]))
    rows = row_count(instructions)
    return draw(
        instances(
            KernelCode,
            binary=arrays(np.uint8, st.integers(0, 8)),
            instructions=st.just(instructions),
            text=st.lists(TEXT, min_size=rows, max_size=rows),
            stalls=st.just({}) | tables({"offset": (0, 999), "Active": (0, 2**40)}),
        )
    )


def recordings():
    span = {"start_ns": TIME, "end_ns": TIME}
    on_host = {"name": (0, 1), "thread": (-1, 2**22)} | span
    launch = {"name": (0, 1), "kind": (0, 2), "device": (0, 1), "queue": (0, 9)} | span
    launch |= {"call_ns": TIME, "submit_ns": TIME, "api_call": (-1, -1), "bytes": (-1, 2**40)}
    launch |= {"thread": (-1, 2**22), "rank": (-1, 99)}
    summary = {"name": (0, 1), "device": (0, 1), "calls": (0, 2**40), "time_ns": (0, 2**50)}
    any_type = [*NUMBERS, "U3"]
    return instances(
        Recording,
        devices=st.lists(instances(Device), min_size=2, max_size=3),
        names=st.lists(TEXT, min_size=2, max_size=3),
        launches=tables(launch, LAUNCH_COLUMNS | OPTIONAL_LAUNCH_COLUMNS, any_type),
        streams=st.sampled_from([(), (1,), (0, 1)]).flatmap(
            lambda devices: st.tuples(*map(streams, devices)).map(list)
        ),
        summaries=st.just({}) | tables(summary, LAUNCH_COLUMNS),
        api_calls=st.just({}) | tables(on_host, extra=any_type),
        regions=st.just({}) | tables(on_host, extra=any_type),
        lines=st.just({}) | tables({"line": (1, 99), "start_ns": TIME}, extra=any_type),
        code=st.lists(kernel_code(), max_size=2),
    )


def saved_and_read(recording, folder):
    write_recording(recording, folder / "run.gpumetrics")
    return read_recording(folder / "run.gpumetrics")


@given(recordings())
def test_every_field_and_column_survives(tmp_path_factory, recording):
    assert_same(saved_and_read(recording, tmp_path_factory.mktemp("round")), recording)


@pytest.mark.parametrize("example", [Recording, gemm_run, every_field])
def test_examples_survive(tmp_path, example):
    assert_same(saved_and_read(example(), tmp_path), example())


def test_version_1_fixture_is_never_written_again():
    assert hashlib.sha256(VERSION_1.read_bytes()).hexdigest().startswith("ad1f8aff678907c7")


def test_version_1_opens_with_every_field():
    """Every later release must pass this."""
    assert_same(read_recording(VERSION_1), every_field())


def test_version_1_gives_its_table():
    profile = load(VERSION_1)

    gemm = profile.kernels.loc["gemm"]
    assert (gemm["calls"], gemm["time_ns"], gemm["rank"]) == (1, 4_000_000, 3)
    assert gemm[["eu_active_pct", "eu_stall_pct"]].tolist() == pytest.approx([80, 10], abs=0.5)
    assert profile.kernels.loc["old", "eu_active_pct"] == 33
    assert (profile.partial, profile.joules, profile.notes[0]) == (True, 1.5, "A note.")


def test_numpy_alone_reads_the_columns():
    with np.load(VERSION_1, allow_pickle=False) as members:
        assert members["0"].ndim == 1
        assert b'"version": 1' in members["recording.json"]


def test_the_same_recording_gives_the_same_bytes(tmp_path):
    for name in "ab":
        write_recording(every_field(), tmp_path / name)

    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_columns_of_any_layout_survive(tmp_path):
    recording = gemm_run(launches=launches((0, 1, 2), (0, 3, 4)))
    recording.launches["strided"] = np.arange(4)[::2]
    recording.launches["big_endian"] = np.array([1, 2], ">i4")
    recording.launches["objects"] = np.array(["a", "bc"], object)

    read = saved_and_read(recording, tmp_path).launches

    assert read["strided"].tolist() == [0, 2]
    assert read["big_endian"].tolist() == [1, 2] and read["big_endian"].dtype.isnative
    assert read["objects"].tolist() == ["a", "bc"]


def test_a_drivers_wild_timestamp_does_not_cost_the_file(tmp_path):
    recording = gemm_run(launches=launches((0, 1, 5), (0, 6, 7)))
    recording.launches["end_ns"][1] = 2**63 - 1
    Profile(recording).save(tmp_path / "run")

    assert load(tmp_path / "run").kernels.loc["gemm", "calls"] == 1


def test_what_could_not_be_opened_is_not_saved(tmp_path):
    with pytest.raises(GpuMetricsError, match=r"inconsistent.*launches\.name is out of range"):
        write_recording(gemm_run(names=[]), tmp_path / "run")

    assert not list(tmp_path.iterdir())


def test_an_idle_run_shrinks_but_is_not_taken_for_a_zip_bomb(tmp_path):
    idle = stream([0] * 10)
    zeros = np.zeros(2_000_000)
    edges = np.arange(len(zeros) + 1)
    windows = {"start_ns": edges[:-1], "end_ns": edges[1:]} | {f"M{n}": zeros for n in range(10)}

    read = saved_and_read(gemm_run(streams=[replace(idle, windows=windows)]), tmp_path)

    assert len(read.streams[0].windows["M9"]) == len(zeros)
    with ZipFile(tmp_path / "run.gpumetrics") as archive:
        sizes = np.array([(each.compress_size, each.file_size) for each in archive.infolist()])
    assert sizes[:, 0].sum() < sizes[:, 1].sum() / 3


def test_opening_needs_no_compiled_part_and_no_posix(tmp_path):
    """As on Windows, or where there was no compiler."""
    shutil.copytree(
        Path(ze_streamer_magic.__file__).parent,
        tmp_path / "ze_streamer_magic",
        ignore=shutil.ignore_patterns("*_cdef.py", "*.so", "__pycache__"),
    )
    script = f"""
import os, sys, time
import matplotlib.figure, pandas, scipy.sparse
sys.modules.update(dict.fromkeys(["cffi", "_cffi_backend", "fcntl", "resource", "termios", "pwd"]))
del time.CLOCK_MONOTONIC_RAW, time.clock_gettime_ns, os.fork, os.register_at_fork, os.uname
import ze_streamer_magic as package
assert package.__file__.startswith(os.getcwd())
profile = package.load({str(VERSION_1)!r})
for name in ("a.gpumetrics", "a.csv", "a.json", "a.html"):
    profile.save(name)
print(len(profile.launches), len(profile.samples), package.load("a.gpumetrics").to_text())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)

    assert done.stdout.startswith(b"4 101 === Device Metrics"), done.stderr.decode()
