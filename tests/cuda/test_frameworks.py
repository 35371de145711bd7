"""Profiles of each framework's work, on a real NVIDIA GPU."""

import threading

import pytest

import ze_streamer_magic
from tests.cuda import workloads
from tests.support.profiled import calls
from ze_streamer_magic import region

pytestmark = pytest.mark.gpu


def profile(**options):
    return ze_streamer_magic.profile(quiet=True, **options)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def spin():
    pytest.importorskip("cupy")
    workloads.spin(0)
    return workloads.spin


def test_kernels_of_known_character(torch, spin):
    steps = [workloads.known_kernels(), workloads.gemm()]
    for step in steps:
        step()
    with profile() as p:
        for step in steps * 3:
            step()
    kernels = p.kernels
    gemm = kernels.loc[kernels["matrix_pct"].idxmax()]
    assert kernels.loc["fma_loop", "eu_active_pct"] > 90, p
    assert kernels.loc["few_blocks", "eu_idle_pct"] > 80
    assert kernels.loc["stream_copy", "eu_stall_pct"] > 85
    copied_gb_s = 2**31 / kernels.loc["stream_copy", "avg_ns"]
    assert kernels.loc["stream_copy", "read_gb_s"] == pytest.approx(copied_gb_s, rel=0.05)
    assert gemm["matrix_pct"] > 70
    assert gemm["calls"] == 3
    assert "tensor" in repr(p).lower()
    assert not p.partial


def test_work_is_waited_for_and_earlier_work_is_left_out(spin):
    spin(200)
    with profile() as p:
        spin(300)
    assert calls(p) == {"spin": 1}
    assert p.kernels.loc["spin", "time_ns"] == pytest.approx(300e6, rel=0.002)
    assert len(p.kernels) == 1


def test_work_that_outlasts_an_interrupted_cell_stays_out_of_the_next(spin):
    with pytest.raises(KeyboardInterrupt), profile() as interrupted:
        spin(1)
        spin(1500)
        raise KeyboardInterrupt
    with profile() as following:
        spin(2)
    assert interrupted.partial
    assert calls(interrupted) == {"spin": 1}
    assert calls(following) == {"spin": 1}
    assert following.kernels.loc["spin", "time_ns"] == pytest.approx(2e6, rel=0.02)


def test_no_launch_is_lost_among_many_from_several_threads(torch):
    step = workloads.tiny_launch()

    def work():
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(10_000):
                step()

    threads = [threading.Thread(target=work) for _ in range(3)]
    with profile(api=True) as p:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert list(calls(p).values()) == [30_000]
    assert p.launches["queue"].nunique() == 3
    assert set(p.launches["thread"]) == {thread.native_id for thread in threads}


@pytest.mark.parametrize("is_built_inside", [False, True])
def test_each_replay_of_a_graph_counts(torch, is_built_inside):
    vector, graph = torch.zeros(2**20, device="cuda"), torch.cuda.CUDAGraph()

    def build():
        with torch.cuda.graph(graph):
            vector.add_(1).sin_().sin_()

    if not is_built_inside:
        build()
    with profile() as p:
        if is_built_inside:
            build()
        with region("replays"):
            for _ in range(7):
                graph.replay()
    assert {7, 14} <= set(calls(p).values())
    assert p.regions.loc["replays", "calls"] == 21


def test_a_profile_inside_a_capture_does_not_spoil_the_graph(torch):
    vector, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), profile():
        vector.add_(1)
    graph.replay()
    assert vector.sum().item() == 8


def test_copies_have_their_bytes_and_launches_their_wait(torch, spin):
    host, device = torch.ones(2**22).pin_memory(), torch.empty(2**22, device="cuda")
    with profile(api=True) as p:
        spin(50)
        spin(1)
        device.copy_(host)
    _, queued, copy = (row for _, row in p.launches.iterrows())
    assert (copy["kernel"], copy["kind"], copy["bytes"]) == ("Memcpy HtoD", "copy", 2**24)
    assert queued["wait_ns"] == pytest.approx(50e6, rel=0.1)
    assert copy["wait_ns"] == pytest.approx(51e6, rel=0.1)


def test_api_calls_are_counted(torch):
    step = workloads.tiny_launch()
    step()
    with profile(api=True) as p:
        for _ in range(25):
            step()
        torch.cuda.synchronize()
    counts = p.api_calls["calls"]
    assert (counts["cudaLaunchKernel"], counts["cudaDeviceSynchronize"]) == (25, 1)
    assert not {"cuCtxSynchronize", "cuDeviceGetUuid", "cuDeviceGetName"} & set(counts.index)
    with profile() as following, region("step"):
        step()
    assert following.regions.loc["step", "calls"] == 1
    assert following.api_calls.empty


def test_regions_get_the_work_that_they_launched(spin):
    with profile() as p:
        spin(10)
        with region("long"):
            spin(20)
        with region("short"):
            spin(5)
    assert p.regions["time_ns"].to_dict() == pytest.approx({"long": 20e6, "short": 5e6}, rel=0.02)


def test_triton_and_torch_compile(torch):
    """torch.compile writes Triton kernels, and Triton's launcher launches them."""
    function = torch.compile(lambda x: (x.sin() + 1).square())
    vector = torch.ones(2**26, device="cuda")
    function(vector)
    with profile() as p:
        for _ in range(20):
            function(vector)
    ((name, count),) = calls(p).items()
    assert name.startswith("triton_")
    assert count == 20
    assert p.kernels.loc[name, "busy_pct"] > 80


def test_jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    function, vector = jax.jit(lambda x: jax.numpy.sin(x) + 1), jax.numpy.ones(2**26)
    function(vector).block_until_ready()
    with profile() as p:
        for _ in range(20):
            vector = function(vector)
    ((name, count),) = calls(p).items()
    assert count == 20
    assert p.kernels.loc[name, "busy_pct"] > 80
