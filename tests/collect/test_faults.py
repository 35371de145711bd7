"""Whatever fails, the code runs once, nothing hangs or leaks, and the next run profiles."""

import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.processes import assert_ends
from tests.support.profiled import calls, notes, profiles
from ze_streamer_magic.backends.level_zero import binding

pytestmark = pytest.mark.simulator
RULES = "64:4000:70:20"

# Every Python process loads this, the sampler too. While the file exists, the function that it
# names fails, at once or after so many calls.
FAULT_INJECTOR = """
import pathlib
from collections import Counter
from ze_streamer_magic.backends.level_zero import binding

real, fault, made = binding._loader, pathlib.Path(__file__).with_name("fault"), Counter()

class Loader:
    def __getattr__(self, function):
        name, spared = fault.read_text().split() if fault.exists() else ("", 0)
        made[function] += function == name
        if function == name and made[function] > int(spared):
            return lambda *arguments: 0x70000001
        return getattr(real(), function)

binding._loader = Loader
"""


def assert_whole(profile):
    assert (profile.notes, profile.partial) == ([], False)
    assert calls(profile) == {"gemm": 1}
    assert profile.kernels.loc["gemm", "eu_active_pct"] == pytest.approx(70, abs=0.5)


def test_each_driver_call_may_fail(gpu, tmp_path):
    declarations = Path(binding.__file__).with_suffix(".cdef").read_text()
    # The others are called only to word a failure, or for a driver that started without metrics.
    functions = re.findall(r"^int (ze(?!DevicePci|DriverGetExt)\w+)", declarations, re.MULTILINE)
    faults = [f"{function} 0" for function in functions]
    later = ["zetMetricStreamerReadData 12", "zetMetricGroupCalculateMetricValues 8"]
    later.append("zeDeviceGetGlobalTimestamps 15")
    (tmp_path / "sitecustomize.py").write_text(FAULT_INJECTOR)
    device = gpu(kernels=RULES)

    runs = profiles(
        device,
        f"""
        import sitecustomize
        from ze_streamer_magic.collect.sampler import close_samplers
        client = Client()
        for fault in {faults + later}:
            close_samplers()
            sitecustomize.fault.write_text(fault)
            with profile():
                client.launch("gemm")
                time.sleep(0.5 if fault in {later} else 0)
            sitecustomize.fault.unlink()
            with profile():
                client.launch("gemm")
        """,
        env={"PYTHONPATH": f"{tmp_path}:{device.environment['PYTHONPATH']}"},
    )

    assert len(functions) >= 16
    assert len(device.truth()) == len(runs) == 2 * len(faults + later)
    for fault, failed, recovered in zip(faults + later, runs[::2], runs[1::2], strict=True):
        assert "Run: " in notes(failed), fault
        assert "Profiling failed" not in notes(failed), fault
        assert_whole(recovered)
        if fault in later:
            assert failed.partial, fault
    assert any(len(failed.samples) for failed in runs[-2 * len(later) :: 2])


@pytest.mark.parametrize(("signal_name", "cause"), [("KILL", "Killed"), ("STOP", "did not answer")])
def test_the_sampler_may_die_or_freeze(gpu, signal_name, cause):
    struck, later = profiles(
        gpu(kernels=RULES),
        f"""
        from ze_streamer_magic.collect import sampler
        client = Client()
        with profile():
            client.launch("early"); time.sleep(0.5)
            os.kill(sampler_pid(), signal.SIG{signal_name})
            usual, sampler.DRIVER_PATIENCE_S = sampler.DRIVER_PATIENCE_S, 0.5
            client.launch("late")
        sampler.DRIVER_PATIENCE_S = usual
        with profile():
            client.launch("gemm")
        """,
    )

    assert struck.partial
    assert cause in notes(struck)
    assert calls(struck) == {"early": 1, "late": 1}
    assert struck.kernels.loc["early", "eu_active_pct"] == pytest.approx(70, abs=0.5)
    assert struck.kernels["eu_active_pct"].isna()["late"]
    assert_whole(later)


def test_a_sampler_that_died_between_cells_is_replaced(gpu):
    runs = profiles(
        gpu(kernels=RULES),
        """
        client = Client()
        for _ in range(2):
            with profile():
                client.launch("gemm")
            os.kill(sampler_pid(), signal.SIGKILL)
            time.sleep(0.2)
        """,
    )

    for profile in runs:
        assert_whole(profile)


def test_forked_workers_disturb_nothing(gpu):
    runs = profiles(
        gpu(kernels=RULES),
        """
        import multiprocessing
        client = Client()
        for _ in range(2):
            with profile():
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    client.launch("gemm")
                    assert pool.map(abs, [-1, -2]) == [1, 2]
                if not (child := os.fork()):
                    import atexit
                    atexit._run_exitfuncs()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        """,
    )

    for profile in runs:
        assert_whole(profile)


def test_two_notebooks_take_turns_on_one_gpu(gpu, notebook):
    device = gpu(kernels=RULES)
    first, second = notebook(device.environment), notebook(device.environment)
    for kernel in (first, second):
        kernel.run("from tests.workloads.level_zero import Client; client = Client()")
        kernel.run("%load_ext ze_streamer_magic")
    cell = "%%gpumetrics -o p --quiet\nclient.launch('gemm')"
    active = "float(p.kernels.loc['gemm', 'eu_active_pct'])"

    holding = first.submit(
        f"{cell}\nimport os, time; print('holding', flush=True)\n"
        "while not os.path.exists('done'): time.sleep(0.05)"
    )
    first.wait_for_output(holding, "holding")
    second.run(cell)
    (first.folder / "done").touch()
    first.wait(holding)

    assert "another program is sampling" in second.value("p.notes[0]")
    assert second.value("p.kernels['calls'].to_dict()") == {"gemm": 1}
    assert first.value(active) == pytest.approx(70, abs=0.5)
    assert first.value("p.kernels['calls'].to_dict()") == {"gemm": 1, "(unattributed)": 0}
    second.run(cell)
    assert second.value(active) == pytest.approx(70, abs=0.5)


def test_a_full_temporary_folder_keeps_what_was_read(gpu):
    """A limit on the size of files stands in for the disk."""
    device = gpu(kernels="64:4000:70:20,65:1:50:20")
    outcome = device.python(
        """
        import psutil, time
        import ze_streamer_magic
        from tests.workloads.level_zero import Client
        client = Client()
        client.kernel("gemm"), client.kernel("tiny")
        client.launch("tiny", 65); client.synchronize()
        with ze_streamer_magic.profile(quiet=True) as p:
            for process in [psutil.Process(), *psutil.Process().children()]:
                process.rlimit(psutil.RLIMIT_FSIZE, (2**21, 2**21))
            client.launch("gemm"); time.sleep(1.5)
            for _ in range(400):
                for _ in range(100): client.launch("tiny", 65)
                client.synchronize()
        assert p.partial and abs(p.kernels.loc["gemm", "eu_active_pct"] - 70) < 0.5
        assert 10_000 < p.kernels.loc["tiny", "calls"] < 40_000
        print(*p.notes, sep="\\n")
        """,
        env={"FAKE_I915_TRUTH": "/dev/null"},
    )

    assert outcome.returncode == 0, outcome.stderr
    assert "Cannot write temporary files" in outcome.stdout
    assert "Tracing stopped early" in outcome.stdout


def test_200_runs_leave_nothing_behind(gpu, tmp_path):
    outcome = gpu(kernels="64:300:70:20").python(
        """
        import glob, os, psutil, stat, tempfile
        import ze_streamer_magic
        from tests.workloads.level_zero import Client
        client = Client()

        def spools():
            return glob.glob(f"{tempfile.gettempdir()}/gpumetrics-*")

        def run():
            with ze_streamer_magic.profile(quiet=True) as p:
                client.launch("gemm")
                (spool,) = spools()
                assert stat.S_IMODE(os.stat(spool).st_mode) == 0o700
            assert p.kernels.loc["gemm", "calls"] == 1 and p.kernels.loc["gemm", "sample_count"]

        def census():
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            return spools(), [(each.pid, each.num_threads(), each.num_fds()) for each in processes]

        def megabytes():
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            return sum(each.memory_info().rss for each in processes) / 2**20

        run(), run()
        before, size = census(), megabytes()
        for _ in range(200):
            run()
        assert census() == before, (census(), before)
        assert not spools() and megabytes() < size + 40, (size, megabytes())
        """,
        env={"TMPDIR": str(tmp_path)},
    )

    assert outcome.returncode == 0, outcome.stderr


def test_the_sampler_ends_and_tidies_up_when_its_parent_is_killed(gpu, tmp_path):
    """A forked child outlives the parent, and holds the sampler's channel open."""
    device = gpu(kernels=RULES)
    code = (
        "import os, sys, ze_streamer_magic\n"
        "with ze_streamer_magic.profile():\n"
        "    if os.fork(): print('profiling', flush=True)\n"
        "    sys.stdin.read(); os._exit(0)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = device.environment | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        samplers = [child for child in children if "sampler_process" in " ".join(child.cmdline())]
        assert samplers

        parent.kill()
        for sampler in samplers:
            assert_ends(sampler)

    assert not list(tmp_path.glob("gpumetrics-*"))
    assert_whole(*profiles(device, 'with profile(): Client().launch("gemm")'))


def test_a_module_of_the_users_does_not_reach_the_sampler(gpu, tmp_path):
    (tmp_path / "select.py").write_text("raise SystemExit('the user's file ran')")

    (profile,) = profiles(
        gpu(kernels=RULES),
        f'import select; os.chdir({str(tmp_path)!r})\nwith profile(): Client().launch("gemm")',
    )

    assert_whole(profile)


def test_the_next_run_removes_only_the_folder_of_a_killed_one(gpu, tmp_path):
    """Query mode has no sampler process, which would have tidied up."""
    device, variables = gpu(), {"TMPDIR": str(tmp_path)}
    (tmp_path / "gpumetrics-results").mkdir()
    enter = (
        "import os, ze_streamer_magic\nwith ze_streamer_magic.profile(mode='query', quiet=True):"
    )
    device.python(f"{enter} os.kill(os.getpid(), 9)", env=variables)
    assert len(list(tmp_path.glob("gpumetrics-*"))) == 2

    inner = f"subprocess.run([sys.executable, '-c', {enter + ' pass'!r}], check=True)"
    outcome = device.python(
        f"import glob, subprocess, sys\n{enter} {inner}; print(len(glob.glob('gpumetrics-*')))",
        env=variables,
        cwd=tmp_path,
    )

    assert outcome.stdout == "2\n", outcome.stderr
    assert [path.name for path in tmp_path.glob("gpumetrics-*")] == ["gpumetrics-results"]
