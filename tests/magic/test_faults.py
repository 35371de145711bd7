"""Whatever happens, the cell runs once, its variables survive and the next cell profiles."""

import pytest

# Sends SIGINT as the nth Python function of the package begins.
INTERRUPT_AT = """
import signal, sys
def interrupt_at(n):
    def count(frame, event, argument):
        nonlocal n
        name = frame.f_code.co_filename
        if event == "call" and "ze_streamer_magic" in name and "/views/" not in name:
            n -= 1
            if n == 0:
                sys.setprofile(None)
                sent.append(frame.f_code.co_name)
                signal.raise_signal(signal.SIGINT)
    sys.setprofile(count)
sent, runs = [], 0
"""


def assert_profiles(kernel):
    reply = kernel.run("%%gpumetrics -o following\npass")
    assert (reply.status, reply.stderr) == ("ok", "")
    assert kernel.value("following.partial") is False


@pytest.mark.parametrize(
    ("wait", "error"),
    [
        ("time.sleep(200)", "KeyboardInterrupt"),
        ("while True: await asyncio.sleep(0.05)", "CancelledError"),
    ],
)
def test_an_interrupt_stops_run_all_and_shows_a_partial_result(kernel, wait, error):
    body = f"import asyncio, time\nx = 1\nprint('began', flush=True)\n{wait}"
    request, queued = kernel.submit(f"%%gpumetrics -o p\n{body}"), kernel.submit("x = 2")
    kernel.wait_for_output(request, "began")
    kernel.interrupt()
    reply = kernel.wait(request)
    assert (reply.content["ename"], kernel.wait(queued).status) == (error, "aborted")
    assert "Partial result" in reply.displays[0]["text/plain"]
    assert "ze_streamer_magic" not in "".join(reply.tracebacks)
    assert kernel.value("(x, p.partial)") == (1, True)
    assert_profiles(kernel)


@pytest.mark.parametrize(
    "cell",
    [
        "%%gpumetrics --quiet --lines\nruns += 1",
        "with profile(quiet=True):\n    runs += 1",
    ],
)
def test_an_interrupt_at_any_step_is_reported_and_leaves_nothing_running(kernel, cell):
    kernel.run(INTERRUPT_AT + "from ze_streamer_magic import profile")
    assert_profiles(kernel)
    step = 1
    while True:
        kernel.run(
            f"runs = 0; sent.clear(); interrupt_at({step})\n"
            f"try: result = get_ipython().run_cell({cell!r}); error = result.error_in_exec\n"
            "except KeyboardInterrupt as escaped: error = escaped\n"
            "else: error = error or result.error_before_exec\n"
            "finally: sys.setprofile(None)\n"
            "restored = signal.getsignal(signal.SIGINT) is signal.default_int_handler"
        )
        sent, runs, error, restored = kernel.value("(sent, runs, type(error).__name__, restored)")
        if not sent:
            break
        assert (error, runs <= 1, restored) == ("KeyboardInterrupt", True, True), (step, sent)
        step += 1 + step // 60
    assert (step > 20, runs, error) == (True, 1, "NoneType")
    assert_profiles(kernel)


@pytest.mark.parametrize(
    "body", ["%%gpumetrics\ninner = 1", "with profile():\n    inner = 1"], ids=["magic", "with"]
)
def test_a_profile_inside_another_is_refused(kernel, body):
    kernel.run("from ze_streamer_magic import profile")
    reply = kernel.run(f"%%gpumetrics -o p\n{body}")
    assert reply.status == "error"
    assert "do not nest" in reply.content["evalue"]
    assert kernel.value("('inner' in globals(), p.partial)") == (False, True)
    assert_profiles(kernel)


def test_a_failed_save_loses_nothing(kernel):
    (kernel.folder / "gone").mkdir()
    reply = kernel.run("%%gpumetrics -o p --save gone/run.csv\nimport os\nos.rmdir('gone')\n6*7")
    assert (reply.status, reply.results) == ("ok", ["42"])
    assert "Nothing was saved" in reply.stderr
    assert "GPU metrics" in reply.displays[0]["text/plain"]
    assert kernel.value("p.partial") is False


def test_a_failed_analysis_keeps_the_cells_own_error(kernel):
    kernel.run(
        "from unittest import mock\n"
        "fault = mock.patch('ze_streamer_magic.analysis.kernel_table', side_effect=MemoryError)\n"
        "fault.start()"
    )
    reply = kernel.run("%%gpumetrics -o p\nx = 1\n1/0")
    kernel.run("fault.stop()")
    assert (reply.content["ename"], len(reply.tracebacks)) == ("ZeroDivisionError", 1)
    assert "MemoryError" in reply.stderr
    assert kernel.value("(x, len(p.kernels))") == (1, 0)


@pytest.mark.parametrize("place", ["collector.Collector.start", "run.Run.recording"])
def test_a_fault_in_collection_becomes_a_note(kernel, place):
    kernel.run(
        "from unittest import mock\n"
        f"fault = mock.patch('ze_streamer_magic.collect.{place}', side_effect=OSError('disk'))\n"
        "fault.start()"
    )
    reply = kernel.run("%%gpumetrics -o p\n6*7")
    kernel.run("fault.stop()")
    assert (reply.status, reply.results) == ("ok", ["42"])
    assert "disk" in kernel.value("p.notes[0]")
    assert_profiles(kernel)


def test_forked_workers_leave_the_profile_alone(kernel):
    reply = kernel.run(
        "%%gpumetrics -o p --lines\nimport multiprocessing\nfrom ze_streamer_magic import region\n"
        "def work(x):\n    with region('child'):\n        return x * x\n"
        "with region('pool'), multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    squares = pool.map(work, range(3))"
    )
    assert reply.status == "ok"
    assert kernel.value("(squares, list(p.regions.index))") == ([0, 1, 4], ["pool"])
    assert_profiles(kernel)


def test_reloading_inside_a_profiled_cell_is_harmless(kernel):
    reply = kernel.run("%%gpumetrics\n%reload_ext ze_streamer_magic\nprint('once')")
    assert (reply.stdout, reply.status) == ("once\n", "ok")
    assert sum("text/html" in each for each in reply.displays) == 1
    assert_profiles(kernel)


def test_unloading_restores_the_shell(notebook):
    kernel = notebook()
    methods = "[name for name, value in vars(get_ipython()).items() if 'run_' in name]"
    before = kernel.value(methods)
    kernel.run("%load_ext ze_streamer_magic\n%reload_ext ze_streamer_magic")
    heavy = "{'pandas', 'scipy', 'matplotlib', 'ipywidgets'} & __import__('sys').modules.keys()"
    assert kernel.value(f"list({heavy})") == []
    assert_profiles(kernel)
    kernel.run("%unload_ext ze_streamer_magic")
    assert kernel.value(methods) == before
    assert "not found" in kernel.run("%%gpumetrics\npass").stderr
