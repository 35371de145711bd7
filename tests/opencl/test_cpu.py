"""The CPU as a device. Its busy time is checked against CPU time, which holds under any load."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.opencl.support import profiles
from tests.support.profiled import calls, notes
from ze_streamer_magic.backends.cpu.clocks import READING, busy_windows


def busy_ns(windows, cores):
    length = windows["end_ns"] - windows["start_ns"]
    return float((length * windows["busy_pct"].astype(float)).sum() * cores / 100)


@pytest.mark.opencl
def test_busy_is_the_workers_time_and_no_other_threads(runtime, tmp_path):
    (profile,) = profiles(
        runtime,
        f"""
        import hashlib
        client, data, unrelated = OpenCl(PROFILING), bytes(2**20), []
        client.launch("spin", groups=64).wait()
        def hash_for_a_while():
            while time.thread_time() < 0.2:
                hashlib.sha256(data)
            unrelated.append(time.thread_time_ns())
        with profile(device="cpu"):
            before = time.process_time_ns()
            thread = threading.Thread(target=hash_for_a_while)
            thread.start()
            while time.process_time_ns() - before < 7e8:
                client.launch("spin", 200_000, groups=64).wait()
            thread.join()
            used = time.process_time_ns() - before - unrelated[0]
        np.save({str(tmp_path / "truth")!r}, [used, client.queue.device.max_compute_units])
        """,
    )

    used_ns, cores = np.load(tmp_path / "truth.npy")
    assert 0.8 < busy_ns(profile.samples, cores) / used_ns <= 1
    row = profile.kernels.loc["spin"]
    assert row["busy_pct"] / 100 * row["time_ns"] * cores == pytest.approx(used_ns, rel=0.2)
    assert row["eu_idle_pct"] == pytest.approx(100 - row["busy_pct"])
    assert row[["eu_active_pct", "eu_stall_pct"]].isna().all()
    assert row["device"] == "cpu"
    assert "Core" in repr(profile) and "EU" not in repr(profile)


@pytest.mark.opencl
def test_one_work_group_fills_one_core_at_most(pocl):
    (profile,) = profiles(
        pocl,
        """
        client = OpenCl()
        with profile():
            client.launch("spin", 10_000_000)
        """,
        env={"POCL_MAX_PTHREAD_COUNT": "4"},
    )

    assert 0 < profile.kernels.loc["spin", "busy_pct"] < 26


@pytest.mark.opencl
def test_waiting_for_a_core_is_owned_up_to(pocl):
    (profile,) = profiles(
        pocl,
        """
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
        client = OpenCl()
        with profile():
            client.launch("spin", 500_000, groups=64)
        """,
        env={"POCL_MAX_PTHREAD_COUNT": "4"},
    )

    assert "held the cores" in notes(profile)


@pytest.mark.opencl
def test_the_cpu_is_sampled_only_when_used_and_not_ruled_out(pocl):
    unused, ruled_out = profiles(
        pocl,
        """
        client = OpenCl()
        with profile():
            time.sleep(0.01)
        with profile(device=0):
            client.launch("add")
        """,
    )

    assert unused.samples.empty and not unused._analysis.recording.devices
    assert ruled_out.samples.empty and calls(ruled_out) == {"add": 1}
    assert "--device cpu" in notes(ruled_out)


steps = st.lists(st.tuples(st.integers(1, 10**7), st.integers(0, 10**7)), min_size=2, max_size=20)


@given(st.lists(st.tuples(st.integers(0, 10**8), steps), min_size=1, max_size=4))
def test_no_processs_time_is_lost_or_counted_twice(processes):
    readings = []
    for start_ns, increments in processes:
        rows = np.zeros(len(increments), READING)
        rows["time_ns"], rows["used_ns"] = np.cumsum(increments, axis=0).T
        rows["time_ns"] += 2**60 + start_ns
        rows["cores"] = 3
        readings.append(rows)

    windows = busy_windows(readings)

    assert (windows["end_ns"] > windows["start_ns"]).all()
    used_ns = sum(rows["used_ns"][-1] - rows["used_ns"][0] for rows in readings)
    assert busy_ns(windows, 3) == pytest.approx(used_ns, rel=1e-5)
