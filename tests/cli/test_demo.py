"""`gpumetrics demo`, and the example kernels behind it."""

import sys

import pytest

from tests.opencl.support import REGISTRATIONS, CpuRuntime, profiles
from tests.support.profiled import calls
from ze_streamer_magic import load
from ze_streamer_magic.demo import RECORDING

DEMO = [sys.executable, "-m", "ze_streamer_magic", "demo"]
PNG = b"\x89PNG"
NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}
EACH_TEN_TIMES = {"gemm": 10, "triad": 10, "row_sums": 10}


@pytest.mark.opencl
def test_the_demo_runs_on_the_cpu(tmp_path):
    outcome = CpuRuntime().run([*DEMO, "--cpu", "--save", "demo.gpumetrics"], cwd=tmp_path)

    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert "Core busy" in outcome.stdout
    assert "equal numpy's" in outcome.stdout
    assert (tmp_path / "gpumetrics-demo.png").read_bytes().startswith(PNG)
    profile = load(tmp_path / "demo.gpumetrics")
    assert calls(profile) == EACH_TEN_TIMES
    assert (profile.kernels.loc[list(EACH_TEN_TIMES), "busy_pct"] > 0).all()


@pytest.mark.simulator
def test_a_gpu_is_preferred_and_its_wrong_results_fail_the_demo(gpu, tmp_path):
    """The simulated GPU computes nothing."""
    device = gpu("bmg", kernels="1:3000:2:3,0:2000:60:30")
    with_cpu = {"OCL_ICD_FILENAMES": REGISTRATIONS["pocl"].read_text().strip(), **NO_CUDA}

    checked = device.run(DEMO, cwd=tmp_path, env=with_cpu)
    unchecked = device.run([*DEMO, "--no-check", "--save", "d"], cwd=tmp_path, env=NO_CUDA)

    assert checked.returncode == 1
    assert "Wrong results on Intel" in checked.stderr
    assert unchecked.returncode == 0
    assert "not checked" in unchecked.stdout
    active = load(tmp_path / "d").kernels["eu_active_pct"]
    assert list(active[["gemm", "triad", "row_sums"]]) == pytest.approx([60, 60, 2], abs=0.5)


@pytest.mark.opencl
@pytest.mark.parametrize(
    ("fault", "cause"), [("OCL_ICD_VENDORS", "lists no device"), ("PATH", "in a trial")]
)
def test_without_a_working_runtime_a_recording_is_shown_as_such(tmp_path, fault, cause):
    """PoCL aborts its process if it finds no linker."""
    (empty := tmp_path / "empty").mkdir()
    broken = {fault: str(empty), "POCL_CACHE_DIR": str(tmp_path / "cache"), **NO_CUDA}

    outcome = CpuRuntime().run(DEMO, cwd=tmp_path, env=broken)

    assert outcome.returncode == 0
    assert cause in outcome.stderr
    assert "apt-get install pocl-opencl-icd" in outcome.stderr
    assert outcome.stdout.startswith("Nothing was measured here. This is a bundled recording")
    assert repr(load(RECORDING)) in outcome.stdout
    assert (tmp_path / "gpumetrics-demo.png").read_bytes().startswith(PNG)


@pytest.mark.opencl
@pytest.mark.parametrize("chart", ["chart.csv", "missing/chart.png"])
def test_a_bad_chart_name_is_refused_before_any_work(tmp_path, chart):
    outcome = CpuRuntime().run([*DEMO, "--chart", chart], cwd=tmp_path)

    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert chart in outcome.stderr


@pytest.mark.opencl
def test_the_kernels_can_be_run_one_by_one():
    (profile,) = profiles(
        CpuRuntime("intel"),
        """
        from ze_streamer_magic.demo import example_kernels
        kernels = example_kernels(cpu=True)
        with profile():
            kernels.gemm()
            for groups in (1, 3, 256):
                kernels.row_sums(groups)
        kernels.check()
        """,
    )

    assert calls(profile) == {"gemm": 1, "row_sums": 3}
