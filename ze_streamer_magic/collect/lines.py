"""The log of which line of the profiled code was running when."""

import ast
import linecache
import sys
from array import array
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends.base import now_ns
from ..errors import GpuMetricsError
from ..recording.model import UNKNOWN, Recording

CHANGE_LIMIT = 10_000_000
_BATCH = 2**13
# No driver launches a kernel this quickly, so a loop of plain Python need not fill the log.
_TOO_BRIEF_NS = 1000
# Debuggers have 0, coverage tools 1, profilers 2 and optimisers 5.
_FREE_TOOL_IDS = (4, 3)


class LineLog:
    """Learns the line from calls to `mark`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._recent = array("q")  # a time, then a line, and so on
        self._batches: list[NDArray[np.int64]] = []
        self._kept = 0
        self._notes: list[str] = []

    def start(self) -> None:
        self.mark(UNKNOWN)

    def stop(self) -> None:
        self.mark(UNKNOWN)

    def mark(self, line: int) -> None:
        __tracebackhide__ = True
        recent = self._recent
        recent.fromlist([now_ns(), line])
        if len(recent) > _BATCH:
            self._keep_batch()

    def add_to(self, recording: Recording) -> None:
        """Adds only the changes of line that a launch followed."""
        recording.notes += self._notes
        if not self._source:
            return
        recent = self._recent if self._kept <= CHANGE_LIMIT else []
        changes = np.concatenate([*self._batches, _as_rows(recent)])
        calls = recording.launches.get("call_ns", np.empty(0, np.int64))
        needed = np.unique(np.searchsorted(changes[:, 0], calls, "right") - 1)
        changes = changes[needed[needed >= 0]]
        recording.lines = {"line": changes[:, 1].astype(np.int32), "start_ns": changes[:, 0].copy()}
        recording.source = self._source

    def _keep_batch(self) -> None:
        changes = _as_rows(self._recent)
        del self._recent[:-2]
        if self._kept <= CHANGE_LIMIT:
            self._batches.append(changes[:-1][np.diff(changes[:, 0]) >= _TOO_BRIEF_NS])
            self._kept += len(self._batches[-1])
            if self._kept > CHANGE_LIMIT:
                self._batches.append(np.array([[changes[-1, 0], UNKNOWN]]))
                self._notes.append(
                    f"Lines were followed for {CHANGE_LIMIT:,} steps, and later launches have no "
                    "line. Profile fewer iterations."
                )


class BlockLog(LineLog):
    """Has Python report the lines of the `with` block that `frame` is entering."""

    def __init__(self, frame: FrameType) -> None:
        super().__init__("")
        self._frame: Any = frame
        self._unfollow: Callable[[], None] = lambda: None

    def start(self) -> None:
        frame, self._frame = self._frame, None
        try:
            source = _block_source(frame)
            self._unfollow = (self._monitor if hasattr(sys, "monitoring") else self._trace)(frame)
        except GpuMetricsError as obstacle:
            self._notes.append(f"Lines were not followed: {obstacle}")
        else:
            self._source = source
            self.mark(frame.f_lineno)

    def stop(self) -> None:
        self._unfollow()
        self._unfollow = lambda: None
        super().stop()

    def _trace(self, frame: FrameType) -> Callable[[], None]:
        """Before Python 3.12. It slows all the Python code of this thread."""
        if sys.gettrace():
            raise GpuMetricsError("a debugger or a coverage tool follows them. Turn it off.")

        def on_call(frame: FrameType, event: str, argument: object) -> None:
            """A frame's own trace function is called only while the thread has one."""

        def on_event(frame: FrameType, event: str, argument: object) -> None:
            if event == "line":
                self.mark(frame.f_lineno)

        def unfollow() -> None:
            if sys.gettrace() is on_call:
                sys.settrace(None)
                frame.f_trace = None
            elif self._recent:
                self._recent[-1] = UNKNOWN
                self._notes.append("Tracing was switched off, so later launches have no line.")

        frame.f_trace = on_event
        sys.settrace(on_call)
        return unfollow

    def _monitor(self, frame: FrameType) -> Callable[[], None]:
        monitoring = vars(sys)["monitoring"]
        tool = next((each for each in _FREE_TOOL_IDS if not monitoring.get_tool(each)), None)
        if tool is None:
            raise GpuMetricsError("other tools hold every free slot of sys.monitoring.")

        def on_line(code: CodeType, line: int) -> None:
            if sys._getframe(1) is frame:
                self.mark(line)

        def unfollow() -> None:
            monitoring.set_local_events(tool, frame.f_code, 0)
            monitoring.register_callback(tool, monitoring.events.LINE, None)
            monitoring.free_tool_id(tool)

        monitoring.use_tool_id(tool, "gpumetrics")
        monitoring.register_callback(tool, monitoring.events.LINE, on_line)
        monitoring.set_local_events(tool, frame.f_code, monitoring.events.LINE)
        return unfollow


def _block_source(frame: FrameType) -> str:
    """With blank lines in front, so that lines count as in their file."""
    text = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    blocks = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.walk(ast.parse("".join(text)))
        if isinstance(node, ast.With)
    ]
    block = min((each for each in blocks if frame.f_lineno in each), key=len, default=None)
    if block is None:
        raise GpuMetricsError(
            "the source of the `with` block was not found. "
            "Write `with profile(lines=True):` in a file or a notebook."
        )
    return "\n" * (block.start - 1) + "".join(text[block.start - 1 : block.stop - 1])


def _as_rows(recent: Sequence[int]) -> NDArray[np.int64]:
    return np.array(recent, np.int64).reshape(-1, 2)
