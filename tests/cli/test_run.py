"""`gpumetrics run` on unmodified programs."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.profiled import calls, notes
from tests.workloads.planted import KERNELS, RULES
from ze_streamer_magic import load

pytestmark = pytest.mark.simulator
RUN = [sys.executable, "-m", "ze_streamer_magic", "run"]
CLIENT = "from tests.workloads.level_zero import Client\nimport os, sys\nclient = Client()\n"


def run(device, tmp_path, *command, **options):
    path = tmp_path / "run.gpumetrics"
    outcome = device.run([*RUN, "--save", path, "--", *command], **options)
    return outcome, load(path)


def errors(profile):
    planted = {kernel.name: kernel.active_pct for kernel in KERNELS}
    return (profile.kernels.loc[list(planted), "eu_active_pct"] - list(planted.values())).abs()


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_native_program_gives_the_planted_values(gpu, sequence, tmp_path, model):
    outcome, profile = run(gpu(model, kernels=RULES), tmp_path, sequence, "500")

    assert outcome.returncode == 0
    assert outcome.stdout.startswith('{"launches": 6000')
    assert outcome.stderr.startswith(profile.to_text())
    assert calls(profile) == {kernel.name: 500 for kernel in KERNELS}
    assert errors(profile).mean(skipna=False) <= 0.5
    assert errors(profile).max() <= 2


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_python_program_on_sycl_is_traced(gpu, tmp_path, model):
    code = "import dpnp\nx = dpnp.ones(64, dtype='i4')\nfor _ in range(5): x * x"

    outcome, profile = run(gpu(model), tmp_path, sys.executable, "-c", code)

    assert outcome.returncode == 0, outcome.stderr
    assert [count for name, count in calls(profile).items() if "multiply" in name] == [5]


def test_children_are_included(gpu, sequence, tmp_path):
    _, profile = run(gpu(), tmp_path, "sh", "-c", f"{sequence} 2 & {sequence} 3; wait")

    assert calls(profile) == {kernel.name: 5 for kernel in KERNELS}


def test_workers_that_fork_before_using_the_gpu_are_included(gpu, tmp_path):
    code = (
        "import multiprocessing\n"
        "from tests.workloads.level_zero import Client\n"
        "def work(): client = Client(); client.launch('gemm'); client.synchronize()\n"
        "workers = [multiprocessing.get_context('fork').Process(target=work) for _ in range(2)]\n"
        "[each.start() for each in workers], [each.join() for each in workers]"
    )

    _, profile = run(gpu(), tmp_path, sys.executable, "-c", code)

    assert calls(profile) == {"gemm": 2}


def test_work_that_is_still_running_at_exit_is_counted(gpu, tmp_path):
    code = CLIENT + "for _ in range(5): client.launch('gemm')"

    _, profile = run(gpu(kernels="64:50000:70:20"), tmp_path, sys.executable, "-c", code)

    assert calls(profile) == {"gemm": 5}


def test_streams_arguments_descriptors_and_status_are_the_programs(gpu, tmp_path):
    reading, writing = os.pipe()
    script = f'cat; echo "$@"; echo theirs >&2; echo passed >&{writing}; exit 7'
    arguments = ["--top", "--", "$HOME; *"]

    outcome = gpu().run(
        [*RUN, "--quiet", "bash", "-c", script, "bash", *arguments],
        input="in\n",
        pass_fds=[writing],
    )

    os.close(writing)
    with os.fdopen(reading) as passed:
        assert passed.read() == "passed\n"
    assert (outcome.returncode, outcome.stderr) == (7, "theirs\n")
    assert outcome.stdout == "in\n--top -- $HOME; *\n"


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_what_was_recorded_before_a_crash_is_kept(gpu, tmp_path, number):
    code = CLIENT + "for _ in range(3): client.launch('gemm')\nclient.synchronize()\n"
    code += f"os.kill(os.getpid(), {int(number)})"

    outcome, profile = run(gpu(kernels="64:4000:70:20"), tmp_path, sys.executable, "-c", code)

    assert outcome.returncode == -number
    assert calls(profile) == {"gemm": 3}
    assert profile.kernels.loc["gemm", "eu_active_pct"] == pytest.approx(70, abs=0.5)
    assert profile.partial
    assert signal.strsignal(number) in notes(profile)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_program(gpu, number):
    code = (
        "import signal, sys\n"
        f"signal.signal({int(number)}, lambda *_: sys.exit(42))\n"
        "print(flush=True); signal.pause()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    command = [*RUN, sys.executable, "-c", code]
    with subprocess.Popen(command, env=gpu().environment, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)
        _, table = process.communicate()

    assert process.returncode == 42
    assert b"=== Device Metrics: ===" in table


def test_a_program_that_profiles_itself_is_not_disturbed(gpu, tmp_path):
    code = (
        CLIENT + "import ze_streamer_magic\nwith ze_streamer_magic.profile(): client.launch('gemm')"
    )

    outcome, profile = run(gpu(), tmp_path, sys.executable, "-c", code)

    assert "`gpumetrics run` is profiling this program" in outcome.stdout
    assert calls(profile) == {"gemm": 1}


def test_api_calls_equal_the_programs(gpu, sequence, tmp_path):
    gpu().run([*RUN, "--api", "--save", tmp_path / "a.gpumetrics", sequence, "10"], check=True)

    counts = load(tmp_path / "a.gpumetrics").api_calls["calls"]
    assert counts["zeCommandListAppendLaunchKernel"] == 120
    assert counts["zeKernelCreate"] == 12
    assert counts["zeModuleCreate"] == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message"),
    [
        ([], {}, 2, "Name a program"),
        (["no-such-program"], {}, 127, "Cannot run no-such-program"),
        (["/dev/null"], {}, 126, "Permission denied"),
        (["--group", "Nope", "echo", "ran"], {}, 2, "no metric group"),
        (["--save", "absent/a.csv", "echo", "ran"], {}, 2, "absent"),
        (["--save", "a.csv", "echo", "ran"], {"RANK": "1", "WORLD_SIZE": "2"}, 2, "{rank}"),
    ],
)
def test_a_bad_command_is_refused_before_anything_runs(
    gpu, tmp_path, arguments, variables, status, message
):
    outcome = gpu().run([*RUN, *arguments], env=variables, cwd=tmp_path)

    assert (outcome.returncode, outcome.stdout) == (status, "")
    assert message in outcome.stderr
    assert "Traceback" not in outcome.stderr


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs mpirun")
def test_two_ranks_share_one_gpu_and_give_a_joined_table(gpu, sequence, tmp_path):
    launcher = ["mpirun", "-n", "2", "--oversubscribe", "--bind-to", "none"]
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

    outcome = gpu(kernels=RULES).run(
        [*launcher, *RUN, "--save", "run-{rank}.gpumetrics", sequence, "200"],
        env=as_root,
        cwd=tmp_path,
    )

    assert outcome.returncode == 0, outcome.stderr
    assert "another program is sampling" in outcome.stderr
    kernels = load(tmp_path / "run-*.gpumetrics").kernels.query("name == 'gemm_up'")
    assert sorted(zip(kernels["rank"], kernels["calls"], strict=True)) == [(0, 200), (1, 200)]
    assert kernels["eu_active_pct"].tolist() == pytest.approx([92, 92], abs=0.5)
