"""Keeps an interrupt from landing in the middle of the profiler's own work."""

import signal
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any


class Interruptions:
    """Holds back the first interrupt. A further one gets through, so nothing can hang.

    None gets into an import, which would leave numpy or pandas broken until a restart.
    """

    def __init__(self) -> None:
        self.happened = False
        self._usual: Any = None
        self._only_in: CodeType | None = None
        self._holding = False
        self._import_depth = 0

    def __enter__(self) -> "Interruptions":
        self.hold()
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def hold(self, *, only_in: CodeType | None = None) -> None:
        """`only_in` is for a function that must not be skipped.

        Python looks for signals as a function begins, so no `try` in it comes soon enough.
        """
        self._import_depth = _import_depth(sys._getframe())
        self._only_in, self._holding = only_in, True
        current = signal.getsignal(signal.SIGINT)
        if _on_main_thread() and callable(current) and current != self._handle:
            self._usual = current
            signal.signal(signal.SIGINT, self._handle)

    def release(self) -> None:
        # The user's code may have put a handler of its own in place, and may put ours back later.
        if _on_main_thread() and signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, self._usual)
        self._holding = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        __tracebackhide__ = True
        elsewhere = self._only_in and all(at.f_code is not self._only_in for at in _stack(frame))
        if elsewhere or not self._holding:
            self._usual(number, frame)
            return
        repeated, self.happened = self.happened, True
        if repeated and _import_depth(frame) <= self._import_depth:
            raise KeyboardInterrupt


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _import_depth(frame: FrameType | None) -> int:
    return sum("importlib._bootstrap" in each.f_code.co_filename for each in _stack(frame))
