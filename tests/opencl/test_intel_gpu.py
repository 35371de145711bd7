"""Intel's real OpenCL driver on the simulated GPU, against what was planted."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from tests.opencl.support import IMPORTS, profiles
from tests.support.profiled import calls
from ze_streamer_magic.tap.log import read_logs

pytestmark = pytest.mark.simulator
RULES = "64:4000:70:20,65:2000:15:60,66:3000:40:35"
PLANTED = {"add": [70, 20], "times": [15, 60]}
WORK = """
def work(client, rounds=7):
    for _ in range(rounds):
        client.launch("add", groups=64)
        client.launch("times", groups=65)
"""


def assert_planted(profile, planted=PLANTED):
    for name, ratios in planted.items():
        measured = profile.kernels.loc[name, ["eu_active_pct", "eu_stall_pct"]]
        assert list(measured) == pytest.approx(ratios, abs=0.5)
    assert set(profile.samples["device"]) == set(profile.launches["device"]) == {"0"}
    assert not profile.partial


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_pyopencl_gives_the_planted_ratios(gpu, model):
    found = profiles(
        gpu(model, kernels=RULES),
        WORK
        + """
with profile():
    work(OpenCl())
for client in OpenCl(), OpenCl(PROFILING):
    with profile():
        work(client)
""",
    )

    for profile in found:
        assert calls(profile) == {"add": 7, "times": 7}
        assert_planted(profile)
        assert list(profile.kernels["avg_ns"][:2]) == pytest.approx([4e6, 2e6], abs=1000)


@pytest.mark.parametrize(("model", "wrap_bits"), [("tgl", 32), ("tgl", 36), ("bmg", 32)])
def test_times_hold_through_a_wrap_and_under_drift(gpu, model, wrap_bits):
    """Launches go on until the timer has wrapped, and each queues for up to a second."""
    wrap, ticks_per_s = 2**wrap_bits, 19_200_000
    start_ticks = wrap - 3 * ticks_per_s
    device = gpu(model, kernels="0:50000:70:20", drift_ppm=200, start_ticks=start_ticks)

    (profile,) = profiles(
        device,
        """
        with profile(device="cpu"):  # without counters, which take time to start
            client = OpenCl(PROFILING)
            for _ in range(4):
                for _ in range(20): client.launch("add")
                client.queue.finish()
        """,
    )

    truth = device.truth()
    for edge in ("start_ns", "end_ns"):
        assert (profile.launches[edge] - truth[edge]).abs().max() < 50_000


def test_a_mixed_cell_gives_one_table(gpu):
    (profile,) = profiles(
        gpu("bmg", kernels=RULES),
        WORK
        + """
client, level_zero = OpenCl(), Client()
with profile(api=True):
    for _ in range(3):
        work(client, 2)
        client.queue.finish()
        level_zero.launch("gemm", 66)
        level_zero.synchronize()
""",
    )

    assert calls(profile) == {"add": 6, "times": 6, "gemm": 3}
    assert_planted(profile, PLANTED | {"gemm": [40, 35]})
    counts = profile.api_calls["calls"]
    assert (counts["clEnqueueNDRangeKernel"], counts["zeCommandListAppendLaunchKernel"]) == (12, 3)


def test_each_kernels_code_is_caught_once_at_its_address(gpu, tmp_path):
    device = gpu("bmg")

    device.python(
        IMPORTS
        + WORK
        + f"""
from pathlib import Path
from ze_streamer_magic.backends.opencl import BACKEND
from ze_streamer_magic.options import Options
client, tracer = OpenCl(), BACKEND.tracer(Options(mode="stalls"), Path({str(tmp_path)!r}))
tracer.start()
work(client, 3)
client.queue.finish()
tracer.stop()
""",
        check=True,
    )

    (log,) = read_logs(tmp_path, "opencl")
    caught = list(log.code())
    assert [name for name, _, _ in caught] == ["add", "times"]
    for (name, address, binary), entry in zip(caught, device.truth()["entry"], strict=False):
        code = ELFFile(io.BytesIO(binary)).get_section_by_name(f".text.{name}")
        assert (entry - address) % 2**32 < code.data_size


@pytest.mark.parametrize("mode", ["stream", "query"])
def test_a_cancelled_launch_has_no_times_and_an_empty_one_is_none(gpu, mode):
    (profile,) = profiles(
        gpu("bmg", kernels=RULES),
        f"""
        client = OpenCl()
        gate = cl.UserEvent(client.context)
        with profile(mode={mode!r}):
            client.launch("add", groups=0), client.launch("add", groups=64).wait()
            client.launch("times", wait_for=[gate])
            gate.set_status(-1)
        """,
    )

    launches = profile.launches
    assert list(launches.loc[launches["counted"], "kernel"]) == ["add"]
    assert list(launches.loc[~launches["counted"], "kernel"]) == ["times"]
    assert_planted(profile, {"add": PLANTED["add"]})
