"""Queries must never harm an OpenCL program or outstay their cell, and say what keeps them off."""

import sys

import pytest

from tests.level_zero.test_obstacles import without
from tests.opencl.support import build_native, profiles
from tests.query.test_safety import RULES, active
from tests.query.test_values import run
from tests.support.profiled import calls, notes

pytestmark = pytest.mark.simulator
LAUNCH = 'with profile(mode="query"): OpenCl().launch("add", groups=11)\n'


def assert_times_only(profile):
    assert profile.kernels.loc["add", "time_ns"] == pytest.approx(3e6, abs=1000)
    assert active(profile) == {}


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_modes_alternate_without_a_leak(gpu, model):
    *_, queried, streamed = profiles(
        gpu(model, kernels=RULES),
        """
        import psutil
        client, me, held = OpenCl(), psutil.Process(), []
        for _ in range(6):
            for mode in ("query", "stream"):
                with profile(mode=mode):
                    event = client.launch("add", groups=11)
            counts = client.queue.reference_count, client.context.reference_count
            held.append((me.num_fds(), me.num_threads(), *counts))
        assert all(late <= early for early, late in zip(held[2], held[-1])), held
        """,
    )

    assert active(queried) == active(streamed) == {"add": 10}


def test_an_event_has_its_kernels_times_and_holds_the_counters_until_released(gpu):
    kept, again, streamed = profiles(
        gpu(kernels=RULES),
        """
        client = OpenCl(PROFILING)
        with profile(mode="query"):
            event = client.launch("add", groups=11)
        assert abs(event.profile.end - event.profile.start - 3e6) < 1000
        assert event.command_type == cl.command_type.NDRANGE_KERNEL
        with profile(mode="query"):
            client.launch("times", groups=12)
            del event
        with profile():
            client.launch("times", groups=12)
        """,
    )

    assert active(kept) == {"add": 10}
    assert "still has their events" in notes(kept)
    assert "still has" not in notes(again)
    assert active(again) == active(streamed) == {"times": 20}


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_kernel_that_waits_for_a_later_one_does_not_hang_it(gpu, model):
    device = gpu(model, kernels=RULES)
    (profile,) = profiles(
        device,
        """
        client = OpenCl()
        other, gate = cl.CommandQueue(client.context), cl.UserEvent(client.context)
        with profile(mode="query"):
            client.launch("add", groups=11, wait_for=[gate])
            client.launch("add", groups=11)
            client.launch("times", groups=12, queue=other).wait()  # once patience runs out
            gate.set_status(cl.command_execution_status.COMPLETE)
        """,
    )

    assert list(device.truth()["groups"]) == [12, 11, 11]
    assert active(profile) == {"add": 10, "times": 20}


def test_work_that_is_unfinished_when_the_cell_fails_ends_later_unharmed(gpu):
    device = gpu("bmg", kernels=RULES)
    failed, streamed = profiles(
        device,
        """
        client = OpenCl()
        gate = cl.UserEvent(client.context)
        try:
            with profile(mode="query"):
                client.launch("add", groups=11).wait()
                client.launch("spin", groups=13, wait_for=[gate])
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            gate.set_status(cl.command_execution_status.COMPLETE), client.queue.finish()
        with profile():
            client.launch("times", groups=12)
        """,
    )

    assert list(device.truth()["groups"]) == [11, 13, 12]
    assert active(failed) == {"add": 10}
    assert "have not ended" in notes(failed)
    assert active(streamed) == {"times": 20}


def test_a_bad_launch_fails_as_it_would_unprofiled(gpu):
    (profile,) = profiles(
        gpu(kernels=RULES),
        """
        import pytest
        client = OpenCl()
        with profile(mode="query"):
            with pytest.raises(cl.LogicError, match="INVALID_WORK_GROUP_SIZE"):
                client.kernels["times"](client.queue, (17,), (16,), client.buffer, 1)
            client.launch("add", groups=11)
        """,
    )

    assert (calls(profile), active(profile)) == ({"add": 1}, {"add": 10})


def test_launches_from_callbacks_all_run(gpu, tmp_path):
    library = build_native(tmp_path / "client.so", "-shared", "-fPIC")
    device = gpu(kernels=RULES)
    (profile,) = profiles(
        device,
        f"""
        import ctypes
        client = ctypes.CDLL({str(library)!r})
        client.set_up()
        truth = open(os.environ["FAKE_I915_TRUTH"], "a+")
        with profile(mode="query"):
            client.launch_from_callbacks(50)
            while truth.seek(0) or len(truth.readlines()) < 50:
                time.sleep(0.01)
            client.total()
        """,
    )

    assert calls(profile) == {"increment": 50}
    assert active(profile) == {"increment": 50}


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_in_a_mixed_cell_the_first_interface_keeps_the_counters(gpu, model):
    opencl_first, level_zero_first = profiles(
        gpu(model, kernels=RULES),
        """
        opencl, level_zero = OpenCl(), Client()
        def add(): opencl.launch("add", groups=11).wait()
        def gemm(): level_zero.launch("gemm", 12), level_zero.synchronize()
        with profile(mode="query"): add(), gemm(), add()
        with profile(mode="query"): gemm(), add(), gemm()
        """,
    )

    assert (active(opencl_first), len(opencl_first.samples)) == ({"add": 10}, 2)
    assert "Level Zero kernels on" in notes(opencl_first)
    assert (active(level_zero_first), len(level_zero_first.samples)) == ({"gemm": 20}, 2)
    assert "OpenCL kernels on" in notes(level_zero_first)


def test_a_metric_set_that_another_tool_removes_is_stored_again(gpu):
    """Without one, the driver would leave a gap in the launch's commands."""
    (profile,) = profiles(
        gpu(kernels=RULES),
        """
        import fcntl, struct
        from pathlib import Path
        REMOVE_CONFIG = 0x40086478
        client = OpenCl()
        with profile(mode="query"):
            client.launch("add", groups=11).wait()
            (stored,) = Path("/sys/class/drm/card0/metrics").glob("2f01b241-*/id")
            node = os.open("/dev/dri/renderD128", os.O_RDWR)
            fcntl.ioctl(node, REMOVE_CONFIG, struct.pack("Q", int(stored.read_text())))
            assert not stored.exists()
            client.launch("times", groups=12)
        """,
    )

    assert active(profile) == {"add": 10, "times": 20}


@pytest.mark.parametrize(
    ("model", "setting", "cause"),
    [
        ("tgl", {"paranoid": 1}, "sudo sysctl dev.i915.perf_stream_paranoid=0"),
        ("bmg", {"oa_busy": 1}, "another program is sampling"),
        ("bmg", {"adapter_tiles": 2}, "several tiles"),
    ],
)
def test_an_obstacle_is_named_and_a_later_cell_gets_the_counters(gpu, model, setting, cause):
    repair = f"del os.environ['FAKE_I915_{next(iter(setting)).upper()}']\n"
    refused, repaired = profiles(gpu(model, kernels=RULES, **setting), LAUNCH + repair + LAUNCH)

    assert_times_only(refused)
    (note,) = refused.notes
    assert cause in note
    assert active(repaired) == {"add": 10}


def test_a_library_that_came_after_the_driver_started_does_not_abort_it(gpu, simulator, tmp_path):
    device = gpu(kernels=RULES)
    library = simulator / "metrics/libigdml.so.1"
    install = f"import shutil; shutil.copy({str(library)!r}, {str(tmp_path)!r})\n"
    variables = without("libigdml", device, tmp_path)

    before, after = profiles(device, LAUNCH + install + LAUNCH, env=variables)
    (restarted,) = profiles(device, "OpenCl()\n" + LAUNCH, env=variables)

    assert_times_only(before)
    assert "apt-get install intel-metrics-library" in notes(before)
    assert_times_only(after)
    assert "Restart Python" in notes(after)
    assert active(restarted) == {"add": 10}


def test_a_program_that_hides_the_library_is_not_aborted(gpu, tmp_path, tmp_path_factory):
    device, folder = gpu(kernels=RULES), tmp_path_factory.mktemp("libraries")
    path = without("libigdml", device, folder)["LD_LIBRARY_PATH"]
    code = "from tests.workloads.opencl import Client; Client().launch('add', groups=11).wait()"

    profile = run(device, tmp_path, "env", f"LD_LIBRARY_PATH={path}", sys.executable, "-c", code)

    assert_times_only(profile)
    assert "without Intel's metrics library" in notes(profile)


def test_without_level_zero_kernels_have_times_and_the_cause_is_named(gpu, tmp_path):
    device = gpu(kernels=RULES)

    (profile,) = profiles(device, LAUNCH, env=without("libze_intel_gpu", device, tmp_path))

    assert_times_only(profile)
    assert "libze_intel_gpu.so.1, is missing" in notes(profile)


def test_lost_reports_and_launches_past_the_limit_are_counted_and_never_zero(gpu):
    (profile,) = profiles(
        gpu(lose_every=3),
        """
        from ze_streamer_magic.backends.level_zero import queries
        queries.QUERY_LIMIT, names = 6, [f"k{n}" for n in range(8)]
        client = OpenCl(names=names)
        with profile(mode="query"): [client.launch(name) for name in names]
        """,
    )

    assert len(calls(profile)) == 8
    assert sorted(active(profile)) == ["k0", "k1", "k3", "k4"]
    assert "2 lost by the driver" in notes(profile)
    assert "limit of 6 launches" in notes(profile)


def test_threads_that_never_stop_launching_survive_many_cells(gpu):
    device = gpu("bmg", kernels=RULES, query_us=4)
    *queried, streamed = profiles(
        device,
        """
        made, done = [], False
        def keep_launching(client):
            while not done:
                client.launch("add").wait()
                made.append(1)
        threads = [threading.Thread(target=keep_launching, args=[OpenCl()]) for _ in range(2)]
        [each.start() for each in threads]
        for _ in range(15):
            with profile(mode="query"):
                time.sleep(0.05)
        done = True
        [each.join() for each in threads]
        assert len(made) == len(open(os.environ["FAKE_I915_TRUTH"]).readlines())
        with profile():
            OpenCl().launch("times", groups=12)
        """,
    )

    assert any(active(profile) == {"add": 50} for profile in queried)
    assert active(streamed) == {"times": 20}


def test_a_forked_child_does_not_keep_the_claim_on_the_gpu(gpu):
    found = profiles(
        gpu(kernels=RULES),
        """
        client, (gate, opener) = OpenCl(), os.pipe()
        with profile(mode="query"):
            client.launch("add", groups=11).wait()
            if not (child := os.fork()):
                os.read(gate, 1), os._exit(0)
        with profile(mode="query"):
            client.launch("add", groups=11)
        os.write(opener, b"!"), os.waitpid(child, 0)
        """,
    )

    assert list(map(active, found)) == [{"add": 10}] * 2
