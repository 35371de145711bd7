"""A body runs with and without the magic, and the plain cell is the oracle."""

import re
import subprocess
import sys

import nbclient
import nbformat
import pytest

BODIES = {
    "assignment": "seen = earlier + 1",
    "last value": "6*7",
    "underscore": "seen = _",
    "semicolon": "6*7;",
    "semicolon and comment": "6*7;  # hidden",
    "only the last value": "1\n2",
    "await": "import asyncio\nseen = await asyncio.sleep(0, 5)\nseen",
    "error": "seen = 1\n1/0\nseen = 2",
    "error in a function": "def f():\n    raise ValueError('no')\n\nf()",
    "error after await": "import asyncio\nawait asyncio.sleep(0)\n1/0",
    "syntax error": "seen = 1\n1 +",
    "error when compiling": "seen = 1\nreturn 2",
    "bad indentation": "if 1:\n    seen = 1\n  seen = 2",
    "exit": "raise SystemExit(3)",
    "source": "import inspect\ndef f(x):\n    return x  # typed\nseen = inspect.getsource(f)",
    "string": 'seen = """a\n  {earlier} $earlier\nb"""',
    "future": "from __future__ import annotations\ndef f(x: y): ...\nseen = f.__annotations__",
    "line magic": "seen = %who_ls int",
    "shell": "seen = !echo hello\nseen = list(seen)",
    "unknown magic": "%nonesuch",
    "loops": "seen = []\nfor i in range(4):\n    if i == 1: continue\n    elif i == 3: break\n"
    "    try: 1/i\n    except Exception: seen.append(0)\n    finally: seen.append(i)",
    "match": "match earlier:\n    case 1: seen = 'one'\n    case _: seen = 'other'",
    "signal handler": "import signal\nseen = repr(signal.getsignal(signal.SIGINT))",
    "comment": "# nothing",
}


def outcome(kernel, cell):
    kernel.run("%reset -f\nearlier = 1\nseen = None\n'before'")
    reply = kernel.run(cell)
    # The first line is shown as context, and differs.
    tracebacks = [re.sub(r"In\[\d+\]|\n +1 #.*", "", text) for text in reply.tracebacks]
    return {
        "status": reply.status,
        "error": reply.content.get("ename"),
        "results": reply.results,
        "stdout": reply.stdout,
        "tracebacks": tracebacks,
        "seen": kernel.value("seen"),
        "_": kernel.value("_"),
        "names": kernel.value(r"[n for n in globals() if not n.lstrip('_i').isdigit()]"),
    }


@pytest.mark.parametrize("name", BODIES)
def test_the_body_behaves_as_a_plain_cell(kernel, name):
    plain = outcome(kernel, f"# plain\n{BODIES[name]}")
    assert outcome(kernel, f"%%gpumetrics --quiet\n{BODIES[name]}") == plain
    assert outcome(kernel, f"%%gpumetrics --quiet --lines\n{BODIES[name]}") == plain


@pytest.mark.parametrize("body", ["  seen = 3\n  seen", ">>> seen = 3\n>>> seen", "pwd"])
def test_ipython_tidies_the_body_as_usual(kernel, body):
    assert outcome(kernel, f"%%gpumetrics --quiet\n{body}") == outcome(kernel, body)


def test_lines_count_as_in_the_cell(kernel):
    (traceback,) = kernel.run("%%gpumetrics --quiet\n\n\nx = 1\n1/0").tracebacks
    assert "line 5" in traceback
    assert "ze_streamer_magic" not in traceback


@pytest.mark.parametrize(("body", "results"), [("6*7", ["42"]), ("6*7;", [])])
def test_the_report_shows_with_or_without_a_value(kernel, body, results):
    reply = kernel.run(f"%%gpumetrics\n{body}")
    assert reply.results == results
    assert {"text/plain", "text/html"} <= reply.displays[0].keys()


def test_history_has_the_cell_once_as_typed(kernel):
    count = kernel.run("pass").content["execution_count"]
    reply = kernel.run("%%gpumetrics --quiet\n6*7")
    assert reply.content["execution_count"] == count + 1
    history = kernel.value("get_ipython().history_manager.input_hist_raw[-2:]")
    assert history == ["pass", "%%gpumetrics --quiet\n6*7"]
    assert kernel.value(f"Out[{count + 1}]") == 42


def test_an_earlier_task_is_awaited_on_the_main_thread(kernel):
    kernel.run(
        "import asyncio, threading\ngo = asyncio.Event()\n"
        "async def work():\n    await go.wait()\n    return threading.current_thread().name\n"
        "task = asyncio.ensure_future(work())"
    )
    assert kernel.run("%%gpumetrics -o p\ngo.set()\nawait task").results == ["'MainThread'"]
    assert kernel.value("p.partial") is False


@pytest.mark.parametrize("cell", ["%%gpumetrics -o p\n%%time", "%%time\n%%gpumetrics -o p"])
def test_time_works_inside_and_outside(kernel, cell):
    reply = kernel.run(f"{cell}\nx = 6\nx*7")
    assert (reply.status, reply.results) == ("ok", ["42"])
    assert "Wall time" in reply.stdout
    assert kernel.value("(x, p.partial)") == (6, False)


def test_capture_works_outside(kernel):
    reply = kernel.run("%%capture kept\n%%gpumetrics\nprint('hello')")
    assert (reply.status, reply.outputs) == ("ok", [])
    assert kernel.value("kept.stdout") == "hello\n"
    assert "GPU metrics" in kernel.value("kept.outputs[0].data['text/plain']")


def test_a_call_of_the_magic_raises_the_error_once(kernel):
    reply = kernel.run(r"get_ipython().run_cell_magic('gpumetrics', '-o p', 'x = 1\n1/0') or 0")
    assert (reply.content["ename"], len(reply.tracebacks)) == ("ZeroDivisionError", 1)
    assert kernel.value("(x, p.partial)") == (1, True)


@pytest.mark.parametrize("cell", ["%%gpumetrics\n1/0", "%%gpumetrics\n1 +", "%%gpumetrics -x\n1"])
def test_run_all_stops_at_a_failure(cell, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = map(nbformat.v4.new_code_cell, ["%load_ext ze_streamer_magic", cell])
    with pytest.raises(nbclient.exceptions.CellExecutionError, match="%%gpumetrics"):
        nbclient.execute(nbformat.v4.new_notebook(cells=list(cells)))


def test_terminal_ipython_prints_plain_text(tmp_path):
    typed = (
        "%load_ext ze_streamer_magic\nimport asyncio\n"
        "%%gpumetrics\nawait asyncio.sleep(0, 6*7)\n\n\n%%gpumetrics\n1/0\n\n\n"
    )
    command = ["-m", "IPython", "--simple-prompt", f"--ipython-dir={tmp_path}"]
    shown = subprocess.check_output([sys.executable, *command], input=typed, text=True)
    assert "Out[3]: 42" in shown
    assert shown.count("GPU metrics") == 2
    assert shown.index("ZeroDivisionError") < shown.index("Partial result")
    assert "<div" not in shown
