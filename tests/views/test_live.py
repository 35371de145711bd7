"""The live line, in a real kernel."""

from ze_streamer_magic.views.live import LiveLine

CELL = """
import threading
import numpy as np
from ze_streamer_magic.recording.model import Device
from ze_streamer_magic.views.live import LiveLine
windows = {"start_ns": [0, 10], "end_ns": [10, 40], "eu_active_pct": [20.0, 60.0]}
asked = threading.Semaphore(0)
def recent():
    asked.release()
    return [(Device("0", "<Arc>", "a"), {k: np.array(v) for k, v in windows.items()})]
line = LiveLine(recent)
line.start()
print("mine")
for _ in range(%d):
    assert asked.acquire(timeout=60)
line.stop()
"""


def shown(reply):
    return [m["content"]["data"] for m in reply.messages if "display_data" in m["msg_type"]]


def test_only_a_long_cell_that_is_watched_gets_a_line_and_keeps_none_of_it(notebook):
    kernel = notebook()
    assert shown(kernel.wait(kernel.submit(CELL % 0, allow_stdin=True))) == []

    reply = kernel.wait(kernel.submit(CELL % 2, allow_stdin=True))
    assert shown(reply)[0]["text/plain"] == "<Arc>: EU active 50%"
    assert "&lt;Arc&gt;" in shown(reply)[0]["text/html"]
    assert (reply.stdout, reply.displays) == ("mine\n", [{"text/plain": ""}])

    report = "gave_way = line.give_way_to({'text/plain': 'report'})"
    for between, left in (("", "report"), ("print('later')\n", "")):
        reply = kernel.wait(kernel.submit(CELL % 1 + between + report, allow_stdin=True))
        assert reply.displays == [{"text/plain": left}]
        assert kernel.value("gave_way") == bool(left)

    assert kernel.run(CELL % 0).status == "ok"
    assert kernel.value("line._thread") is None


def test_outside_a_kernel_nothing_starts():
    line = LiveLine(list)
    line.start()
    line.stop()
    assert line._thread is None
