"""Every launch of a cell is counted once, and no other."""

import os

import pytest

from tests.support.profiled import calls, notes, profiles
from tests.workloads.level_zero import ENTRY_POINTS

pytestmark = pytest.mark.simulator
on_both_drivers = pytest.mark.parametrize("model", ["tgl", "bmg"])


@pytest.mark.parametrize("model", ["tgl", "bmg", "lnl"])
def test_every_entry_point_and_kind_of_list_yields_a_row(gpu, model):
    (profile,) = profiles(
        gpu(model),
        f"""
        client = Client()
        with profile():
            for via in {ENTRY_POINTS}:
                client.launch(via, via=via)
            client.immediate_list(in_order=False).launch("out_of_order")
            client.launch("plain_event", signal=client.event())
            client.launch("timed_event", signal=client.event(timestamps=True))
            regular = client.regular_list()
            regular.launch("regular")
            regular.execute(); regular.synchronize(); regular.execute()
            client.copy(8192)
            client.copy(2048, target="host")
            client.fill(4096)
        """,
    )

    once = dict.fromkeys([*ENTRY_POINTS, "out_of_order", "plain_event", "timed_event"], 1)
    assert calls(profile) == once | {"regular": 2}
    moved = profile.launches.query("kind != 'kernel'")
    assert list(zip(moved["kind"], moved["bytes"], strict=True)) == [
        ("copy", 8192),
        ("copy", 2048),
        ("fill", 4096),
    ]
    assert set(profile.launches["device"]) == {"0"}
    assert (profile.launches["wait_ns"] >= 0).all()


@pytest.mark.parametrize("model", ["mtl", "bmg", "lnl"])
def test_the_programs_own_wait_for_a_copy_or_fill_still_waits(gpu, model):
    (profile,) = profiles(
        gpu(model, kernels="0:50000:10:10"),
        """
        client = Client()
        with profile():
            for command in client.copy, client.fill:
                began = time.monotonic()
                command(), client.synchronize()
                assert time.monotonic() - began > 0.049
        """,
    )

    assert profile.launches["kind"].tolist() == ["copy", "fill"]


def test_a_copy_within_the_host_alone_is_on_the_gpu_that_made_it(gpu):
    (profile,) = profiles(gpu(), "with profile(): Client().copy(target='host')")

    assert profile.launches["device"].tolist() == ["0"]
    assert profile.notes == []


def test_a_list_recorded_before_the_cell_shows_as_unattributed(gpu):
    """PTI can see into one only on drivers that have the extension for it."""
    (profile,) = profiles(
        gpu(kernels="64:20000:70:20"),
        """
        regular = Client().regular_list()
        regular.launch("recorded_earlier")
        with profile():
            regular.execute()
        """,
    )

    assert profile.kernels["time_ns"].sum() >= 19_000_000
    assert calls(profile) == {"recorded_earlier": 1} or "unattributed" in notes(profile)


def test_a_launch_without_timestamps_is_left_out_and_not_shown_as_instant(gpu):
    (profile,) = profiles(
        gpu("bmg", no_timestamp_copy=True),
        """
        regular = Client().regular_list()
        with profile():
            regular.launch("untimed"); regular.execute()
        """,
    )

    assert profile.launches["counted"].tolist() == [False]
    assert calls(profile) == {}
    assert "Left out" in notes(profile)


@on_both_drivers
def test_a_cell_waits_for_its_own_launches_and_counts_no_others(gpu, model):
    first, second = profiles(
        gpu(model, kernels="64:20000:70:20"),
        """
        client = Client()
        for _ in range(10): client.launch("before")
        with profile():
            for _ in range(10): client.launch("inside")
        client.launch("between")
        with profile():
            client.launch("later")
        """,
    )

    assert calls(first) == {"inside": 10}
    assert calls(second) == {"later": 1}


def test_work_that_never_ends_neither_hangs_the_cell_nor_turns_up_in_the_next(gpu):
    stuck, later = profiles(
        gpu("bmg"),
        """
        from ze_streamer_magic.collect import collector
        collector.PATIENCE_S = 0.3
        client = Client()
        gate = client.event()
        with profile():
            client.launch("held", wait=gate)
        with profile():
            gate.signal()
            client.launch("later")
        """,
    )

    assert stuck.partial
    assert "had not ended" in notes(stuck)
    assert calls(later) == {"later": 1}


def test_the_wait_lasts_for_as_long_as_the_gpu_works(gpu):
    (profile,) = profiles(
        gpu(kernels="64:100000:70:20"),
        """
        from ze_streamer_magic.collect import collector
        collector.PATIENCE_S = 0.3
        client = Client()
        with profile():
            for _ in range(15): client.launch("slow")
        """,
    )

    assert calls(profile) == {"slow": 15}
    assert not profile.partial


@on_both_drivers
def test_launches_from_many_threads_are_all_counted(gpu, model):
    (profile,) = profiles(
        gpu(model, kernels="0:5:50:20"),
        """
        client = Client()
        lists = {f"thread_{number}": client.immediate_list() for number in range(6)}
        for name in lists: client.kernel(name)
        def work(name):
            for _ in range(500): lists[name].launch(name)
        with profile():
            threads = [threading.Thread(target=work, args=[name]) for name in lists]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        """,
    )

    assert calls(profile) == {f"thread_{number}": 500 for number in range(6)}
    assert profile.launches["thread"].nunique() == 6


@on_both_drivers
def test_launching_does_not_wait_for_launches_that_are_held_back(gpu, model):
    (run,) = profiles(
        gpu(model, kernels="0:1:10:10", truth=os.devnull),
        """
        client = Client()
        gate = client.event()
        with profile():
            for _ in range(3000): client.launch("kernel")
            client.launch("kernel", wait=gate)
            began = time.monotonic()
            for _ in range(1500): client.launch("kernel")
            assert time.monotonic() - began < 4  # the driver gives up on an event after 5 s
            gate.signal()
        """,
    )

    assert calls(run) == {"kernel": 4501}


@pytest.mark.parametrize("mode", ["stream", "query", "stalls"])
def test_a_thread_that_waits_for_ever_does_not_keep_a_cell_from_ending(gpu, mode):
    runs = profiles(
        gpu("bmg"),
        f"""
        import threading
        client = Client()
        event = client.event()
        waiter = threading.Thread(target=event.synchronize)
        with profile(mode={mode!r}):
            waiter.start(), client.launch("kernel"), time.sleep(0.1)
        with profile(mode={mode!r}):
            client.launch("kernel")
        event.signal(), waiter.join()
        """,
    )

    assert [calls(run) for run in runs] == [{"kernel": 1}] * 2


def test_other_threads_waits_take_no_launch_from_a_cell(gpu):
    """Their waits have PTI read our launches, which must not overlap with its stop."""
    runs = profiles(
        gpu(kernels="0:2:20:5", truth=os.devnull),
        """
        import threading
        ended = threading.Event()
        def work():
            own = Client()
            while not ended.is_set():
                for _ in range(50): own.launch("other")
                own.synchronize()
        client, threads = Client(), [threading.Thread(target=work) for _ in range(3)]
        for thread in threads: thread.start()
        for _ in range(100):
            with profile():
                for _ in range(20): client.launch("kernel")
        ended.set()
        for thread in threads: thread.join()
        """,
    )

    assert [calls(run).get("kernel") for run in runs] == [20] * 100


def test_a_thread_that_launches_for_ever_does_not_keep_a_cell_from_ending(gpu):
    runs = profiles(
        gpu("bmg", kernels="0:50:50:20"),
        """
        client = Client()
        client.kernel("endless")
        stopping = threading.Event()
        def work():
            while not stopping.is_set():
                for _ in range(5): client.launch("endless")
                client.synchronize()
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(10):
            with profile():
                time.sleep(0.05)
        stopping.set()
        thread.join()
        """,
    )

    assert sum(calls(each).get("endless", 0) > 0 for each in runs) >= 8


@on_both_drivers
def test_a_framework_that_starts_inside_the_cell_is_traced(gpu, model):
    (profile,) = profiles(
        gpu(model),
        """
        with profile():
            import dpnp
            x = dpnp.ones(64, dtype="i4")
            for _ in range(5): x * x
        """,
    )

    assert [count for name, count in calls(profile).items() if "multiply" in name] == [5]


def test_past_the_limit_the_cell_goes_on_and_the_result_says_where_tracing_stopped(gpu):
    device = gpu(kernels="0:1:50:20")
    limited, later = profiles(
        device,
        """
        from ze_streamer_magic import tap
        tap.LAUNCH_LIMIT = 1000
        client = Client()
        with profile():
            for _ in range(80):
                for _ in range(100): client.launch("many")
                client.synchronize()
        with profile():
            client.launch("later")
        """,
    )

    assert len(device.truth()) == 8001
    assert calls(limited) == {"many": 1000}
    assert limited.partial
    assert "limit of 1,000 launches" in notes(limited)
    assert calls(later) == {"later": 1}


@on_both_drivers
def test_api_calls_are_counted_exactly_and_only_when_asked_for(gpu, model):
    asked, unasked = profiles(
        gpu(model),
        """
        client = Client()
        client.kernel("gemm")
        for api in (True, False):
            with profile(api=api):
                for _ in range(3):
                    for _ in range(4): client.launch("gemm")
                    client.synchronize()
                client.fill()
        """,
    )

    table = asked.api_calls
    assert table["calls"].to_dict() == {
        "zeCommandListAppendLaunchKernel": 12,
        "zeCommandListHostSynchronize": 3,
        "zeMemAllocDevice": 1,
        "zeCommandListAppendMemoryFill": 1,
    }
    assert table.eval("0 < min_ns <= avg_ns <= max_ns").all()
    recording = asked._analysis.recording
    makers = recording.api_calls["name"][recording.launches["api_call"]]
    assert [recording.names[name][len("zeCommandListAppend") :] for name in makers] == [
        *["LaunchKernel"] * 12,
        "MemoryFill",
    ]
    assert unasked.api_calls.empty
    assert calls(unasked) == calls(asked) == {"gemm": 12}


def test_the_metrics_variable_reaches_neither_the_user_nor_their_children(gpu):
    profiles(
        gpu(),
        """
        import subprocess
        with profile():
            Client().launch("gemm")
            assert b"ZET_ENABLE_METRICS" not in subprocess.check_output("env")
        """,
    )
