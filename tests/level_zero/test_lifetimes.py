"""Kernels, lists, events and contexts may end at any time, and PTI must keep no memory for them."""

import os

import pytest

from tests.support.profiled import calls, notes, profiles

pytestmark = pytest.mark.simulator
START_SYCL = """
        import dpnp
        dpnp.ones(1).asnumpy()"""
START_PTI = """
        import ctypes, pathlib, tempfile
        from ze_streamer_magic.backends.level_zero.pti_files import find_pti
        Client()
        with tempfile.TemporaryDirectory() as scratch:
            for path in find_pti().libraries(pathlib.Path(scratch)): view = ctypes.CDLL(str(path))
        view.ptiViewGPULocalAvailable()"""
MEASURE_MEMORY = """
        import psutil
        client = Client()
        def private_bytes_after(launches, wait=client.synchronize):
            for _ in range(launches // 100):
                for _ in range(100): client.launch("kernel")
                wait()
            memory = psutil.Process().memory_info()
            return memory.rss - memory.shared"""
with_and_without_sycl = pytest.mark.parametrize("has_sycl", [False, True])


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """So that any use of what was freed shows."""
    monkeypatch.setenv("MALLOC_PERTURB_", "165")


@with_and_without_sycl
def test_a_kernel_that_reuses_a_dead_ones_handle_has_its_own_name(gpu, has_sycl):
    runs = profiles(
        gpu(),
        START_SYCL * has_sycl
        + """
        client = Client()
        for number in range(4):
            with profile():
                for _ in range(50):
                    client.launch(f"kernel_{number}"), client.launch("lasting")
            client.destroy_kernel(f"kernel_{number}")
        """,
    )

    for number, run in enumerate(runs):
        assert run.launches["kernel"].tolist() == [f"kernel_{number}", "lasting"] * 50


@with_and_without_sycl
@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_lists_and_contexts_may_end_between_cells(gpu, model, has_sycl):
    runs = profiles(
        gpu(model, gpus=2),
        START_SYCL * has_sycl
        + """
        from tests.workloads.level_zero import call
        for number in range(8):
            client = Client(number % 2)
            event = client.event()
            with profile():
                client.fill()
                for _ in range(300): client.launch(f"kernel_{number}")
                client.launch(f"kernel_{number}", signal=event)
            client.destroy(), client.destroy_kernel(f"kernel_{number}"), event.destroy()
            call("zeContextDestroy", client.context)
        """,
    )

    for number, run in enumerate(runs):
        assert calls(run) == {f"kernel_{number}": 301}
        assert set(run.launches["device"]) == {str(number % 2)}


def test_a_context_with_a_recorded_list_may_end_between_cells(gpu):
    runs = profiles(
        gpu("bmg", gpus=2),
        """
        from tests.workloads.level_zero import call
        for number in range(6):
            client = Client(number % 2)
            commands = client.regular_list()
            with profile():
                for _ in range(20): commands.launch("kernel")
                commands.execute(), commands.synchronize()
            commands.destroy(), client.destroy(), client.destroy_kernel("kernel")
            call("zeContextDestroy", client.context)
        """,
    )

    for number, run in enumerate(runs):
        assert calls(run) == {"kernel": 20}
        assert set(run.launches["device"]) == {str(number % 2)}


@pytest.mark.parametrize("is_pti_first", [False, True])
def test_a_list_never_gets_a_dead_ones_device(gpu, is_pti_first):
    runs = profiles(
        gpu(gpus=2),
        START_PTI * is_pti_first
        + """
        clients = Client(0), Client(1)
        for number in range(4):
            commands = clients[number % 2].immediate_list()
            with profile():
                for _ in range(30): commands.launch("kernel")
            commands.destroy()
        """,
    )

    assert any("mistook" in notes(run) for run in runs) == is_pti_first
    for number, run in enumerate(runs):
        counted = run.launches.query("counted")
        assert set(counted["device"]) <= {str(number % 2)}
        assert len(counted) == (0 if "mistook" in notes(run) else 30)


@pytest.mark.parametrize(
    ("wait", "first", "more"), [("client.synchronize", 6_000, 30_000), ("bool", 80_000, 66_000)]
)
def test_launches_without_an_event_keep_little_memory(gpu, wait, first, more):
    """Left to itself, PTI keeps 1.6 kB for each."""
    (run,) = profiles(
        gpu("bmg", kernels="0:1:10:10", truth=os.devnull),
        MEASURE_MEMORY
        + f"""
        with profile():
            before = private_bytes_after({first}, {wait})
            assert private_bytes_after({more}, {wait}) - before < {more} * 400
        """,
    )

    assert calls(run) == {"kernel": first + more}


@pytest.mark.parametrize("has_recorded_list", [False, True])
def test_launches_after_a_cell_keep_no_memory(gpu, has_recorded_list):
    (run,) = profiles(
        gpu("bmg", kernels="0:1:10:10", truth=os.devnull),
        MEASURE_MEMORY
        + f"""
        with profile():
            private_bytes_after(100)
            if {has_recorded_list}: client.regular_list().launch("kernel")
        before = private_bytes_after(6_000)
        assert private_bytes_after(20_000) - before < 4e6
        """,
    )

    assert calls(run) == {"kernel": 100}


def test_a_context_may_end_inside_a_cell(gpu):
    (run,) = profiles(
        gpu("bmg"),
        """
        from tests.workloads.level_zero import call
        with profile():
            for _ in range(4):
                client = Client()
                for _ in range(300): client.launch("kernel")
                client.synchronize(), client.destroy(), client.destroy_kernel("kernel")
                call("zeContextDestroy", client.context)
        """,
    )

    assert calls(run) == {"kernel": 1200}


def test_events_that_have_ended_cost_no_later_launch_its_times(gpu):
    """PTI takes an event at a dead one's address for signalled, at a wait for any other."""
    (run,) = profiles(
        gpu("tgl", kernels="0:500:20:5"),
        """
        client = Client()
        other = client.event()
        other.signal()
        client.kernel("slow")
        with profile():
            for event in [client.event() for _ in range(600)][::2]: event.destroy()
            for _ in range(400): client.launch("slow", 1)
            other.synchronize()
        """,
    )

    assert calls(run) == {"slow": 400}


def test_the_end_of_one_context_costs_another_no_launch(gpu):
    idle, busy = profiles(
        gpu("tgl", kernels="1:1000000:20:5,0:10:10:10"),
        """
        from tests.workloads.level_zero import call
        client = Client()
        events = [client.event() for _ in range(20)]
        for groups in 64, 1:
            other = Client()
            other.destroy(), client.kernel("last")
            with profile():
                for event in events: client.launch("kernel", signal=event)
                client.launch("last", groups)
                time.sleep(0.1)
                call("zeContextDestroy", other.context)
            for event in events: event.reset()
        """,
    )

    assert calls(idle) == calls(busy) == {"kernel": 20, "last": 1}
    assert "may be missing" in notes(busy)
    assert "may be missing" not in notes(idle)
