"""`%gputop`: a view of the GPUs that keeps itself current while other cells run."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from IPython.core.getipython import get_ipython

from ..collect.monitor import Monitor
from ..options import add_monitor_arguments
from ..views.document import Block, Remarks, as_text
from ..views.markup import as_html
from ..views.monitor import monitor_blocks
from .arguments import Parser, words_of

_running = ExitStack()


def gputop(line: str) -> None:
    shell: Any = get_ipython()
    parser = Parser(prog="%gputop", add_help=False)
    add_monitor_arguments(parser)
    parser.add_argument("--stop", action="store_true", help="stop the live view")
    arguments = parser.parse_args(words_of(line))
    stop()
    if arguments.stop:
        return
    monitor = Monitor(arguments.interval)
    _running.callback(monitor.close)
    moments = iter(monitor)
    readings, notes = next(moments, ([], ["The sensors cannot be read. Run: gpumetrics doctor"]))
    blocks = monitor_blocks(readings, notes)
    # A terminal cannot rewrite an output, and neither can what `%%capture` puts in place.
    if arguments.once or not readings or not hasattr(shell.display_pub, "pub_socket"):
        stop()
        shell.display_pub.publish(_bundle(blocks))
        return
    show = partial(shell.display_pub.publish, transient={"display_id": uuid.uuid4().hex})
    show(_bundle(blocks, is_live=True))
    thread = threading.Thread(
        target=_keep_current, args=[moments, blocks, show], name="gputop", daemon=True
    )
    thread.start()


def stop() -> None:
    _running.close()


def _keep_current(moments: Iterator[Any], blocks: list[Block], show: Any) -> None:
    for readings, notes in moments:
        blocks = monitor_blocks(readings, notes)
        show(_bundle(blocks, is_live=True), update=True)
    show(_bundle([*blocks, Remarks("small print", ["Stopped."])]), update=True)


def _bundle(blocks: list[Block], *, is_live: bool = False) -> dict[str, str]:
    if is_live:
        blocks = [*blocks, Remarks("small print", ["Live, until `%gputop --stop`."])]
    return {"text/plain": as_text(blocks), "text/html": as_html(blocks)}
