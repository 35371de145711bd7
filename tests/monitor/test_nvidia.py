"""The monitor and the energy counter on a real NVIDIA GPU, against nvidia-smi."""

import subprocess
import time
from contextlib import closing

import pytest

import ze_streamer_magic
from ze_streamer_magic.collect.monitor import Monitor

pytestmark = pytest.mark.gpu
QUERY = "utilization.gpu,clocks.sm,memory.used,memory.total,power.draw,temperature.gpu"


def nvidia_smi():
    command = ["nvidia-smi", "--id=0", f"--query-gpu={QUERY}", "--format=csv,noheader,nounits"]
    return [float(value) for value in subprocess.check_output(command, text=True).split(",")]


@pytest.fixture
def load():
    """A function that queues some seconds of steady work."""
    torch = pytest.importorskip("torch")
    matrix = torch.randn(8192, 8192, device="cuda")
    matrix @ matrix
    yield lambda seconds: [(matrix @ matrix).shape for _ in range(int(seconds * 45))]
    torch.cuda.synchronize()


def test_the_figures_agree_with_nvidia_smi(load):
    load(6)
    time.sleep(2.5)
    with closing(Monitor(1)) as monitor:
        (ours, *_), notes = next(iter(monitor))
    theirs = nvidia_smi()

    print("ours", ours, "nvidia-smi", theirs)
    assert notes == []
    assert ours.busy_pct == pytest.approx(theirs[0], abs=2)
    assert ours.clock_mhz == pytest.approx(theirs[1], rel=0.05)
    assert ours.memory_used_bytes / 2**20 == pytest.approx(theirs[2], abs=2)
    assert ours.memory_total_bytes / 2**20 == pytest.approx(theirs[3], abs=1)
    assert ours.power_w == pytest.approx(theirs[4], rel=0.05)
    assert ours.temperature_c == pytest.approx(theirs[5], abs=3)


def test_joules_agree_with_nvidia_smis_power(load):
    with ze_streamer_magic.profile(quiet=True) as profile:
        load(5)
        time.sleep(2.5)
        watts = nvidia_smi()[4]

    seconds = (profile.samples["end_ns"].max() - profile.samples["start_ns"].min()) / 1e9
    print("joules", profile.joules, "seconds", seconds, "nvidia-smi's watts", watts)
    assert profile.joules == pytest.approx(watts * seconds, rel=0.1)
