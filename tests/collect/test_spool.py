"""Windows on disk: whole, bounded, and readable at whatever point the writer died."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.collect import spool
from ze_streamer_magic.recording.model import Device, Metric, take

DEVICE = Device("0", "GPU", "ab" * 16)
STREAM = SimpleNamespace(group="Basic", period_ns=1000, metrics=[Metric("Bytes", "sum")])
ROW_BYTES = 24


def windows(count):
    edges = 10**6 + 1000 * np.arange(count + 1)
    values = np.random.default_rng(count).uniform(0, 100, count).astype(np.float32)
    return {"start_ns": edges[:-1], "end_ns": edges[1:], "eu_active_pct": values, "Bytes": values}


def write(folder, table, chunk):
    writer = spool.WindowWriter(folder, DEVICE, STREAM)
    for first in range(0, len(table["start_ns"]), chunk):
        writer.append(take(table, slice(first, first + chunk)))
        writer.close()


def read(folder, start_ns=0, end_ns=10**12):
    return spool.read_streams(folder, start_ns, end_ns)


@given(count=st.integers(1, 6000), chunk=st.integers(50, 5000), torn_bytes=st.integers(0, 23))
def test_windows_come_back_even_with_a_torn_last_row(tmp_path_factory, count, chunk, torn_bytes):
    folder, table = tmp_path_factory.mktemp("spool"), windows(count)
    write(folder, table, chunk)
    with next(folder.glob("*.windows")).open("ab") as file:
        file.write(bytes(torn_bytes))

    recording = read(folder)

    assert (recording.devices, recording.notes) == ([DEVICE], [])
    np.testing.assert_equal(recording.streams[0].windows, table)


def test_only_windows_that_reach_into_the_run_are_kept(tmp_path):
    write(tmp_path, windows(10), 10)

    (stream,) = read(tmp_path, 1_002_000, 1_004_500).streams

    assert stream.windows["start_ns"].tolist() == [1_002_000, 1_003_000, 1_004_000]


@pytest.mark.parametrize("dies_before_tidying", [False, True])
def test_a_long_run_stays_bounded_and_keeps_its_sums(tmp_path, monkeypatch, dies_before_tidying):
    monkeypatch.setattr(spool, "SEGMENT_BYTES", 1000 * ROW_BYTES)
    if dies_before_tidying:
        monkeypatch.setattr(spool.Path, "unlink", lambda path: None)
    table = windows(20_300)
    write(tmp_path, table, 100)

    recording = read(tmp_path)

    kept = recording.streams[0].windows
    assert len(kept["start_ns"]) <= 2000
    assert (kept["start_ns"][1:] == kept["end_ns"][:-1]).all()
    assert kept["Bytes"].sum(dtype=float) == pytest.approx(table["Bytes"].sum(dtype=float))
    assert "were merged" in recording.notes[0]


def test_the_live_view_gets_the_newest_windows(tmp_path):
    table = windows(300_000)
    write(tmp_path, table, 100_000)

    ((device, recent),) = spool.recent_windows(tmp_path)

    assert device == DEVICE
    np.testing.assert_equal(recent, take(table, slice(-250_001, None)))
