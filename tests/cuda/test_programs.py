"""The shell's commands, on a real NVIDIA GPU."""

import shutil
import subprocess
import sys

import pytest

from tests.cuda.test_stalls import assert_copy_waits_at_its_store
from tests.cuda.workloads import SOURCE
from tests.support.profiled import calls, notes
from ze_streamer_magic import load

pytestmark = pytest.mark.gpu
KERNELS = {"fma_loop": 5, "stream_copy": 5, "spin": 1}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    path = tmp_path_factory.mktemp("cuda") / "kernels"
    subprocess.run(["nvcc", "-arch=native", "-lineinfo", "-o", path, SOURCE], check=True)
    return path


def gpumetrics(*arguments, **options):
    command = [sys.executable, "-m", "ze_streamer_magic", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, **options)


@pytest.fixture
def run(tmp_path):
    def run(*arguments, status=0):
        outcome = gpumetrics("run", "--save", tmp_path / "run.gpumetrics", *arguments)
        assert outcome.returncode == status, outcome.stderr
        return load(tmp_path / "run.gpumetrics")

    return run


@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), ("without-waiting", 3), ("reset", 0), ("killed", -9)]
)
def test_a_native_program_however_it_ends(run, program, ending, status):
    p = run("--", program, ending, status=status)
    assert calls(p) == KERNELS
    assert p.kernels.loc["fma_loop", "eu_active_pct"] > 90
    assert p.kernels.loc["spin", "time_ns"] == pytest.approx(50e6, rel=0.002)
    assert p.launches.groupby("kind", observed=True)["bytes"].sum()[["fill", "copy"]].tolist() == [
        2**30,
        2**20,
    ]
    assert p.partial == (ending == "killed")


def test_a_native_programs_api_calls(run, program):
    counts = run("--api", "--", program).api_calls["calls"]
    known = {"cudaMalloc": 2, "cudaMemset": 1, "cudaMemcpy": 1, "cudaLaunchKernel": 11}
    assert counts[list(known)].to_dict() == known


def test_a_program_keeps_its_own_torch_profiler(run):
    pytest.importorskip("torch")
    code = (
        "import torch; x = torch.ones(8, device='cuda')\n"
        "with torch.profiler.profile() as peer: x.sin_(); torch.cuda.synchronize()\n"
        "assert any(0 < each.device_time_total < 1000 for each in peer.key_averages())"
    )
    p = run("--", sys.executable, "-c", code)
    assert sum(calls(p).values()) == 1
    assert "another profiler started" in notes(p)


def test_doctor():
    outcome = gpumetrics("doctor")
    assert "delivers samples" in outcome.stdout
    assert "[ok]      CUDA tracing: CUPTI" in outcome.stdout


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("without-waiting", 3), ("reset", 0)])
def test_a_native_programs_stalls(run, program, ending, status):
    p = run("--mode", "stalls", "--", program, ending, status=status)
    assert calls(p) == KERNELS
    assert_copy_waits_at_its_store(p)


def test_demo(tmp_path):
    outcome = gpumetrics("demo", "--save", "demo.gpumetrics", cwd=tmp_path)
    assert "All three results equal numpy's." in outcome.stdout, outcome.stderr
    p = load(tmp_path / "demo.gpumetrics")
    assert calls(p) == {"gemm": 10, "triad": 10, "row_sums": 10}
    assert p.kernels.loc["row_sums", "eu_idle_pct"] > 90
