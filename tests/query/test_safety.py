"""Queries go into the user's command lists, and must never harm them or outstay their cell."""

import pytest

from tests.support.profiled import calls, notes, profiles

pytestmark = pytest.mark.simulator
RULES = "11:3000:10:5,12:3000:20:5,0:10:50:5"


def active(profile):
    return profile.kernels["eu_active_pct"].dropna().round().to_dict()


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_modes_alternate_without_a_leak_and_with_the_same_columns(gpu, model):
    *_, queried, streamed = profiles(
        gpu(model, kernels=RULES),
        """
        import psutil
        client, me, held = Client(), psutil.Process(), []
        for _ in range(6):
            for mode in ("query", "stream"):
                with profile(mode=mode):
                    client.launch("first", 11)
            shared = sum("/memfd" in line for line in open("/proc/self/maps"))
            held.append((me.num_fds(), me.num_threads(), shared))
        assert all(late <= early for early, late in zip(held[2], held[-1])), held
        assert "ZET_ENABLE_METRICS" not in os.environ
        """,
    )

    assert active(queried) == active(streamed) == {"first": 10}
    assert list(queried.kernels) == list(streamed.kernels)


def test_queries_are_reused_over_thousands_of_launches(gpu):
    (profile,) = profiles(
        gpu("bmg", kernels=RULES, query_us=4),
        """
        client = Client()
        with profile(mode="query"):
            for _ in range(20_000):
                client.launch("short")
        """,
    )

    assert calls(profile) == {"short": 20_000}
    # The driver drops a query's commands when they end a full command buffer.
    assert profile.kernels.loc["short", "coverage_pct"] > 99.8
    assert profile.samples["eu_active_pct"].to_numpy() == pytest.approx(50, abs=0.5)


def test_a_launch_that_waits_for_the_host_does_not_hang_the_next(gpu):
    (profile,) = profiles(
        gpu(kernels=RULES),
        """
        client = Client()
        other, gate = client.immediate_list(), client.event()
        client.kernel("second")
        with profile(mode="query"):
            client.launch("first", 11, wait=gate)
            other.launch("second", 12)  # held back until patience runs out
            gate.signal()
        """,
    )

    assert active(profile) == {"first": 10, "second": 20}


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_list_that_outlives_its_cell_still_runs_and_then_frees_the_counters(gpu, model):
    device = gpu(model, kernels=RULES)
    recorded, replayed, streamed = profiles(
        device,
        """
        client = Client()
        regular = client.regular_list()
        with profile(mode="query"):
            regular.launch("first", 11)
            for _ in range(4):
                regular.execute(), regular.synchronize()
        regular.execute(), regular.synchronize()
        with profile(mode="query"):
            client.launch("second", 12), client.synchronize()
            regular.execute(), regular.synchronize()
        regular.destroy()
        with profile():
            client.launch("second", 12)
        """,
    )

    assert len(device.truth().query("groups == 11")) == 6
    assert (calls(recorded), active(recorded)) == ({"first": 4}, {"first": 10})
    assert "3 not queried" in notes(recorded)
    assert "still has queries in it" in notes(recorded)
    assert active(replayed) == active(streamed) == {"second": 20}


def test_work_that_is_unfinished_when_the_cell_fails_ends_later_unharmed(gpu):
    failed, streamed = profiles(
        gpu("bmg", kernels=RULES),
        """
        client = Client()
        gate = client.event()
        try:
            with profile(mode="query"):
                client.launch("first", 11), client.synchronize()
                client.launch("gated", 12, wait=gate)
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            gate.signal(), client.synchronize()
        with profile():
            client.launch("second", 12)
        """,
    )

    assert active(failed) == {"first": 10}
    assert active(streamed) == {"second": 20}


def test_a_context_may_end_inside_the_cell(gpu):
    (profile,) = profiles(
        gpu(kernels=RULES),
        """
        from tests.workloads.level_zero import call
        with profile(mode="query"):
            for name, groups in ("first", 11), ("second", 12):
                client = Client()
                client.launch(name, groups), client.synchronize()
                client.destroy(), client.destroy_kernel(name)
                call("zeContextDestroy", client.context)
        """,
    )

    assert active(profile) == {"first": 10, "second": 20}
