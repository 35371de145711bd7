"""Whole profiles of a buffer that was recorded on an H100, with faults injected. Needs no GPU."""

import ctypes.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.installed import DATA
from tests.support.profiled import calls, notes, profiles

KERNELS = {"fma_loop": 1, "few_blocks": 1, "stream_copy": 1}
PLAYER = f"""
import ctypes, numpy as np
from ze_streamer_magic.backends import cuda
cuda._DEVICE_NODES = ["/"]

def play():
    recorded = np.load({str(DATA / "activity.npz")!r})
    names = iter([ctypes.create_string_buffer(name) for name in recorded["names"]] * 2)
    records = np.split(recorded["buffer"], recorded["offsets"][1:])
    for record in records:
        if record[0] == 10:
            kept.append(next(names))
            record[104:112].view("u8")[0] = ctypes.addressof(kept[-1])
        ctypes.CDLL("libcupti.so.12").replay(record.tobytes(), ctypes.c_size_t(len(record)))
    time.sleep(0.01)  # no launch is longer than its cell

kept = []
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    folder = packages / "nvidia/cuda_cupti/lib"
    folder.mkdir(parents=True)
    source, library = Path(__file__).with_name("replay.c"), folder / "libcupti.so.12"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    (folder / "libcuda.so.1").symlink_to(library)
    paths = {"PYTHONPATH": f"{packages}:{DATA.parents[2]}", "LD_LIBRARY_PATH": str(folder)}

    class Machine:
        def python(self, code, **faults):
            environment = os.environ | paths | {name: str(it) for name, it in faults.items()}
            command = [sys.executable, "-c", code]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

    return lambda code, **faults: profiles(Machine(), PLAYER + code, **faults)


def test_launches_come_back_with_their_names_times_and_bytes(run):
    p, with_api, with_region = run(
        "with profile(): play()\n"
        "with profile(api=True): play()\n"
        "with profile(), ze_streamer_magic.region('any'): play()\n"
    )
    launches = p.launches
    assert launches["kernel"].tolist() == ["Memset", "Memcpy HtoD", *KERNELS, "Memcpy DtoH"]
    assert launches["kind"].tolist() == ["fill", "copy", *["kernel"] * 3, "copy"]
    assert launches["bytes"].dropna().tolist() == [1000] * 3
    assert launches["duration_ns"][2:5].tolist() == pytest.approx([2.65e6, 2.24e6, 1.5e6], rel=0.02)
    assert "Replayed GPU" in repr(p)
    assert "wait_ns" not in launches
    assert not p.partial

    assert with_api.api_calls["calls"].to_dict() == {"cudaOther": 25, "cuLaunchKernel": 3}
    # Each kernel waited for the one before, and the copy back for all three.
    waits_ms = with_api.launches["wait_ns"][3:] / 1e6
    assert waits_ms.tolist() == pytest.approx([2.65, 4.89, 6.39], abs=0.15)
    assert with_region.launches["thread"].notna().all()
    assert with_region.api_calls.empty


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (35, "NVreg_RestrictProfilingToAdminUsers=0"),
        (27, "takes a Turing GPU"),
        (26, "another program holds the counters"),
        (999, "cuptiProfilerInitialize failed with error 999"),
    ],
)
def test_without_counters_the_times_are_shown_with_the_cause(run, result, cause):
    (p,) = run("with profile(): play()", COUNTERS_RESULT=result)
    assert calls(p) == KERNELS
    assert p.kernels["eu_active_pct"].isna().all()
    assert "Cannot read counters on Replayed GPU" in notes(p)
    assert cause in notes(p)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"VERSION": 140000}, "Cannot profile with CUPTI 14.0"),
        ({"VERSION": 22}, "Cannot profile with CUPTI 12.4"),
        ({"TRACING_RESULT": 39}, "another profiler is attached"),
    ],
)
def test_without_tracing_the_cell_runs_and_the_cause_is_named(run, faults, cause):
    (p,) = run("with profile(): play()", **faults)
    assert calls(p) == {}
    assert cause in notes(p)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"DROPPED": 1234}, "1,234 records"),
        ({"LAST_RECORD_RESULT": 21}, "could not hand over all records (error 21)"),
        ({"FLUSH_RESULT": 15}, "could not hand over all records (error 15)"),
    ],
)
def test_lost_records_make_the_profile_partial(run, faults, cause):
    (p,) = run("with profile(): play()", **faults)
    assert calls(p) == KERNELS
    assert p.partial
    assert cause in notes(p)


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="the driver is installed")
def test_without_the_driver_cupti_is_left_alone(run):
    """As in a container that was started without its GPUs."""
    (p,) = run(
        "with profile(): pass\nassert 'libcupti' not in open('/proc/self/maps').read()",
        LD_LIBRARY_PATH="",
    )
    assert "--gpus all" in notes(p)


def test_cupti_gets_a_buffer_even_in_a_forked_child(run):
    (p,) = run(
        "with profile():\n"
        "    if not (child := os.fork()):\n"
        "        os._exit(not ctypes.CDLL('libcupti.so.12').lent_bytes())\n"
        "    assert os.waitpid(child, 0)[1] == 0\n"
        "    play()\n"
    )
    assert calls(p) == KERNELS


def test_a_profiler_that_takes_over_is_noticed_and_the_next_cell_works(run):
    displaced, following = run(
        "ignore = ctypes.CFUNCTYPE(None)(lambda: None)\n"
        "with profile():\n"
        "    play()\n"
        "    ctypes.CDLL('libcupti.so.12').cuptiActivityRegisterCallbacks(ignore, ignore)\n"
        "with profile(): play()\n"
    )
    assert displaced.partial
    assert "another profiler started" in notes(displaced)
    assert calls(following) == KERNELS
