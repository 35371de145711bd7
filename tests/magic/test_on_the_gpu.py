"""Regions, lines and the report, against what the simulated GPU plants."""

import pytest

from tests.support.notebook import Kernel
from tests.support.simulator import SimulatedGpu

pytestmark = pytest.mark.simulator

SET_UP = """
%load_ext ze_streamer_magic
import asyncio, threading
from ze_streamer_magic import profile, region
from tests.workloads.level_zero import Client
gpu = Client()
gpu.kernel("big"), gpu.kernel("small")
def big(): gpu.launch("big", groups=64)
def small(): gpu.launch("small", groups=32)
def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""
LOOP = """\
for _ in range(3):
    big()
    on_a_thread(small)
for _ in iter(lambda: small(), None):
    pass
gpu.synchronize()"""


@pytest.fixture(scope="module")
def kernel(simulator, tmp_path_factory):
    rules = "64:20000:80:10,32:4000:20:60,0:3000:50:30"
    gpu = SimulatedGpu(tmp_path_factory.mktemp("gpu"), "bmg", kernels=rules)
    kernel = Kernel(tmp_path_factory.mktemp("notebook"), gpu.environment)
    assert kernel.run(SET_UP).status == "ok"
    yield kernel
    kernel.close()


def run(kernel, cell):
    reply = kernel.run(cell)
    assert (reply.status, reply.stderr) == ("ok", ""), reply.tracebacks
    return reply


def test_regions_follow_the_launch_on_any_thread(kernel):
    """Nothing synchronises, so the kernels run after their regions have ended."""
    reply = run(
        kernel,
        "%%gpumetrics -o p\nwith region('step'):\n    big()\n"
        "    with region('backward'):\n        on_a_thread(small)\n"
        "on_a_thread(region('worker')(small))\nsmall()",
    )
    assert kernel.value("p.regions.calls.to_dict()") == {"step": 2, "step/backward": 1, "worker": 1}
    assert kernel.value("p.regions.time_ns.tolist()") == pytest.approx([24e6, 4e6, 4e6], abs=2000)
    assert kernel.value("p.regions.eu_active_pct.tolist()") == pytest.approx([70, 20, 20], abs=1)
    assert "backward" in reply.displays[0]["text/plain"]


def test_tasks_that_take_turns_keep_their_own_regions(kernel):
    run(
        kernel,
        "%%gpumetrics -o p --quiet\nasync def work(launch, n):\n    for _ in range(n):\n"
        "        await asyncio.sleep(0)\n        launch()\n"
        "await asyncio.gather(region('a')(work)(big, 2), region('b')(work)(small, 3))",
    )
    assert kernel.value("p.regions[['entries', 'calls']].values.tolist()") == [[1, 2], [1, 3]]


@pytest.mark.parametrize(
    "cell",
    [
        f"%%gpumetrics -o p --lines\n{LOOP}",
        "with profile(lines=True) as p:\n    " + LOOP.replace("\n", "\n    "),
    ],
    ids=["magic", "with"],
)
def test_lines_follow_the_launch_on_any_thread(kernel, cell):
    run(kernel, cell)
    assert kernel.value("p.lines.source.tolist()") == cell.splitlines()
    assert kernel.value("p.lines.calls.tolist()") == [0, 0, 3, 3, 1, 0, 0]
    assert kernel.value("p.lines.eu_active_pct.dropna().to_dict()") == pytest.approx(
        {3: 80, 4: 20, 5: 20}, abs=1
    )


def test_a_loops_iterator_keeps_its_own_launches(kernel):
    body = "for i, _ in enumerate(small() for _ in 'abc'):\n    if i: continue\n    big()"
    run(kernel, f"%%gpumetrics -o p --lines --quiet --repeat 2\n{body}")
    assert kernel.value("p.lines.calls.tolist()") == [0, 6, 0, 2]


def test_dpnp_launches_find_their_line_and_region(kernel):
    run(kernel, "import dpnp\nx = dpnp.ones(1000)\n(x + x, dpnp.sin(x))\nx.sycl_queue.wait()")
    body = "for _ in range(4):\n    y = x + x\nwith region('sine'):\n    z = dpnp.sin(x)"
    run(kernel, f"%%gpumetrics -o p --lines --quiet\n{body}")
    assert kernel.value("p.lines.calls.tolist()") == [0, 0, 4, 0, 1]
    assert kernel.value("p.regions.calls.to_dict()") == {"sine": 1}


@pytest.mark.parametrize("option", ["--device 99", "--group Nonesuch"])
def test_an_unknown_device_or_group_is_a_bad_option(kernel, option):
    reply = kernel.run(f"%%gpumetrics {option}\nprint('ran')")
    assert (reply.status, reply.stdout) == ("error", "")
    assert option.split()[1] in reply.stderr


def test_interrupts_at_random_moments_leave_the_next_cell_right(kernel):
    run(kernel, "%%gpumetrics\nbig()")
    for delay_s in (0, 0.002, 0.01, 0.02, 0.04, 0.06, 0.09, 0.15, 0.3):
        # The timer stands in for the user, and the sleep catches it if the cell is over first.
        kernel.run(
            "import os, signal, time\nruns = 0\n"
            f"threading.Timer({delay_s}, os.kill, [os.getpid(), signal.SIGINT]).start()\n"
            "if get_ipython().run_cell('%%gpumetrics\\nruns += 1\\nbig()').success: time.sleep(5)"
        )
        assert kernel.value("runs") <= 1
        run(kernel, "%%gpumetrics -o p --quiet\nsmall()")
        assert kernel.value("(p.kernels.calls.to_dict(), p.partial)") == ({"small": 1}, False)
        assert kernel.value("float(p.kernels.eu_active_pct['small'])") == pytest.approx(20, abs=1)


def test_work_before_an_error_is_kept(kernel):
    assert kernel.run("%%gpumetrics -o p\nbig()\n1/0").status == "error"
    assert kernel.value("(p.kernels.calls.to_dict(), p.partial)") == ({"big": 1}, True)


def test_the_report_is_static_and_leaves_matplotlib_alone(kernel):
    run(kernel, "import matplotlib.pyplot as plt\nplt.close(plt.figure())")
    state = "(plt.get_backend(), repr(plt.rcParams), plt.get_fignums())"
    before = kernel.value(state)
    reply = run(kernel, "%%gpumetrics\nbig()")
    table, chart = reply.displays
    assert (set(table), "image/png" in chart) == ({"text/plain", "text/html"}, True)
    assert "<script" not in table["text/html"]
    assert "<iframe" not in table["text/html"]
    assert not any(message["msg_type"] == "comm_open" for message in reply.messages)
    assert list(kernel.folder.iterdir()) == []
    assert kernel.value(state) == before


def test_the_report_needs_no_ipywidgets(notebook, gpu):
    kernel = notebook(gpu().environment)
    run(kernel, f"import sys\nsys.modules['ipywidgets'] = None\n{SET_UP}")
    assert "image/png" in run(kernel, "%%gpumetrics\nbig()").displays[-1]
