"""`gpumetrics run` on OpenCL programs."""

import signal
import sys

import pytest

from tests.support.profiled import calls
from ze_streamer_magic import load

pytestmark = pytest.mark.opencl
SET_UP = """clGetDeviceIDs clCreateContext clCreateCommandQueue clCreateProgramWithSource
clBuildProgram clCreateKernel clCreateBuffer clSetKernelArg"""
KNOWN_CALLS = dict.fromkeys([*SET_UP.split(), "clFlush", "clFinish", "clEnqueueReadBuffer"], 1)


@pytest.fixture
def run(tmp_path):
    def run(device, *command, options=()):
        path = tmp_path / "run.gpumetrics"
        gpumetrics = [sys.executable, "-m", "ze_streamer_magic", "run", "--save", path, *options]
        return device.run([*gpumetrics, "--", *command]), load(path)

    return run


def test_api_calls_are_the_programs_own(runtime, run, native_program):
    outcome, profile = run(runtime, native_program, "250", options=["--api"])

    assert (outcome.returncode, outcome.stdout) == (0, "250\n")
    assert "Core Busy" in outcome.stderr
    assert calls(profile) == {"increment": 250}
    assert profile.api_calls["calls"].to_dict() == KNOWN_CALLS | {"clEnqueueNDRangeKernel": 250}
    recording = profile._analysis.recording
    made_by = recording.api_calls["start_ns"][recording.launches["api_call"]]
    assert (made_by == recording.launches["call_ns"]).all()


def test_a_loader_without_layers_is_no_obstacle(pocl, run, native_program):
    _, profile = run(pocl, "env", "-u", "OPENCL_LAYERS", native_program, "5")

    assert calls(profile) == {"increment": 5}
    assert profile.api_calls.empty


@pytest.mark.parametrize("ending", ["abort", "abort_later"])
def test_what_ended_before_a_crash_is_kept(pocl, run, native_program, ending):
    outcome, profile = run(pocl, native_program, "50", ending)

    assert outcome.returncode == -signal.SIGABRT
    assert calls(profile) == {"increment": 50}
    assert profile.partial


@pytest.mark.simulator
def test_work_that_the_program_does_not_wait_for_gets_its_counters(gpu, run, native_program):
    outcome, profile = run(gpu(kernels="1:2000:30:45"), native_program, "20", "exit")

    assert outcome.returncode == 0
    row = profile.kernels.loc["increment", ["calls", "eu_active_pct", "eu_stall_pct"]]
    assert list(row) == pytest.approx([20, 30, 45], abs=0.5)


def test_children_are_included_whether_started_or_forked(pocl, run, native_program):
    outcome, profile = run(pocl, "sh", "-c", '"$0" 3 & "$0" 10 fork; wait', native_program)

    assert sorted(outcome.stdout.split()) == ["10", "10", "3"]
    assert calls(profile) == {"increment": 23}
    assert set(profile.samples["device"]) == {"cpu"}


def test_a_runtime_starts_only_once_the_program_starts_it(pocl, run):
    code = (
        "from tests.workloads.opencl import Client\n"
        "print('libpocl' in open('/proc/self/maps').read())\n"
        "client = Client(); client.launch('add', 4); print(client.read())"
    )

    outcome, profile = run(pocl, sys.executable, "-c", code)

    assert outcome.stdout.split() == ["False", "4"]
    assert calls(profile) == {"add": 1}
