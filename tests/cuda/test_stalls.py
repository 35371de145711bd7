"""`--mode stalls` on a real NVIDIA GPU."""

import pytest

from tests.cuda import workloads
from tests.support.profiled import calls, notes
from ze_streamer_magic import load, profile

pytestmark = pytest.mark.gpu


def assert_copy_waits_at_its_store(p):
    frame = p.assembly("stream_copy").frame
    hottest = frame.loc[frame["stall_pct"].idxmax()]
    assert hottest["instruction"].startswith("STG"), p.assembly("stream_copy")
    assert hottest["stall_pct"] > 70
    assert workloads.SOURCE.read_text().splitlines()[int(hottest["line"]) - 1].endswith("from[i];")
    assert p.kernels.loc["stream_copy", "main_stall"] == "long_scoreboard"


def test_a_copy_stalls_on_the_instruction_that_waits_for_its_load(tmp_path):
    pytest.importorskip("cupy")
    step = workloads.known_kernels()
    with profile(quiet=True):
        step()
    with profile(quiet=True, mode="stalls", save=tmp_path / "stalls.gpumetrics") as p:
        step()
    with profile(quiet=True) as following:
        step()
    assert calls(p) == {"fma_loop": 1, "few_blocks": 1, "stream_copy": 1}
    assert_copy_waits_at_its_store(load(tmp_path / "stalls.gpumetrics"))
    assert "either stalls or counters" in notes(p)
    assert following.kernels.loc["fma_loop", "eu_active_pct"] > 90


def test_code_loaded_between_cells_gets_its_samples_and_graphs_live_on():
    torch = pytest.importorskip("torch")
    vector, graph = torch.zeros(2**28, device="cuda"), torch.cuda.CUDAGraph()
    with profile(quiet=True):
        with torch.cuda.graph(graph):
            vector.add_(1)
        graph.replay()
    vector.erfinv()
    with profile(quiet=True, mode="stalls") as p:
        vector.erfinv()
    graph.replay()
    with profile(quiet=True) as following:
        graph.replay()
    assert p.assembly(p.kernels.index[0]).frame["samples"].sum() > 0, p.notes
    assert list(calls(following).values()) == [1]
    assert vector[0].item() == 3


def test_a_frameworks_own_kernels_are_disassembled():
    pytest.importorskip("torch")
    step = workloads.transformer()
    step()
    with profile(quiet=True, mode="stalls") as p:
        step()
    for label in p.kernels.index[p.kernels["kind"] == "kernel"][:8]:
        frame = p.assembly(label).frame
        assert frame["samples"].sum() > 0, p.notes
        assert (frame["instruction"] != "").all(), label


def test_earlier_work_that_still_runs_does_no_harm():
    pytest.importorskip("cupy")
    step = workloads.known_kernels()
    with profile(quiet=True):
        step()
    workloads.spin(3500)
    with profile(quiet=True, mode="stalls") as p:
        step()
    assert calls(p) == {"fma_loop": 1, "few_blocks": 1, "stream_copy": 1}, p.notes
