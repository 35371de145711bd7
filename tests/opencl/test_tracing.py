"""pyopencl on the CPU runtimes: exact counts, true times, and unchanged results."""

import numpy as np
import pytest

from tests.opencl.support import REGISTRATIONS, CpuRuntime, profiles
from tests.support import profiled
from tests.support.profiled import calls, notes

pytestmark = pytest.mark.opencl


def test_counts_are_exact_and_results_unchanged_on_queues_of_any_age(runtime):
    found = profiles(
        runtime,
        """
        def work(client):
            for round in range(100):
                cl.enqueue_fill_buffer(client.queue, client.buffer, np.uint32(round), 0, 64)
                client.launch("add", 2)
                client.launch("times", 3)
                view, _ = cl.enqueue_map_buffer(client.queue, client.buffer, 1, 0, 1, np.uint32)
                assert view[0] == (round + 2) * 3
                view.base.release()
                client.launch("add", 1)
                assert client.read() == (round + 2) * 3 + 1

        for client in OpenCl(), OpenCl(PROFILING):
            with profile():
                work(client)
            work(client)
        with profile():
            work(OpenCl())
        """,
    )

    for profile in found:
        launches = profile.launches.sort_values("start_ns")
        one_round = ["clEnqueueFillBuffer", "add", "times", "add", "clEnqueueReadBuffer"]
        assert list(launches["kernel"]) == one_round * 100
        assert list(launches["kind"][:5]) == ["fill", "kernel", "kernel", "kernel", "copy"]
        assert list(launches["bytes"][:5].fillna(0)) == [64, 0, 0, 0, 4096 * 4]
        assert launches["counted"].all()
        assert launches["wait_ns"].notna().all()
        assert not profile.partial
    assert len(found) == 3


def test_times_are_the_events_own_on_the_raw_clock(runtime, tmp_path):
    (profile,) = profiles(
        runtime,
        f"""
        client, truth = OpenCl(PROFILING), []
        now = lambda: time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        with profile():
            for _ in range(20):
                before, event = now(), client.launch("spin", 100_000)
                event.wait()
                duration = event.profile.end - event.profile.start
                truth.append([before, now(), duration, threading.get_native_id()])
        np.save({str(tmp_path / "truth")!r}, truth)
        """,
    )

    before, after, duration, thread = np.load(tmp_path / "truth.npy").T
    launches = profile._analysis.recording.launches
    times = [before, launches["call_ns"], launches["start_ns"], launches["end_ns"], after]
    assert (np.diff(times, axis=0) >= -2000).all()
    assert launches["end_ns"] - launches["start_ns"] == pytest.approx(duration, rel=1e-3, abs=100)
    assert (launches["thread"] == thread).all()


def test_a_cell_has_its_own_launches_and_waits_for_them(runtime):
    first, empty, last = profiles(
        runtime,
        """
        client = OpenCl()
        with profile():
            for _ in range(3): client.launch("spin", 3_000_000)
        client.launch("add")
        with profile():
            client.queue.finish()
        with profile():
            client.launch("times")
        """,
    )

    assert (calls(first), calls(empty), calls(last)) == ({"spin": 3}, {}, {"times": 1})


def test_an_old_out_of_order_queue_keeps_its_freedom_and_its_barriers(runtime):
    (profile,) = profiles(
        runtime,
        """
        client = OpenCl(OUT_OF_ORDER)
        with profile():
            gate = cl.UserEvent(client.context)
            held = client.launch("add", 5, wait_for=[gate])
            client.launch("add", buffer=client.new_buffer()).wait()  # a barrier would hang this
            assert held.command_execution_status > 0
            assert held.command_queue == client.queue
            cl.enqueue_barrier(client.queue)
            last = client.launch("times", 3)
            time.sleep(0.05)
            gate.set_status(0)
            client.queue.finish()
            assert last.command_execution_status == 0
        assert client.read() == 15
        """,
    )

    assert calls(profile) == {"add": 2, "times": 1}


def test_a_refused_launch_keeps_its_error_and_is_not_counted(runtime):
    found = profiles(
        runtime,
        """
        def refusal(client):
            try:
                client.kernels["add"](client.queue, (2**20,), (2**20,), client.buffer, 1)
            except cl.Error as error:
                return error.code

        for client in OpenCl(), OpenCl(PROFILING):
            usual = refusal(client)
            with profile():
                assert refusal(client) == usual < 0
                client.launch("add")
            assert client.read() == 1
        """,
    )

    assert [calls(profile) for profile in found] == [{"add": 1}] * 2


def test_rectangles_and_images_have_their_bytes(pocl):
    (profile,) = profiles(
        pocl,
        """
        client, host = OpenCl(), np.zeros((8, 8, 4), np.float32)
        form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
        image = cl.create_image(client.context, cl.mem_flags.READ_WRITE, form, shape=(8, 8))
        with profile():
            cl.enqueue_copy(client.queue, host, client.buffer, buffer_origin=(0, 0),
                            host_origin=(0, 0), region=(12, 3))
            cl.enqueue_copy(client.queue, image, host, origin=(0, 0), region=(8, 2))
            cl.enqueue_copy(client.queue, client.new_buffer(), client.buffer, byte_count=100)
        """,
    )

    assert dict(profile.launches[["kernel", "bytes"]].to_numpy()) == {
        "clEnqueueReadBufferRect": 36,
        "clEnqueueWriteImage": 8 * 2 * 16,
        "clEnqueueCopyBuffer": 100,
    }


@pytest.mark.parametrize(
    "first_use",
    [
        "from tests.workloads.opencl import Client as OpenCl; OpenCl().launch('add')",
        "import ctypes; client = ctypes.CDLL(LIBRARY); client.set_up(); client.launch(1)",
    ],
    ids=["pyopencl's loader", "the system's loader"],
)
def test_no_runtime_is_started_for_us_but_one_loaded_in_the_cell_is_traced(
    pocl, native_library, first_use
):
    empty, profile = profiled.profiles(
        pocl,
        f"""
        import pyopencl, subprocess
        LIBRARY = {str(native_library)!r}
        with profile():
            pass
        assert "libpocl" not in open("/proc/self/maps").read()
        with profile():
            {first_use}
        assert "libtap" not in subprocess.check_output("env", text=True)
        """,
    )

    assert empty.samples.empty
    assert list(calls(profile).values()) == [1]


def test_a_runtime_that_an_old_loader_starts_is_owned_up_to(pocl):
    missed, traced = profiles(
        pocl,
        """
        with profile():
            os.unsetenv("OPENCL_LAYERS")  # which such a loader does not read
            client = OpenCl()
            client.launch("add")
        with profile():
            client.launch("add")
        """,
    )

    assert missed.partial
    assert "Run this again" in notes(missed)
    assert calls(traced) == {"add": 1}


def test_sycl_on_opencl_gives_readable_names():
    (profile,) = profiled.profiles(
        CpuRuntime("intel"),
        """
        with profile():
            import dpnp
            x = dpnp.arange(1000, dtype="i4")
            totals = [dpnp.sum(x) for _ in range(3)]
        assert [int(total) for total in totals] == [499500] * 3
        """,
        env={"OCL_ICD_FILENAMES": str(REGISTRATIONS["intel"])},  # SYCL's loader takes no other
    )

    sums = profile.kernels[profile.kernels["name"].str.contains("reduction")]
    assert len(sums) and (sums["calls"] % 3 == 0).all()
    assert not profile.kernels["name"].str.startswith("_Z").any()


def test_the_table_is_the_vendors_own_outside_a_cell_and_mostly_so_without_api(pocl):
    profiles(
        pocl,
        """
        import ctypes
        from ze_streamer_magic.backends.opencl.functions import NAMES
        client = OpenCl()
        address = ctypes.c_void_p.from_address(client.queue.int_ptr).value
        table = (ctypes.c_void_p * 149).from_address(address)
        own = list(table)
        hooked = lambda: {name for name, a, b in zip(NAMES, own, table) if a != b}
        with profile():
            assert "clEnqueueNDRangeKernel" in hooked() and "clSetKernelArg" not in hooked()
        assert not hooked()
        with profile(api=True):
            assert "clSetKernelArg" in hooked()
        assert not hooked()
        """,
    )


def test_regions_and_lines_get_their_launches(pocl, notebook):
    kernel = notebook(pocl.environment)
    kernel.run("%load_ext ze_streamer_magic\nfrom ze_streamer_magic import region")
    kernel.run("from tests.workloads.opencl import Client; client = Client()")

    reply = kernel.run(
        "%%gpumetrics -o p --lines\n"
        "client.launch('add')\n"
        "with region('inner'):\n"
        "    for _ in range(4): client.launch('times')\n"
    )

    assert (reply.status, reply.stderr) == ("ok", "")
    assert kernel.value("int(p.regions.loc['inner', 'calls'])") == 4
    assert kernel.value("[int(n) for n in p.lines['calls'] if n]") == [1, 4]
