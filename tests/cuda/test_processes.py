"""What depends on the state of a process, on a real NVIDIA GPU: each test starts its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.profiled import calls, notes, profiles

pytestmark = pytest.mark.gpu
CHECKOUT = Path(__file__).parents[2]


class ThisMachine:
    def python(self, code, **variables):
        code = f"from tests.cuda.workloads import *\n{code}"
        return subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | variables,
            cwd=CHECKOUT,
            capture_output=True,
            text=True,
            timeout=90,
        )


def run(code, **variables):
    pytest.importorskip("cupy")
    return profiles(ThisMachine(), code, **variables)


@pytest.mark.parametrize("mode", ["stream", "stalls"])
def test_a_cell_starts_no_driver_and_its_forks_can_use_the_gpu(mode):
    _, first_use = run(f"""
        import ctypes
        with profile(mode={mode!r}):
            pass
        NOT_INITIALIZED = 3
        count = ctypes.byref(ctypes.c_int())
        assert ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(count) == NOT_INITIALIZED
        with profile(mode={mode!r}):
            if not os.fork():
                spin(1)
                import cupy
                cupy.cuda.Device().synchronize()
                os._exit(0)
            assert os.wait()[1] == 0
            spin(20)
    """)
    assert calls(first_use) == {"spin": 1}


def test_a_cell_creates_no_context():
    run("""
        import ctypes
        driver, flags, is_active = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_int()
        assert not driver.cuInit(0)
        for mode in ("stream", "stalls"):
            with profile(mode=mode):
                pass
        driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active))
        assert not is_active.value
    """)


def test_torch_profiler_before_after_and_inside_a_cell():
    pytest.importorskip("torch")
    before, after, around = run("""
        import torch
        torch.zeros(1, device="cuda"), spin(0)

        def torch_profile():
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as peer:
                spin(30)
                torch.cuda.synchronize()
            (event,) = [each for each in peer.key_averages() if each.key == "spin"]
            assert abs(event.device_time_total - 30_000) < 100, event

        for _ in range(2):
            with profile():
                spin(20)
            torch_profile()
        with profile():
            spin(20)
            torch_profile()
    """)
    for each in (before, after, around):
        assert each.kernels.loc["spin", "time_ns"] == pytest.approx(20e6, rel=0.002)
        assert each.kernels.loc["spin", "coverage_pct"] > 99
    assert "torch.profiler" in notes(around)


def test_counters_held_by_another_process_leave_the_times():
    held, held_stalls, freed = run("""
        import subprocess
        code = "import ze_streamer_magic as z\\nwith z.profile(): print(), input()"
        holder = subprocess.Popen(
            [sys.executable, "-uc", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holder.stdout.readline()
        with profile():
            spin(10)
        with profile(mode="stalls"):
            spin(10)
        holder.communicate(b"\\n")
        with profile():
            spin(10)
    """)
    for p in (held, held_stalls):
        assert "another program holds the counters" in notes(p)
        assert p.kernels.loc["spin", "time_ns"] == pytest.approx(10e6, rel=0.01)
        assert p.kernels["eu_active_pct"].isna().all()
    assert freed.kernels["eu_active_pct"].notna().all()


def test_samples_lost_to_a_frozen_sampler_are_reported_and_later_ones_kept():
    (p,) = run("""
        import psutil
        spin(0)
        with profile(period="100us"):
            (sampler,) = [each for each in psutil.Process().children() if "cuda" in each.cmdline()]
            spin(2500)
            time.sleep(0.1)
            sampler.suspend()
            time.sleep(1.5)
            sampler.resume()
    """)
    assert "samples were lost" in notes(p)
    assert 20 < p.kernels.loc["spin", "coverage_pct"] < 90
    assert p.samples["end_ns"].max() >= p.launches["end_ns"].max()


def test_visible_devices_are_followed():
    listed = subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv"], text=True)
    hidden, chosen = run(
        f"""
        with profile():
            pass
        os.environ["CUDA_VISIBLE_DEVICES"] = {listed.split()[-1]!r}
        with profile():
            spin(10)
        """,
        CUDA_VISIBLE_DEVICES="",
    )
    assert hidden.samples.empty
    assert chosen.kernels.loc["spin", "coverage_pct"] > 99


def test_the_magic_in_a_real_kernel(notebook):
    pytest.importorskip("cupy")
    kernel = notebook()
    kernel.run(f"import sys; sys.path.insert(0, {str(CHECKOUT)!r})")
    kernel.run("%load_ext ze_streamer_magic\nfrom tests.cuda.workloads import known_kernels")
    reply = kernel.run(
        "%%gpumetrics -o p --lines\nstep = known_kernels()\nfor _ in range(3): step()\n42"
    )
    assert (reply.status, reply.results, reply.stderr) == ("ok", ["42"], "")
    assert any("fma_loop" in each.get("text/html", "") for each in reply.displays)
    assert any("image/png" in each for each in reply.displays)
    assert kernel.value("p.notes") == []
    assert kernel.value("float(p.kernels.loc['fma_loop', 'eu_active_pct'])") > 90
    assert kernel.value("int(p.lines['calls'].iloc[-2])") == 9
