"""Whatever keeps queries from working, the cell runs, times are shown and the cause is named."""

import subprocess
import sys

import pytest

from tests.level_zero.test_obstacles import assert_times_only, without
from tests.support.profiled import calls, notes, profiles

pytestmark = pytest.mark.simulator
LAUNCH = 'with profile(mode="query"): Client().launch("gemm")\n'
MODULES = "from ze_streamer_magic.backends.level_zero import devices, queries, query_switch\n"


def assert_measured(profile):
    assert profile.kernels.loc["gemm", "eu_stall_pct"] == pytest.approx(40, abs=0.1)


@pytest.mark.parametrize(
    ("model", "setting", "cause"),
    [
        ("tgl", "paranoid", "sudo sysctl dev.i915.perf_stream_paranoid=0"),
        ("bmg", "paranoid", "sudo sysctl dev.xe.observation_paranoid=0"),
        ("bmg", "oa_busy", "another program is sampling"),
    ],
)
def test_refused_counters_are_named_and_a_later_cell_gets_them(gpu, model, setting, cause):
    repair = f"del os.environ['FAKE_I915_{setting.upper()}']\n"
    refused, repaired = profiles(gpu(model, **{setting: 1}), LAUNCH + repair + LAUNCH)

    assert_times_only(refused)
    (note,) = refused.notes
    assert cause in note
    assert_measured(repaired)


def test_a_missing_library_is_named_and_used_once_installed(gpu, simulator, tmp_path):
    device = gpu("bmg")
    library = simulator / "metrics/libigdml.so.1"
    install = f"import shutil; shutil.copy({str(library)!r}, {str(tmp_path)!r})\n"

    before, after = profiles(
        device, LAUNCH + install + LAUNCH, env=without("libigdml", device, tmp_path)
    )

    assert_times_only(before)
    assert "apt-get install intel-metrics-library" in notes(before)
    assert_measured(after)


def test_a_library_that_crashes_ends_only_the_trial_process(gpu, tmp_path):
    device = gpu()
    variables = without("libigdmd", device, tmp_path)
    source = "void OpenAdapterGroup(void) { __builtin_trap(); }"
    command = ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libigdmd.so.1"]
    subprocess.run(command, input=source, text=True, check=True)

    (profile,) = profiles(device, LAUNCH, env=variables)

    assert_times_only(profile)
    assert "ended a trial process" in notes(profile)


def test_a_held_stall_stream_does_not_hang_the_cell(gpu):
    holder = (
        "import sys, ze_streamer_magic\n"
        "with ze_streamer_magic.profile(mode='stalls', quiet=True): print(flush=True); input()"
    )
    held, freed = profiles(
        gpu("bmg"),
        MODULES
        + f"from subprocess import *\nholder = Popen([sys.executable, '-c', {holder!r}], 0, None,"
        + " PIPE, PIPE)\nholder.stdout.readline()\nquery_switch.PATIENCE_S = 1\n"
        + LAUNCH
        + "holder.communicate(b'\\n')\nquery_switch.PATIENCE_S = 60\n"
        + LAUNCH,
    )

    assert_times_only(held)
    assert "another program samples stalls" in notes(held)
    assert_measured(freed)


def test_a_driver_without_the_switch_needs_the_variable(gpu):
    code = MODULES + "devices.Gpu.metrics_switch = None\n" + LAUNCH

    (unset,) = profiles(gpu(), code)
    (preset,) = profiles(gpu(), code, env={"ZET_ENABLE_METRICS": "1"})

    assert_times_only(unset)
    assert "restart Python with ZET_ENABLE_METRICS=1" in notes(unset)
    assert_measured(preset)


def test_lost_reports_and_launches_past_the_limit_are_counted_and_never_zero(gpu):
    (profile,) = profiles(
        gpu(lose_every=3),
        MODULES
        + "queries.QUERY_LIMIT = 6\nclient = Client()\n"
        + 'with profile(mode="query"): [client.launch(f"k{n}") for n in range(8)]',
    )

    assert len(calls(profile)) == 8
    assert sorted(profile.kernels["eu_stall_pct"].dropna().index) == ["k0", "k1", "k3", "k4"]
    assert "2 lost by the driver" in notes(profile)
    assert "limit of 6 launches" in notes(profile)


def test_a_bad_group_or_device_stops_the_cell_and_a_good_one_is_taken(gpu):
    (profile,) = profiles(
        gpu(),
        """
        import pytest
        from ze_streamer_magic.errors import OptionError
        causes = {"--group: ComputeBasic": {"group": "Nope"}, "no device 3": {"device": 3}}
        for cause, options in causes.items():
            with pytest.raises(OptionError, match=cause), profile(mode="query", **options):
                os._exit(1)
        with profile(mode="query", group="computebasic", device="0.0"): Client().launch("gemm")
        """,
    )

    assert_measured(profile)


def test_a_bad_group_keeps_a_program_from_starting(gpu):
    options = ["run", "--mode", "query", "--group", "Nope", "--", "echo", "ran"]

    outcome = gpu().run([sys.executable, "-m", "ze_streamer_magic", *options])

    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert "has no metric group 'Nope'" in outcome.stderr
