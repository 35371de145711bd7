"""Each obstacle is named with its fix, in a cell and by the doctor, and the cell still runs."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.profiled import calls, notes, profiles
from ze_streamer_magic.backends.level_zero import causes, system

pytestmark = pytest.mark.simulator
LAUNCH = 'with profile(): Client().launch("gemm")'
WITHOUT_PTI = """
from ze_streamer_magic.backends.level_zero import pti_files
pti_files._folders = lambda: [pti_files.Path({folder!r})]
"""


def doctor(device, **options):
    return device.run([sys.executable, "-m", "ze_streamer_magic", "doctor"], **options)


def assert_times_only(profile):
    gemm = profile.kernels.loc["gemm"]
    assert (gemm["calls"], gemm["sample_count"]) == (1, 0)
    assert gemm["time_ns"] == pytest.approx(200_000, abs=1000)
    assert gemm[["eu_active_pct", "eu_stall_pct", "eu_idle_pct"]].isna().all()


def without(prefix, device, tmp_path):
    """Variables that hide some of Intel's libraries."""
    for folder in device.environment["LD_LIBRARY_PATH"].split(":"):
        for library in Path(folder).glob("*.so*"):
            if not library.name.startswith(prefix):
                (tmp_path / library.name).symlink_to(library)
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def test_a_sound_machine_has_no_problem(gpu):
    outcome = doctor(gpu("bmg"))

    assert outcome.returncode == 0, outcome.stdout
    assert "B580 Graphics delivers samples" in outcome.stdout


@pytest.mark.parametrize(
    ("model", "switch"),
    [("tgl", "dev.i915.perf_stream_paranoid"), ("bmg", "dev.xe.observation_paranoid")],
)
def test_a_locked_switch_is_named_for_the_driver_in_use(gpu, model, switch):
    device = gpu(model, paranoid=1)
    (profile,) = profiles(device, LAUNCH)
    outcome = doctor(device)

    assert_times_only(profile)
    assert outcome.returncode == 1
    for text in (notes(profile), outcome.stdout):
        assert f"sudo sysctl {switch}=0" in text
        assert text.count("paranoid") == 1


def test_a_locked_switch_of_another_gpu_is_not_blamed(monkeypatch):
    """The simulator has one kernel driver at a time."""
    cards = [system.Card(Path("a"), "0000:00:02.0", "i915"), system.Card(Path("b"), "B", "xe")]
    monkeypatch.setattr(system, "intel_cards", lambda: cards)
    monkeypatch.setattr(system, "sysctl", lambda name: int("i915.perf" in name))

    assert "i915.perf_stream_paranoid" in causes.stream_refused("A", "0000:00:02.0", 100_000)
    assert "paranoid" not in causes.stream_refused("B", "B", 100_000)


@pytest.mark.parametrize("model", ["tgl", "bmg"])
@pytest.mark.parametrize(("missing", "other"), [("libigdmd", "libigdml"), ("libigdml", "libigdmd")])
def test_a_missing_metrics_library_is_named(gpu, tmp_path, model, missing, other):
    device = gpu(model)
    variables = without(missing, device, tmp_path)
    (profile,) = profiles(device, LAUNCH, env=variables)

    assert_times_only(profile)
    for text in (notes(profile), doctor(device, env=variables).stdout):
        assert f"{missing}.so.1" in text
        assert "apt-get install intel-metrics" in text
        assert other not in text
        assert "sysctl" not in text


def test_a_library_installed_meanwhile_is_used_by_the_next_cell(gpu, simulator, tmp_path):
    device = gpu()
    before, after = profiles(
        device,
        f"""
        import shutil
        {LAUNCH}
        shutil.copy({str(simulator / "metrics/libigdmd.so.1")!r}, {str(tmp_path)!r})
        {LAUNCH}
        """,
        env=without("libigdmd", device, tmp_path),
    )

    assert_times_only(before)
    assert after.kernels.loc["gemm", "eu_active_pct"] == pytest.approx(10, abs=2)


def test_metrics_libraries_that_load_but_do_not_work_are_named(gpu, simulator, tmp_path):
    """With the variable set, the driver then lists no GPU at all."""
    device = gpu()
    variables = without("libigdmd", device, tmp_path)
    shutil.copy(simulator / "metrics/libigdml.so.1", tmp_path / "libigdmd.so.1")
    (profile,) = profiles(device, LAUNCH, env=variables)

    assert_times_only(profile)
    assert "metrics libraries do not know this GPU" in notes(profile)


def test_counters_held_by_another_program_are_named(gpu):
    device = gpu(oa_busy=1)
    (profile,) = profiles(device, LAUNCH)

    assert_times_only(profile)
    for text in (notes(profile), doctor(device).stdout):
        assert "another program is sampling" in text
        assert "sysctl" not in text


@pytest.mark.parametrize("library", ["libze_loader", "libze_intel_gpu"])
def test_a_missing_loader_or_driver_is_named(gpu, tmp_path, library):
    device = gpu()
    variables = without(library, device, tmp_path)
    (profile,) = profiles(device, "with profile(): ran = True\nassert ran", env=variables)

    for text in (notes(profile), doctor(device, env=variables).stdout):
        assert f"{library}.so.1, is missing" in text
        assert "apt-get install libze1" in text


def test_a_mask_that_hides_the_gpu_is_named(gpu):
    (profile,) = profiles(gpu(), "with profile(): pass", env={"ZE_AFFINITY_MASK": "7"})

    assert "ZE_AFFINITY_MASK=7" in notes(profile)


def test_a_render_node_that_is_absent_or_closed_is_named(monkeypatch, tmp_path):
    node = tmp_path / "renderD128"
    monkeypatch.setattr(system, "intel_cards", lambda: [system.Card(node, "", "xe")])
    assert "--device /dev/dri" in causes.no_gpu()

    # Nothing is closed to root, who may be running this test.
    monkeypatch.setattr(causes.os, "access", lambda path, mode: mode == causes.os.F_OK)
    assert f"no access to {node}.\nRun: sudo usermod -aG render" in causes.no_gpu()


def test_without_pti_there_is_a_timeline_and_the_way_to_kernel_names(gpu, tmp_path):
    (profile,) = profiles(
        gpu(kernels="64:20000:70:20"),
        WITHOUT_PTI.format(folder=str(tmp_path))
        + 'with profile(): client = Client(); client.launch("gemm"); client.synchronize()',
    )

    assert calls(profile) == {}
    assert profile.samples["eu_active_pct"].max() == pytest.approx(70, abs=0.5)
    assert profile.kernels.loc["(unattributed)", "eu_active_pct"] > 0
    assert "pip install --upgrade intel-pti" in notes(profile)


def test_a_pti_that_cannot_load_says_why(gpu, tmp_path):
    (tmp_path / "pti").mkdir()
    for library in Path(sys.prefix, "lib").glob("libpti_view.so*"):
        (tmp_path / library.name).symlink_to(library)
    (tmp_path / "pti/libpti.so").symlink_to(Path(sys.prefix, "lib/pti/libpti.so"))

    (profile,) = profiles(gpu(), WITHOUT_PTI.format(folder=str(tmp_path)) + LAUNCH)

    assert "libxptifw.so: cannot open" in notes(profile)


def test_a_driver_without_introspection_is_not_given_to_pti(gpu, tmp_path):
    """PTI would abort at the first launch. The stand-in answers as it does on such a driver."""
    functions = "SetCallbacks SetTimestampCallback Enable Disable GetNextRecord GetApiIdName"
    source = "".join(
        f"void ptiView{name}(void) {{ __builtin_trap(); }}" for name in functions.split()
    )
    source += "void ptiFlushAllViews(void) {} int ptiViewGPULocalAvailable(void) { return 52; }"
    device = gpu()
    (tmp_path / "pti").mkdir()
    for name in ("libpti_view.so.1", "libpti_view.so.1.2.0", "pti/libpti.so"):
        device.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / name], input=source, check=True)

    (profile,) = profiles(device, WITHOUT_PTI.format(folder=str(tmp_path)) + LAUNCH)

    assert "driver 24.09 or later" in notes(profile)
    assert len(profile.samples)


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ("group='Nope'", {}, "no metric group 'Nope'. Choose one with --group: ComputeBasic"),
        ("device=3", {}, "There is no device 3. Choose from: 0 (Intel"),
        ("device='0.1'", {}, "There is no device 0.1"),
        ("", {"PTI_DEVICE_ID": "2"}, "no device 2, which PTI_DEVICE_ID names"),
    ],
)
def test_an_unknown_group_or_device_stops_the_cell(gpu, options, variables, message):
    (valid,) = profiles(
        gpu(),
        f"""
        try:
            with profile({options}): sys.exit("the body ran")
        except ze_streamer_magic.GpuMetricsError as error:
            assert {message!r} in str(error), error
        with profile(device="0.0", group="computebasic"): Client().launch("gemm")
        """,
        env=variables,
    )

    assert valid.kernels.loc["gemm", "sample_count"] > 0


def test_gpuinfo_gives_devices_groups_and_metrics_as_frames(gpu, notebook):
    kernel = notebook(gpu("mtl").environment)
    kernel.run("%load_ext ze_streamer_magic")

    reply = kernel.run("info = %gpuinfo\ninfo")

    assert "ComputeBasic" in reply.outputs[-1].data["text/html"]
    assert kernel.value("info.devices.index[0]") == "0"
    assert kernel.value("info.groups['group'].tolist()") == ["ComputeBasic"]
    combine = kernel.value("info.metrics.set_index('metric')['combine'].to_dict()")
    expected = {"XveActive": "mean", "GpuTime": "sum", "AvgGpuCoreFrequencyMHz": "mean"}
    expected |= {"XveAvgIpcRate": "mean", "QueryBeginTime": "none", "ReportReason": "none"}
    assert combine.items() >= expected.items()
    assert kernel.value("bool(info.findings['ok'].all())")
