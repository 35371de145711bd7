"""Query mode for OpenCL kernels, through Intel's OpenCL driver, against planted truth."""

import pytest

from tests.opencl.support import CpuRuntime, build_native, profiles
from tests.query.test_values import PLANTED, assert_planted, run
from tests.support.profiled import calls, notes
from tests.workloads.planted import RULES

pytestmark = pytest.mark.simulator
ONCE_EACH = """
from tests.workloads.planted import KERNELS
names = [kernel.name for kernel in KERNELS if kernel.name != "add"]
def once_each(client):
    for kernel in KERNELS:
        client.launch(kernel.name, groups=kernel.groups)

for properties in 0, PROFILING, OUT_OF_ORDER:
    client = OpenCl(properties, names)
    with profile(mode="query"):
        once_each(client)
with profile(mode="query"):
    client.queue = cl.CommandQueue(client.context)
    once_each(client)
"""


@pytest.mark.parametrize(
    ("model", "query_us"), [("tgl", 40), ("mtl", 556), ("bmg", 556), ("lnl", 40)]
)
def test_twelve_kernels_launched_once_get_their_planted_values_on_any_queue(gpu, model, query_us):
    found = profiles(gpu(model, kernels=RULES, query_us=query_us), ONCE_EACH)

    assert len(found) == 4
    for profile in found:
        assert calls(profile) == dict.fromkeys(PLANTED.index, 1)
        assert_planted(profile)
        edges = profile.launches[["start_ns", "end_ns"]]
        assert profile.samples[edges.columns].to_numpy().tolist() == edges.to_numpy().tolist()
        (note,) = profile.notes
        assert "one at a time" in note


def test_frames_and_notes_are_those_of_level_zero(gpu):
    opencl, level_zero = profiles(
        gpu("bmg"),
        """
        client = OpenCl()
        with profile(mode="query"): client.launch("add")
        with profile(mode="query"): Client().launch("add")
        """,
    )

    assert opencl.notes == level_zero.notes
    assert set(opencl.samples) == set(level_zero.samples)
    assert set(opencl.kernels) == set(level_zero.kernels)
    assert opencl.kernels.loc["add", "device"] == "0"


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_threads_with_queues_of_their_own_get_their_own_values(gpu, model):
    (profile,) = profiles(
        gpu(model, kernels="10:100:10:5,20:100:20:5,30:100:30:5"),
        """
        def work(client, groups):
            for _ in range(100):
                client.launch(f"k{groups}", groups=groups)
        threads = [
            threading.Thread(target=work, args=[OpenCl(names=[f"k{groups}"]), groups])
            for groups in (10, 20, 30)
        ]
        with profile(mode="query"):
            [each.start() for each in threads], [each.join() for each in threads]
        """,
    )

    planted = profile.launches["kernel"].str[1:].astype(int)
    assert len(planted) == 300
    assert profile.samples["eu_active_pct"].to_numpy() == pytest.approx(planted, abs=0.1)


def test_thousands_of_launches_between_copies_are_all_measured(gpu):
    (profile,) = profiles(
        gpu("bmg", kernels="0:10:50:5", query_us=4),
        """
        client = OpenCl()
        with profile(mode="query"):
            for _ in range(2):
                for _ in range(2500): client.launch("add")
                client.read()
        """,
    )

    assert calls(profile) == {"add": 5000}
    assert list(profile.samples["eu_active_pct"]) == pytest.approx([50] * 5000, abs=0.5)
    assert profile.kernels.loc["clEnqueueReadBuffer", "calls"] == 2


@pytest.mark.parametrize("model", ["tgl", "bmg"])
def test_each_of_two_gpus_gives_its_own_values(gpu, model):
    both, second = profiles(
        gpu(model, gpus=2, kernels="1:500:20:5,2:500:70:5"),
        """
        first, second = OpenCl(), OpenCl(device=1)
        for device in None, 1:
            with profile(mode="query", device=device):
                first.launch("add", groups=1), second.launch("times", groups=2)
        """,
    )

    assert both.kernels["device"].to_dict() == {"add": "0", "times": "1"}
    assert both.kernels["eu_active_pct"].round().to_dict() == {"add": 20, "times": 70}
    assert second.kernels["eu_active_pct"].dropna().round().to_dict() == {"times": 70}


def test_the_magic_alternates_with_streaming(gpu, notebook):
    kernel = notebook(gpu(kernels="0:2000:60:25").environment)
    kernel.run("%load_ext ze_streamer_magic\nfrom tests.workloads.opencl import Client")

    for mode in ("query", "stream", "query"):
        body = "client = Client()\nevent = client.launch('add')"
        reply = kernel.run(f"%%gpumetrics -o p --mode {mode}\n{body}")

        assert reply.status == "ok"
        assert kernel.value("p.kernels.eu_active_pct.tolist()") == pytest.approx([60], abs=1)
        assert ("query mode" in str(reply.displays)) == (mode == "query")


@pytest.mark.parametrize(("model", "ending"), [("tgl", "wait"), ("bmg", "exit")])
def test_a_native_program_gets_its_planted_values(gpu, tmp_path, model, ending):
    program = build_native(tmp_path / "opencl")

    profile = run(gpu(model, kernels="1:12:15:75"), tmp_path, program, "20", ending)

    row = profile.kernels.loc["increment", ["calls", "eu_active_pct", "eu_stall_pct"]]
    assert list(row) == pytest.approx([20, 15, 75], abs=1)
    assert len(profile.samples) == 20
    assert "one at a time" in notes(profile)


def test_dpnp_on_opencl_is_measured(gpu):
    (profile,) = profiles(
        gpu("bmg", kernels="0:100:60:25"),
        """
        import dpnp
        x = dpnp.ones(10_000, dtype="i4", device="opencl:gpu")
        with profile(mode="query"):
            for _ in range(5): x * x
        """,
    )

    multiply = profile.kernels.filter(like="multiply", axis=0).iloc[0]
    assert (multiply["calls"], multiply["coverage_pct"]) == (5, 100), notes(profile)
    assert multiply["eu_active_pct"] == pytest.approx(60, abs=0.1)
    assert len(profile.notes) == 1


@pytest.mark.opencl
def test_another_device_has_times_and_a_note():
    (profile,) = profiles(
        CpuRuntime(),
        """
        with profile(mode="query"):
            client = OpenCl()
            client.launch("add", 3), client.launch("times", 5)
            assert client.read() == 15
        """,
    )

    assert calls(profile) == {"add": 1, "times": 1}
    assert (profile.kernels["time_ns"] > 0).all()
    assert "OpenCL launches there have times only" in notes(profile)
