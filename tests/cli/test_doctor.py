"""`gpumetrics info`, and the check that owners of an Intel GPU run."""

import re
import sys

import pytest

from tests.support.simulated_demo import PLANTED

pytestmark = pytest.mark.simulator
COMMAND = [sys.executable, "-m", "ze_streamer_magic"]


def verdicts(device):
    outcome = device.run([*COMMAND, "doctor", "--hardware"])
    found = re.findall(r"^\[(ok|problem)\] +(.*?):", outcome.stdout, re.MULTILINE)
    assert len(found) >= 14, outcome.stdout + outcome.stderr
    return outcome, {subject for verdict, subject in found if verdict == "problem"}


def test_the_simulator_meets_every_assumption_but_that_kernels_compute(gpu):
    outcome, problems = verdicts(gpu("bmg", kernels=f"{PLANTED},0:2000:30:40"))

    assert problems == {"Kernels' results"}, outcome.stdout
    assert outcome.returncode == 1


def test_a_gpu_whose_counters_mean_something_else_is_found_out(gpu):
    outcome, problems = verdicts(gpu("tgl", kernels="4096:2000:5:80,0:2000:70:10"))

    assert problems == {"Kernels' results", "Kernels' character"}, outcome.stdout


def test_info_lists_groups_and_their_metrics(gpu):
    device = gpu("bmg")

    overview = device.run([*COMMAND, "info"])
    metrics = device.run([*COMMAND, "info", "--group", "computebasic"])
    unknown = device.run([*COMMAND, "info", "--group", "Nope"])

    assert re.search(r"0 +ComputeBasic +\d\d", overview.stdout)
    assert re.search(r"^XVE_STALL +percent", metrics.stdout, re.MULTILINE)
    assert unknown.returncode == 2
    assert "There are: ComputeBasic" in unknown.stderr


def test_the_simulated_demo_is_labelled_and_gives_what_was_planted(gpu):
    outcome = gpu().run([sys.executable, "-m", "tests.support.simulated_demo"])

    assert outcome.stdout.startswith("SIMULATED")
    assert re.search(r"^gemm +10 .* 82\.0 .* 14\.0 ", outcome.stdout, re.MULTILINE)
