"""The magic in a real kernel, on Intel's real driver, against what the simulated GPU planted."""

import numpy as np
import pytest

from tests.support.profiled import calls, notes, profiles
from ze_streamer_magic import load

pytestmark = pytest.mark.simulator
RULES = "64:4000:70:20,65:2000:15:60,0:2500:40:35"
TIMER_HZ = 19_200_000


def assert_planted(profile, truth):
    """`truth` has one row for each of the profile's launches."""
    launches = profile.launches.sort_values("start_ns")
    assert len(launches) == len(truth)
    planted_ns = (truth["end_ticks"] - truth["start_ticks"]).to_numpy() * 1e9 / TIMER_HZ
    assert launches["duration_ns"].to_numpy() == pytest.approx(planted_ns, abs=1000)
    expected = truth.groupby(launches["kernel"].astype(str).to_numpy())[["active", "stall"]].mean()
    measured = profile.kernels.loc[expected.index, ["eu_active_pct", "eu_stall_pct"]]
    assert measured.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.5)
    assert not profile.partial


def during(profile, device):
    truth = device.truth()
    first_ns, last_ns = profile.samples["start_ns"].min(), profile.samples["end_ns"].max()
    return truth[truth["end_ns"].between(first_ns, last_ns)]


@pytest.mark.parametrize("model", ["tgl", "mtl", "bmg", "lnl"])
def test_dpnp_and_raw_cells_give_the_planted_values(gpu, notebook, model):
    device = gpu(model, kernels=RULES)
    kernel = notebook(device.environment)
    kernel.run("import dpnp; x = dpnp.ones(2**18); y = dpnp.sin(x) + x; x.sycl_queue.wait()")
    kernel.run("from tests.workloads.level_zero import Client; client = Client()")
    kernel.run("%load_ext ze_streamer_magic")

    replies = [
        kernel.run("%%gpumetrics --save a.gpumetrics\nfor _ in range(10): y = dpnp.sin(x) + x"),
        kernel.run(
            "%%gpumetrics --save b.gpumetrics\n"
            "for _ in range(7): client.launch('gemm', 64); client.launch('gather', 65)"
        ),
    ]

    assert [(reply.status, reply.stderr) for reply in replies] == [("ok", "")] * 2
    with_dpnp, raw = load(kernel.folder / "a.gpumetrics"), load(kernel.folder / "b.gpumetrics")
    assert list(calls(with_dpnp).values()) == [10, 10]
    assert calls(raw) == {"gemm": 7, "gather": 7}
    for profile in (with_dpnp, raw):
        assert_planted(profile, during(profile, device))
    shown = [bundle for bundle in replies[1].displays if bundle]
    assert "gather" in shown[0]["text/html"]
    assert any("image/png" in bundle for bundle in shown)


@pytest.mark.parametrize(
    ("model", "wrap_ticks"),
    [
        ("tgl", 2**32),
        ("tgl", 2**36),
        ("mtl", 2**31),
        ("mtl", 2**32),
        ("bmg", 2**56),
        ("lnl", 2**32),
    ],
)
def test_a_timer_wrap_inside_the_cell_changes_nothing(gpu, model, wrap_ticks):
    """The driver starts within the seconds that the timer has left, and the cell spans the wrap."""
    device = gpu(
        model, kernels="64:40000:70:20,65:20000:15:60", start_ticks=wrap_ticks - 5 * TIMER_HZ
    )
    (profile,) = profiles(
        device,
        f"""
        import json
        client = Client()
        def ticks():
            with open(os.environ["FAKE_I915_TRUTH"]) as truth:
                return json.loads(truth.readlines()[-1])["start_ticks"]
        with profile():
            for _ in range(200):
                client.launch("gemm", 64); client.launch("gather", 65); client.synchronize()
                if ticks() > {wrap_ticks + TIMER_HZ // 5}:
                    break
        """,
    )

    truth = device.truth()
    assert truth["start_ticks"].min() < wrap_ticks < truth["start_ticks"].max()
    assert_planted(profile, truth)
    assert np.median(abs(profile.launches["start_ns"] - truth["start_ns"])) < 20_000
    assert profile.kernels["coverage_pct"].min() > 99


@pytest.mark.parametrize(
    ("model", "drift_ppm"), [("tgl", 200), ("mtl", -200), ("bmg", -200), ("lnl", 200)]
)
def test_drift_and_a_held_gil_change_nothing(gpu, notebook, model, drift_ppm):
    """Five seconds of launches wait in a queue, and drift by a millisecond meanwhile."""
    device = gpu(model, kernels="64:8000:70:20,65:2000:15:60", drift_ppm=drift_ppm)
    kernel = notebook(device.environment)
    kernel.run(
        "import ctypes\n"
        "from tests.workloads.level_zero import Client\n"
        "client = Client(); client.kernel('gemm'); client.kernel('gather')\n"
        "%load_ext ze_streamer_magic"
    )

    kernel.run(
        "%%gpumetrics --quiet --save run.gpumetrics\n"
        "for _ in range(500): client.launch('gemm', 64); client.launch('gather', 65)\n"
        "ctypes.PyDLL(None).sleep(5)"
    )

    profile, truth = load(kernel.folder / "run.gpumetrics"), device.truth()
    assert_planted(profile, truth)
    assert np.median(abs(profile.launches["start_ns"] - truth["start_ns"])[-100:]) < 30_000
    assert profile.kernels["coverage_pct"].min() > 99


def test_the_period_is_the_one_that_the_driver_delivers(gpu):
    (profile,) = profiles(
        gpu(kernels="64:40000:70:20"), 'with profile(period="1000us"): Client().launch("gemm")'
    )

    lengths = profile.samples.eval("end_ns - start_ns")
    assert lengths.median() == pytest.approx(853_333, abs=100)
    assert "853 µs" in repr(profile)
    assert profile.kernels.loc["gemm", "eu_active_pct"] == pytest.approx(70, abs=0.5)


def test_an_idle_cell_after_a_busy_one_has_none_of_its_samples(gpu):
    busy, idle = profiles(
        gpu(kernels=RULES),
        """
        client = Client()
        with profile():
            for _ in range(20): client.launch("gemm")
        with profile():
            time.sleep(0.05)
        """,
    )

    assert busy.samples["eu_active_pct"].max() > 69
    assert len(idle.samples) > 900
    assert idle.samples["eu_active_pct"].max() == 0
    assert idle.kernels.empty
    assert idle.setup_ns > 0
    assert idle.drain_ns > 0


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_an_overflow_leaves_a_gap_and_biases_nothing(gpu, model):
    (profile,) = profiles(
        gpu(model, kernels=RULES, oa_reports=4096),
        """
        client = Client()
        with profile():
            for _ in range(250): client.launch("gemm", 64); client.launch("gather", 65)
            time.sleep(0.3)
            os.kill(sampler_pid(), signal.SIGSTOP)
            time.sleep(0.6)
            os.kill(sampler_pid(), signal.SIGCONT)
        """,
    )

    gemm = profile.kernels.loc["gemm"]
    assert "samples were lost" in notes(profile)
    assert 20 < gemm["coverage_pct"] < 90
    assert gemm["eu_active_pct"] == pytest.approx(70, abs=0.5)
    assert profile.samples.eval("end_ns - start_ns").max() < 80_000


@pytest.mark.parametrize(
    ("model", "spelling"), [("tgl", "EuActive"), ("mtl", "XveActive"), ("bmg", "XVE_ACTIVE")]
)
def test_each_spelling_gives_the_same_column(gpu, model, spelling):
    (profile,) = profiles(gpu(model, kernels=RULES), 'with profile(): Client().launch("gemm")')

    gemm = profile.kernels.loc["gemm"]
    assert gemm[spelling] == pytest.approx(70, abs=0.5)
    assert gemm["eu_active_pct"] == pytest.approx(70, abs=0.5)
    assert gemm["GpuCoreClocks"] == pytest.approx(4000 * 1300, rel=0.01)
    assert np.isnan(gemm["matrix_pct"]) == (model == "tgl")
