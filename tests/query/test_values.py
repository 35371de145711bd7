"""Query mode against planted truth, through each client and front end."""

import sys

import pandas as pd
import pytest

from tests.support.profiled import calls, notes, profiles
from tests.workloads.level_zero import ENTRY_POINTS
from tests.workloads.planted import KERNELS, RULES
from ze_streamer_magic import load

pytestmark = pytest.mark.simulator
PLANTED = pd.DataFrame(KERNELS).set_index("name")
ONCE_EACH = """
from tests.workloads.planted import KERNELS
client = Client()
with profile(mode="query"):
    for kernel in KERNELS:
        client.launch(kernel.name, kernel.groups)
"""


def assert_planted(profile):
    kernels = profile.kernels.loc[PLANTED.index]
    stretch = kernels["avg_ns"] / (1000 * PLANTED["duration_us"])
    for measure in ("active_pct", "stall_pct"):
        found, planted = kernels[f"eu_{measure}"], PLANTED[measure]
        assert ((found - planted).abs() <= 1).all(), found
        assert ((found * stretch - planted).abs() < 0.05).all(), found
    assert (kernels["coverage_pct"] == 100).all()


@pytest.mark.parametrize(
    ("model", "query_us"), [("tgl", 40), ("mtl", 556), ("bmg", 40), ("bmg", 556), ("lnl", 556)]
)
def test_twelve_kernels_launched_once_get_their_planted_values(gpu, model, query_us):
    """Intel's example of unitrace on hardware has a query that outlasts its kernel by 556 us."""
    (profile,) = profiles(gpu(model, kernels=RULES, query_us=query_us), ONCE_EACH)

    assert calls(profile) == dict.fromkeys(PLANTED.index, 1)
    assert_planted(profile)
    kernels = profile.kernels.loc[PLANTED.index]
    assert kernels["GpuTime"].to_numpy() == pytest.approx(kernels["time_ns"])
    assert kernels["GpuCoreClocks"].to_numpy() == pytest.approx(1.3 * kernels["time_ns"], rel=0.01)
    assert kernels["clock_mhz"].to_numpy() == pytest.approx(1300, abs=2)
    edges = ["start_ns", "end_ns"]
    assert profile.samples[edges].to_numpy().tolist() == profile.launches[edges].to_numpy().tolist()
    (note,) = profile.notes
    assert "one at a time" in note


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_every_entry_point_on_every_list_is_measured(gpu, model):
    count = 3 * len(ENTRY_POINTS)
    rules = ",".join(f"{groups}:300:{groups}:5" for groups in range(10, 10 + count))
    (profile,) = profiles(
        gpu(model, kernels=rules),
        """
        from tests.workloads.level_zero import ENTRY_POINTS
        client, numbers = Client(), itertools.count(10)
        regular, done = client.regular_list(), client.event()
        done.signal()
        with profile(mode="query"):
            for commands in client, client.immediate_list(in_order=False), regular:
                for via, groups in zip(ENTRY_POINTS, numbers):
                    signal = client.event() if groups % 2 else None
                    commands.launch(f"k{groups}", groups, via=via, signal=signal, wait=done)
            regular.execute(), regular.synchronize(), regular.destroy()
        """,
    )

    expected = {f"k{groups}": groups for groups in range(10, 10 + count)}
    assert profile.kernels["eu_active_pct"].to_dict() == pytest.approx(expected, abs=0.1)
    assert len(profile.notes) == 1


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_threads_with_queues_of_their_own_get_their_own_values(gpu, model):
    (profile,) = profiles(
        gpu(model, kernels="10:100:10:5,20:100:20:5,30:100:30:5"),
        """
        client = Client()
        def work(commands, groups):
            for _ in range(100):
                commands.launch(f"k{groups}", groups)
        threads = [
            threading.Thread(target=work, args=[client.immediate_list(), groups])
            for groups in (10, 20, 30) if client.kernel(f"k{groups}")
        ]
        with profile(mode="query"):
            [each.start() for each in threads], [each.join() for each in threads]
        """,
    )

    planted = profile.launches["kernel"].str[1:].astype(int)
    assert len(planted) == 300
    assert profile.samples["eu_active_pct"].to_numpy() == pytest.approx(planted, abs=0.1)


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_dpnp_alternates_with_streaming_in_a_notebook(gpu, notebook, model):
    """SYCL records command lists on the first, and has several immediate ones on the second."""
    kernel = notebook(gpu(model, kernels="0:1000:60:25").environment)
    kernel.run("%load_ext ze_streamer_magic\nimport dpnp\nx = dpnp.ones(10_000, dtype='f4')")

    for mode in ("query", "stream", "query"):
        body = "for _ in range(5): total = float((x * 2 + 1).sum())"
        reply = kernel.run(f"%%gpumetrics -o p --mode {mode}\n{body}")
        kernel.run("k = p.kernels.query('kind == \"kernel\"')")

        assert reply.status == "ok"
        assert kernel.value("k.eu_active_pct.tolist()") == pytest.approx([60] * 3, abs=2)
        assert ("query mode" in str(reply.displays)) == (mode == "query")
        assert "no counters" not in kernel.value("str(p.notes)")
    assert kernel.value("k.coverage_pct.tolist()") == [100] * 3


def run(device, tmp_path, *command):
    path = tmp_path / "run.gpumetrics"
    options = ["run", "--mode", "query", "--save", path, "--"]
    outcome = device.run([sys.executable, "-m", "ze_streamer_magic", *options, *command])
    assert outcome.returncode == 0, outcome.stderr
    return load(path)


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_native_program_gets_its_planted_values(gpu, sequence, tmp_path, model):
    profile = run(gpu(model, kernels=RULES), tmp_path, sequence, "1")

    assert_planted(profile)
    assert "Graphics · query mode" in repr(profile)


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_a_sycl_program_that_never_waits_is_measured(gpu, tmp_path, model):
    code = "import dpnp\nx = dpnp.ones(64, dtype='i4')\nfor _ in range(5): x * x"

    profile = run(gpu(model), tmp_path, sys.executable, "-c", code)

    multiply = profile.kernels.filter(like="multiply", axis=0).iloc[0]
    assert (multiply["calls"], multiply["coverage_pct"]) == (5, 100), notes(profile)
    assert multiply["eu_stall_pct"] == pytest.approx(40, abs=0.1)
