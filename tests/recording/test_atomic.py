"""A save that fails leaves the file that was there, and nothing else."""

import errno
import os
import resource
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.recording.examples import every_field
from ze_streamer_magic import GpuMetricsError, Profile, load
from ze_streamer_magic.recording.atomic import atomic_write

NAMES = ["run.gpumetrics", "run.csv", "run.txt", "run.json", "run.json.gz", "run.html", "run.png"]


@contextmanager
def room_for(size):
    """The system itself fails the write, as on a full disk. Python ignores SIGXFSZ."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", NAMES)
def test_running_out_of_room_keeps_the_old_file(tmp_path, name):
    profile, path = Profile(every_field()), tmp_path / name
    profile.save(path)
    size = path.stat().st_size
    path.write_bytes(b"old")

    for room in (0, size // 2, size - 1):
        with pytest.raises(GpuMetricsError, match="File too large"), room_for(room):
            profile.save(path)
        assert contents(tmp_path) == {name: b"old"}

    profile.save(path)
    assert path.stat().st_size == size


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named():
    with pytest.raises(GpuMetricsError, match="Cannot write /dev/full: No space left on device"):
        Profile(every_field()).save("/dev/full")

    assert Path("/dev/full").is_char_device()


def test_a_full_disk_that_shows_only_on_syncing_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "run").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(GpuMetricsError, match="No space left"):
        Profile(every_field()).save(tmp_path / "run")
    assert contents(tmp_path) == {"run": b"old"}


def test_an_interrupt_keeps_the_old_file(tmp_path):
    (tmp_path / "run").write_bytes(b"old")

    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "run") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"run": b"old"}


def test_being_killed_keeps_the_old_file(tmp_path):
    (tmp_path / "run").write_bytes(b"old")
    script = """
import os, pathlib, sys
from ze_streamer_magic.recording.atomic import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run"]).returncode == -9
    assert (tmp_path / "run").read_bytes() == b"old"


def test_a_private_file_stays_private_throughout(tmp_path):
    (tmp_path / "run").touch(0o600)

    with atomic_write(tmp_path / "run"):
        assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o600] * 2
    assert stat.S_IMODE((tmp_path / "run").stat().st_mode) == 0o600


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "latest").symlink_to("run")

    Profile(every_field()).save(tmp_path / "latest")

    assert (tmp_path / "latest").is_symlink()
    assert len(load(tmp_path / "run").launches) == 4


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "directory"), ("absent/run", "there is no folder"), ("x" * 300, "too long")],
)
def test_a_bad_destination_is_named(tmp_path, name, cause):
    with pytest.raises(GpuMetricsError, match=f"Cannot write .*{cause}"):
        Profile(every_field()).save(tmp_path / name)
