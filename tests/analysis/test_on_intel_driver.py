"""Twelve planted kernels of 8 µs to 2 ms, through the magic, Intel's driver and PTI."""

import pytest

from tests.workloads.planted import KERNELS, RULES

SETUP = """
%load_ext ze_streamer_magic
import random, time
from tests.workloads.level_zero import Client
from tests.workloads.planted import KERNELS

gpu = Client()

def one_pass():
    for kernel in KERNELS:
        gpu.launch(kernel.name, groups=kernel.groups)
        until = time.perf_counter() + random.uniform(0, 40e-6)
        while time.perf_counter() < until:
            pass
    gpu.synchronize()

one_pass()
"""


@pytest.mark.simulator
@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_the_twelve_kernels_come_back_as_planted(gpu, notebook, model):
    kernel = notebook(gpu(model=model, kernels=RULES).environment)
    assert kernel.run(SETUP).status == "ok"
    reply = kernel.run("%%gpumetrics -o run --quiet\nfor _ in range(100):\n    one_pass()")
    assert reply.status == "ok", reply.tracebacks

    table = kernel.value("run.kernels.fillna(-100).to_dict()")
    assert [table["calls"][each.name] for each in KERNELS] == [100] * 12
    for measure in ("active_pct", "stall_pct"):
        errors = [
            abs(table[f"eu_{measure}"][each.name] - getattr(each, measure)) for each in KERNELS
        ]
        assert sum(errors) / len(errors) <= 0.5, errors
        assert max(errors) <= 2, errors
