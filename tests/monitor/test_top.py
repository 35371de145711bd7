"""The live monitor, against Intel's real driver on the simulated GPU."""

import sys

import psutil
import pytest

from tests.support.processes import assert_ends
from tests.support.profiled import profiles
from ze_streamer_magic.recording.sensors import SensorReading
from ze_streamer_magic.views.document import as_text
from ze_streamer_magic.views.markup import as_html
from ze_streamer_magic.views.monitor import monitor_blocks

TOP = [sys.executable, "-m", "ze_streamer_magic", "top"]


def monitors(kernel):
    children = psutil.Process(kernel.pid).children()
    return [child for child in children if "collect.monitor" in " ".join(child.cmdline())]


@pytest.mark.simulator
def test_the_shell_shows_what_there_is_and_the_rest_as_absent(gpu):
    outcome = gpu("bmg").run([*TOP, "--once"])

    assert outcome.returncode == 0, outcome.stderr
    row = outcome.stdout.splitlines()[1]
    assert "Arc(TM) B580" in row
    assert "12,288" in row
    assert "1,300" in row
    assert row.split()[-3:-1] == ["absent", "absent"]


@pytest.mark.simulator
@pytest.mark.parametrize("model", ["bmg", "tgl"])
def test_a_cell_gets_its_joules_and_the_monitor_the_power(gpu, tmp_path, model):
    (counter := tmp_path / "energy").write_text("1000000000\n")

    (profile,) = profiles(
        gpu(model, energy=counter),
        f"""
        from ze_streamer_magic.backends.level_zero.sensors import SysmanSensors
        sensors = SysmanSensors()
        with profile():
            began, _ = time.monotonic(), sensors.read()
            time.sleep(1)
            with open({str(counter)!r}, "r+") as file:
                file.write("1042000000")
            (reading,) = sensors.read()
            assert 42 / (time.monotonic() - began) <= reading.power_w <= 42, reading
        """,
    )

    assert profile.joules == pytest.approx(42)


@pytest.mark.simulator
def test_the_live_view_blocks_neither_the_notebook_nor_a_profile(gpu, notebook):
    kernel = notebook(gpu("bmg", kernels="64:4000:70:20").environment)
    kernel.run("from tests.workloads.level_zero import Client\n%load_ext ze_streamer_magic")

    kernel.run("%gputop")
    started = kernel.run("%gputop --interval 0.1")
    profiled = kernel.run(
        "%%gpumetrics -o p --quiet\nimport time; Client().launch('gemm'); time.sleep(1)"
    )

    assert "B580" in started.displays[0]["text/html"]
    assert len(monitors(kernel)) == 1
    messages = [*started.messages, *profiled.messages]
    assert sum(message["msg_type"] == "update_display_data" for message in messages) >= 3
    assert (profiled.status, profiled.outputs) == ("ok", [])
    assert kernel.value("float(p.kernels['eu_active_pct']['gemm'])") == pytest.approx(70, abs=0.5)


@pytest.mark.simulator
@pytest.mark.parametrize("ending", ["%gputop --stop", "%unload_ext ze_streamer_magic", None])
def test_the_monitor_ends_when_told_to_or_with_the_notebook(gpu, notebook, ending):
    kernel = notebook(gpu().environment)
    kernel.run("%load_ext ze_streamer_magic\n%gputop --interval 0.1")
    (monitor,) = monitors(kernel)

    if ending:
        assert kernel.run(ending).status == "ok"
    else:
        psutil.Process(kernel.pid).kill()

    assert_ends(monitor)


def test_a_bad_interval_is_refused(notebook):
    kernel = notebook()

    reply = kernel.run("%load_ext ze_streamer_magic\n%gputop --interval 0")

    assert reply.status == "error"
    assert "between 0.1 and 3600" in reply.content["evalue"]


def test_zero_is_not_absent_and_names_stay_text():
    reading = SensorReading("<b>\x1b[31m", busy_pct=0, processes=[(1, None), (2, 2**21)])

    blocks = monitor_blocks([reading], [])

    device, *_, largest, unknown = as_text(blocks).splitlines()[1:]
    assert device.split() == ["0", "<b>\\x1b[31m", "0", *["absent"] * 5, "2"]
    assert (largest.split()[-1], unknown.split()[-1]) == ("2", "absent")
    assert "<b>" not in as_html(blocks)
