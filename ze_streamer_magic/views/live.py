"""A line of utilisation under a cell that runs for long, which is gone when the cell ends."""

import math
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from IPython.core.getipython import get_ipython

from ..recording.model import Device, Table
from . import palette
from .markup import framed, quietly, safe
from .wording import Words

RecentWindows = Callable[[], list[tuple[Device, Table]]]
_DELAY_S, _INTERVAL_S = 1.0, 0.25
_HISTORY, _HEIGHT_PX = 60, 18
_COLORS = {"eu_active_pct": palette.ACTIVE, "eu_stall_pct": palette.STALL, "busy_pct": palette.BUSY}


class LiveLine:
    """Does nothing outside a Jupyter kernel, or where nobody is watching."""

    def __init__(self, recent_windows: RecentWindows) -> None:
        self._recent_windows = recent_windows
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._output: _Output | None = None

    def start(self) -> None:
        """Call this from the cell's own thread."""
        if output := _Output.of_running_cell():
            self._output = output
            self._thread = threading.Thread(
                target=self._run, args=[output], name="gpumetrics live line", daemon=True
            )
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def give_way_to(self, bundle: dict[str, str]) -> bool:
        """Shows `bundle` in the stopped line's place, if that is the end of the cell's output."""
        if not (self._output and self._output.is_last()):
            return False
        self._output.show(bundle)
        return True

    def _run(self, output: "_Output") -> None:
        histories: dict[Device, deque[dict[str, float]]] = {}
        wait_s = _DELAY_S
        # The report names a failure of collection; a traceback here would land in the cell.
        with suppress(Exception):
            while not self._stopping.wait(wait_s):
                wait_s = _INTERVAL_S
                for device, windows in self._recent_windows():
                    if means := _means(windows):
                        histories.setdefault(device, deque(maxlen=_HISTORY)).append(means)
                if histories:
                    output.show(_bundle(histories))
        output.erase()


class _Output:
    """One output of a cell, which any thread can rewrite.

    `display` would find the cell through state that belongs to a thread in some versions of
    ipykernel, and would flush the user's half-written lines.
    """

    def __init__(self, publisher: Any, request: dict[str, Any]) -> None:
        self._publisher, self._request = publisher, request
        self._display_id = uuid.uuid4().hex
        self._shown = False
        self._expected_count = 0  # of the kernel's messages, if all since the first were ours

    @classmethod
    def of_running_cell(cls) -> "_Output | None":
        shell: Any = get_ipython()
        # A terminal's publisher has no socket, and neither has that of `%%capture`.
        if shell is None or not hasattr(shell.display_pub, "pub_socket"):
            return None
        request = shell.get_parent()
        # nbclient, and what is built on it, says that nobody is there to answer a prompt.
        watched = request.get("content", {}).get("allow_stdin")
        return cls(shell.display_pub, request) if watched else None

    def show(self, bundle: dict[str, str]) -> None:
        if not self._shown:
            self._expected_count = self._publisher.session.message_count
        self._expected_count += 1
        self._publisher.session.send(
            self._publisher.pub_socket,
            "update_display_data" if self._shown else "display_data",
            {"data": bundle, "metadata": {}, "transient": {"display_id": self._display_id}},
            parent=self._request,
            ident=self._publisher.topic,
        )
        self._shown = True

    def is_last(self) -> bool:
        if not self._shown:
            return False
        sys.stdout.flush()
        sys.stderr.flush()
        return self._publisher.session.message_count == self._expected_count

    def erase(self) -> None:
        # The protocol can remove all of a cell's outputs, or empty one of them. nbconvert warns
        # of an output that has no form at all.
        if self._shown:
            self.show({"text/plain": ""})


def _means(windows: Table) -> dict[str, float]:
    means = {}
    for column in (*_COLORS, "matrix_pct"):
        if column in windows:
            known = np.isfinite(windows[column])
            lengths = (windows["end_ns"] - windows["start_ns"])[known]
            if lengths.any():
                means[column] = float(np.average(windows[column][known], weights=lengths))
    return means


def _bundle(histories: dict[Device, deque[dict[str, float]]]) -> dict[str, str]:
    texts, rows = [], []
    for device, history in histories.items():
        words = Words.of([device])
        figures = " · ".join(f"{words.measure(k)} {mean:.0f}%" for k, mean in history[-1].items())
        texts.append(f"{device.name}: {figures}")
        rows.append(
            '<div style="display:flex;align-items:center;gap:10px;margin:4px 0">'
            f"{_sparkline(history)}<span>{safe(figures)}</span>{quietly(safe(device.name))}</div>"
        )
    return {"text/plain": "\n".join(texts), "text/html": framed("".join(rows))}


def _sparkline(history: deque[dict[str, float]]) -> str:
    def stack(means: dict[str, float]) -> str:
        return "".join(
            f'<div style="height:{math.ceil(means[column])}%;background:{color}"></div>'
            for column, color in reversed(_COLORS.items())
            if column in means
        )

    column = "display:flex;flex-direction:column;justify-content:flex-end;width:3px"
    stacks = "".join(f'<div style="{column}">{stack(means)}</div>' for means in history)
    return (
        f'<div style="display:flex;justify-content:flex-end;width:{3 * _HISTORY}px;'
        f'height:{_HEIGHT_PX}px;border-bottom:1px solid {palette.TIME}">{stacks}</div>'
    )
