"""The simulated GPU and its workloads do what other tests rely on."""

import sys
import textwrap

import pytest

from tests.workloads import planted
from tests.workloads.level_zero import ENTRY_POINTS

pytestmark = pytest.mark.simulator
MODELS = ["tgl", "mtl", "bmg", "lnl"]
CLIENT = "from tests.workloads.level_zero import *; gpu = Client()\n"


def run_client(device, code):
    outcome = device.python(CLIENT + textwrap.dedent(code))
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


@pytest.mark.parametrize("model", MODELS)
def test_sequence_launches_the_planted_kernels(gpu, sequence, model):
    device = gpu(model, kernels=planted.RULES)

    device.run([sequence, "2"], check=True)

    truth = device.truth().eval("duration_us = (end_ns - start_ns) / 1000")
    launched = truth[["groups", "duration_us", "active", "stall"]].itertuples(index=False)
    assert list(launched) == [kernel[1:] for kernel in planted.KERNELS] * 2


@pytest.mark.parametrize("model", MODELS)
def test_the_client_launches_through_every_entry_point_on_every_list(gpu, model):
    device = gpu(model)

    run_client(
        device,
        """
        regular = gpu.regular_list()
        for commands in gpu, gpu.immediate_list(in_order=False), regular:
            for groups, via in enumerate(ENTRY_POINTS, 2):
                commands.launch("k", groups, via=via, signal=gpu.event() if groups % 2 else None)
            if commands is regular:
                regular.execute()
            commands.synchronize()
        gpu.destroy_kernel("k")
        """,
    )

    assert list(device.truth().groups) == list(range(2, 2 + len(ENTRY_POINTS))) * 3


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_gated_launch_starts_after_the_host_signals(gpu, model):
    device = gpu(model)

    signalled_ns = run_client(
        device,
        """
        import time
        gate, other = gpu.event(), gpu.immediate_list()
        other.copy(), other.fill(), other.synchronize()
        gpu.launch("k", 77, wait=gate)
        print(time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW))
        gate.signal()
        gpu.synchronize()
        """,
    )

    assert device.truth().query("groups == 77").start_ns.item() > int(signalled_ns)


def test_an_unused_device_has_an_empty_truth(gpu):
    assert gpu().truth().start_ns.empty


def test_dpnp_runs_without_the_environments_libraries_on_the_search_path(gpu):
    device = gpu()

    device.python("import dpnp; (dpnp.ones(4096) + 1).sycl_queue.wait()", check=True)

    assert sys.prefix + "/lib" not in device.environment["LD_LIBRARY_PATH"].split(":")
    assert len(device.truth()) > 0
