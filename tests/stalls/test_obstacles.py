"""Whatever is missing, the rest is still shown, and the user is told the real cause."""

from pathlib import Path

import pytest

from tests.level_zero.test_obstacles import without
from tests.stalls.kernels import hot_spots
from tests.support.profiled import notes, profiles

pytestmark = pytest.mark.simulator
LAUNCH = """
client = Client()
client.kernel("gemm")
with profile(mode="stalls"):
    client.launch("gemm")
"""
STALLS = {"kernels": "0:4000:70:20", "stalls": "0:0:Active:25,0:0:SendStall:75"}
HOLDER = """
import sys, ze_streamer_magic
with ze_streamer_magic.profile(mode="stalls", quiet=True):
    print(flush=True)
    sys.stdin.read()
"""


def assert_stalls(profile):
    shares = {reason: share for (_, reason), share in hot_spots(profile.assembly("gemm")).items()}
    assert shares == pytest.approx({"Active": 25, "SendStall": 75}, abs=1)


def assert_code_only(profile):
    listing = profile.assembly("gemm")
    assert listing.frame[["samples", "active_pct", "stall_pct"]].isna().all(axis=None)
    assert "not measured" in str(listing) and "EOT" in str(listing)


def driver_without(piece, device, folder):
    """Variables for a copy of the driver that does not know one extension function.

    `piece` is one of those in which the driver compares that function's name.
    """
    libraries = device.environment["LD_LIBRARY_PATH"]
    driver = Path(libraries.split(":")[0], "libze_intel_gpu.so.1")
    known = driver.read_bytes()
    assert piece in known
    (folder / driver.name).write_bytes(known.replace(piece, piece.upper()))
    return {"LD_LIBRARY_PATH": f"{folder}:{libraries}"}


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("tgl", {}, "has no stall sampling"),
        ("mtl", {}, "has no stall sampling"),
        ("bmg", {"no_stall_sampler": 1}, "Linux 6.15"),
    ],
)
def test_without_stall_sampling_there_are_counters_and_code(gpu, model, settings, cause):
    (profile,) = profiles(gpu(model, kernels=STALLS["kernels"], **settings), LAUNCH)

    assert_code_only(profile)
    assert cause in notes(profile)
    assert profile.kernels.loc["gemm", "eu_active_pct"] == pytest.approx(70, abs=1)


def test_without_permission_the_switch_is_named(gpu):
    (profile,) = profiles(gpu("bmg", paranoid=1), LAUNCH)

    assert_code_only(profile)
    assert "sudo sysctl dev.xe.observation_paranoid=0" in notes(profile)
    assert "Linux" not in notes(profile)


def test_stalls_need_no_metrics_library(gpu):
    (profile,) = profiles(gpu("bmg", metrics="", **STALLS), LAUNCH)

    assert_stalls(profile)
    assert "intel-metrics-discovery" in notes(profile) and not profile.partial


def test_stalls_are_sampled_while_another_program_has_the_counters(gpu):
    (profile,) = profiles(gpu("bmg", oa_busy=1, **STALLS), LAUNCH)

    assert_stalls(profile)
    assert "another program is sampling" in notes(profile)


def test_an_overflow_is_reported(gpu):
    (profile,) = profiles(
        gpu("bmg", stall_records=102, **STALLS | {"kernels": "0:50000:70:20"}), LAUNCH
    )

    assert "stall samples were lost" in notes(profile)
    assert profile.kernels.loc["gemm", "main_stall"] == "SendStall"


def test_a_held_stream_is_named_and_the_next_cell_works(gpu):
    """The sampler is older than the holder, so it is opening the stream that never returns."""
    code = f"""
import subprocess
from ze_streamer_magic.collect import sampler
{LAUNCH}
holder = subprocess.Popen([sys.executable, "-c", {HOLDER!r}], stdin=-1, stdout=-1)
holder.stdout.readline()
patience, sampler.DRIVER_PATIENCE_S = sampler.DRIVER_PATIENCE_S, 1
{LAUNCH}
holder.communicate()
sampler.DRIVER_PATIENCE_S = patience
{LAUNCH}
"""
    _, held, after = profiles(gpu("bmg", **STALLS), code)

    assert "another program samples stalls" in notes(held)
    assert_code_only(held)
    assert_stalls(after)


def test_samples_outlive_the_sampler(gpu):
    code = LAUNCH + "    client.synchronize()\n    time.sleep(1)\n    os.kill(sampler_pid(), 9)"
    (profile,) = profiles(gpu("bmg", **STALLS), code)

    assert profile.partial
    assert_stalls(profile)


def test_another_programs_samples_are_left_out(gpu):
    """Its kernel has the same address as ours."""
    other = "from tests.workloads.level_zero import *; c = Client(); c.launch('x'); c.synchronize()"
    code = f"""{LAUNCH}
    client.synchronize()
    time.sleep(0.5)
    os.environ["FAKE_I915_STALLS"] = "0:0:SyncStall:100"
    assert not os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", {other!r}])
"""
    device = gpu("bmg", **STALLS)
    (profile,) = profiles(device, code)

    assert device.truth()["entry"].nunique() == 1
    assert_stalls(profile)
    assert "50% of the stall samples" in notes(profile)


def test_without_iga_there_are_offsets_and_reasons(gpu, tmp_path):
    device = gpu("bmg", **STALLS)
    (profile,) = profiles(device, LAUNCH, env=without("libiga64", device, tmp_path))

    assert_stalls(profile)
    assert "libiga64.so.2, is missing" in notes(profile)
    assert "SendStall" in str(profile.assembly("gemm"))


def test_a_driver_that_gives_no_address(gpu, tmp_path):
    device = gpu("bmg", **STALLS)
    variables = driver_without(b"lGetBase", device, tmp_path)
    (profile,) = profiles(device, LAUNCH, env=variables)

    assert_code_only(profile)
    assert "does not tell where kernels lie" in notes(profile)


def test_a_driver_that_gives_only_modules(gpu, tmp_path):
    device = gpu("bmg", **STALLS)
    variables = driver_without(b"zeIntelKernelGet", device, tmp_path)
    (profile,) = profiles(device, LAUNCH + '    client.launch("new")', env=variables)

    assert_stalls(profile)
    assert "built before profiling began" in notes(profile)
    assert "EOT" not in str(profile.assembly("gemm")) and "EOT" in str(profile.assembly("new"))
