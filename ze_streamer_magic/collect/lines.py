"""The log of which line of the profiled code was running when."""

import ast
import linecache
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends.base import now_ns
from ..errors import GpuMetricsError
from ..recording.model import UNKNOWN, Recording

# From 3.12 Python reports the lines of chosen code alone. Before, tracing slows all Python code.
HAS_MONITORING = hasattr(sys, "monitoring")
CHANGE_LIMIT = 10_000_000
_BATCH = 2**16
# No driver launches a kernel this quickly, so a loop of plain Python need not fill the log.
_TOO_BRIEF_NS = 1500
# Debuggers have 0, coverage tools 1, profilers 2 and optimisers 5.
_FREE_TOOL_IDS = (4, 3)


class LineLog:
    """Learns the line from calls to `mark`, or by itself in the code given to `follow`."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._recent: list[int] = []  # a time, then a line, and so on
        self._batches: list[NDArray[np.int64]] = []
        self._kept = 0
        self._notes: list[str] = []
        self._thread = threading.get_ident()
        self._followed: dict[int, CodeType] = {}  # by id, since hashing code is slow
        self._unfollow: Callable[[], None] | None = None

    @classmethod
    def of_block(cls, frame: FrameType) -> "LineLog":
        """Follows the `with` block that `frame` is entering. Lines count as in its file."""
        text = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
        blocks = [
            range(node.lineno, (node.end_lineno or node.lineno) + 1)
            for node in ast.walk(ast.parse("".join(text)))
            if isinstance(node, ast.With | ast.AsyncWith)
        ]
        block = min((each for each in blocks if frame.f_lineno in each), key=len, default=None)
        if block is None:
            raise GpuMetricsError(
                "Python has no source for the `with` block. Run it from a file or a notebook."
            )
        log = cls("\n" * (block.start - 1) + "".join(text[block.start - 1 : block.stop - 1]))
        log.follow(frame.f_code, block)
        if not HAS_MONITORING:
            frame.f_trace = log._trace_lines
        return log

    @staticmethod
    def can_follow() -> bool:
        """False if a debugger or a coverage tool has the hook that following needs."""
        return _free_tool_id() is not None if HAS_MONITORING else sys.gettrace() is None

    def mark(self, line: int) -> None:
        recent = self._recent
        recent += now_ns(), line
        if len(recent) > _BATCH:
            self._keep_batch()

    def follow(self, code: CodeType, within: range | None = None) -> None:
        """Follows `code` on this thread, and the functions that it defines `within` some lines."""
        if not self._unfollow:
            if not self.can_follow():
                raise GpuMetricsError(
                    "a debugger or a coverage tool is following them already. Turn it off."
                )
            self._unfollow = self._monitor() if HAS_MONITORING else self._trace()
        self._followed[id(code)] = code
        if HAS_MONITORING:
            self._watch(code)
        for inner in code.co_consts:
            if isinstance(inner, CodeType) and (within is None or inner.co_firstlineno in within):
                self.follow(inner)

    def stop(self) -> None:
        if self._unfollow:
            self._unfollow()
        self._followed.clear()

    def add_to(self, recording: Recording) -> None:
        """Adds only the changes of line that a launch followed."""
        changes = np.concatenate([*self._batches, _as_rows(self._recent)])
        calls = recording.launches.get("call_ns", np.empty(0, np.int64))
        needed = np.unique(np.searchsorted(changes[:, 0], calls, "right") - 1)
        changes = changes[needed[needed >= 0]]
        recording.lines = {"line": changes[:, 1].astype(np.int32), "start_ns": changes[:, 0].copy()}
        recording.source = self._source
        recording.notes += self._notes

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

    def _mark_caller(self, frame: FrameType | None) -> None:
        """A function has ended, and the rest of the line that called it may launch more."""
        while frame and id(frame.f_code) not in self._followed:
            frame = frame.f_back
        if frame:
            self.mark(frame.f_lineno or UNKNOWN)

    def _trace(self) -> Callable[[], None]:
        followed = self._followed

        def on_call(frame: FrameType, event: str, argument: object) -> Any:
            if id(frame.f_code) not in followed:
                return None
            self.mark(frame.f_lineno or UNKNOWN)
            return self._trace_lines

        def unfollow() -> None:
            if sys.gettrace() is on_call:
                sys.settrace(None)
            else:
                self._recent[-1:] = [UNKNOWN] if self._recent else []
                self._notes.append("A debugger took over, so later launches have no line.")

        sys.settrace(on_call)
        return unfollow

    def _trace_lines(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "line":
            self.mark(frame.f_lineno)
        elif event == "return":
            self._mark_caller(frame.f_back)

    def _monitor(self) -> Callable[[], None]:
        monitoring, tool = _monitoring(), _free_tool_id()
        thread, this_thread, mark = self._thread, threading.get_ident, self.mark

        def on_line(code: CodeType, line: int) -> None:
            if this_thread() == thread:
                mark(line)

        def on_resume(code: CodeType, offset: int) -> None:
            on_line(code, sys._getframe(1).f_lineno)

        def on_leaving(code: CodeType, offset: int, value: object) -> None:
            if this_thread() == thread:
                self._mark_caller(sys._getframe(1).f_back)

        events = monitoring.events
        callbacks = {events.LINE: on_line, events.PY_RESUME: on_resume}
        callbacks |= {events.PY_RETURN: on_leaving, events.PY_YIELD: on_leaving}

        def unfollow() -> None:
            for code in self._followed.values():
                monitoring.set_local_events(tool, code, 0)
            for event in callbacks:
                monitoring.register_callback(tool, event, None)
            monitoring.free_tool_id(tool)

        monitoring.use_tool_id(tool, "gpumetrics")
        for event, callback in callbacks.items():
            monitoring.register_callback(tool, event, callback)
        self._watch = lambda code: monitoring.set_local_events(tool, code, sum(callbacks))
        return unfollow


def _monitoring() -> Any:
    return vars(sys)["monitoring"]


def _free_tool_id() -> int | None:
    return next((each for each in _FREE_TOOL_IDS if _monitoring().get_tool(each) is None), None)


def _as_rows(recent: list[int]) -> NDArray[np.int64]:
    return np.array(recent, np.int64).reshape(-1, 2)
