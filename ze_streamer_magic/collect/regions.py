"""`region("name")`, and the log of when each region was open on each thread."""

import functools
import inspect
import sys
import threading
from array import array
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from ..backends import all_backends
from ..backends.base import now_ns
from ..errors import GpuMetricsError
from ..recording.model import Recording

SPAN_LIMIT = 4_000_000
# `resumed` marks the further spans of a region whose asyncio task had been suspended.
_COLUMNS = {
    "name": np.int32,
    "thread": np.int32,
    "start_ns": np.int64,
    "end_ns": np.int64,
    "resumed": np.int8,
}
Function = TypeVar("Function", bound=Callable[..., Any])


class region:
    """Names the GPU work launched inside a `with` block or a decorated function.

    Regions nest, and `Profile.regions` has a row for each. Outside a profile they do nothing.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name):
            raise GpuMetricsError(f'A region needs a name, as in region("forward"), not {name!r}.')
        self.name = name

    def __enter__(self) -> None:
        if log := _log:
            log.enter(self)

    def __exit__(self, *exception: object) -> None:
        if log := _log:
            log.exit(self)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise GpuMetricsError(
                f"region({self.name!r}) cannot decorate a generator, whose code runs after the "
                "call has returned. Use `with region(...)` inside it, between its yields."
            )

        async def awaited(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        def called(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        wrapper = awaited if inspect.iscoroutinefunction(function) else called
        return cast(Function, functools.wraps(function)(wrapper))


@dataclass(eq=False, slots=True)
class _Entry:
    """One entry into a region. Tasks and threads inherit it, and may outlive it."""

    region: region
    path: str
    thread: int
    log: "RegionLog | None"  # None once it has ended
    resumed: bool = False


_entries: ContextVar[tuple[_Entry, ...]] = ContextVar("gpumetrics_regions", default=())
_log: "RegionLog | None" = None


class RegionLog:
    def __init__(self) -> None:
        self._main_thread = threading.get_native_id()
        self._main_task = _current_task()
        self._paths: dict[str, int] = {}
        self._open: dict[int, dict[_Entry, int]] = {}  # by thread, each with its start
        self._spans = array("q")
        self._lock = threading.RLock()  # a finaliser may enter a region at any moment
        self._unhook: Callable[[], None] | None = None
        self._has_origins = False

    def start(self) -> None:
        global _log
        _log = self

    def stop(self) -> None:
        forget_log()
        with self._lock:
            for thread in list(self._open):
                self._switch(thread, ())
            if self._unhook:
                self._unhook()

    def enter(self, entered: region) -> None:
        thread = threading.get_native_id()
        outer = tuple(entry for entry in _entries.get() if entry.log is self)
        path = f"{outer[-1].path}/{entered.name}" if outer else entered.name
        _entries.set((*outer, _Entry(entered, path, thread, self)))
        with self._lock:
            if not self._has_origins:
                self._has_origins = True
                for backend in all_backends():
                    backend.trace_origins()
            if not self._unhook and _log is self and _current_task() not in (None, self._main_task):
                self._follow_tasks()
            self._switch(thread, _entries.get())

    def exit(self, exited: region) -> None:
        entries = _entries.get()
        for entry in reversed(entries):
            if entry.region is exited and entry.log is self:
                entry.log = None
                _entries.set(tuple(each for each in entries if each is not entry))
                with self._lock:
                    self._switch(threading.get_native_id(), entries)
                return

    def add_to(self, recording: Recording) -> None:
        if not self._spans:
            return
        rows = np.array(self._spans).reshape(-1, len(_COLUMNS))
        rows = rows[np.argsort(rows[:, list(_COLUMNS).index("start_ns")], kind="stable")]
        table = {name: rows[:, at].astype(kind) for at, (name, kind) in enumerate(_COLUMNS.items())}
        table["name"] += len(recording.names)
        table["main_thread"] = np.full(len(rows), self._main_thread, np.int32)
        recording.regions = table
        recording.names = [*recording.names, *self._paths]
        if len(rows) >= SPAN_LIMIT:
            recording.notes.append(
                f"Only the first {SPAN_LIMIT:,} regions to end were recorded. "
                "Put regions around larger pieces of work."
            )

    def _switch(self, thread: int, entries: tuple[_Entry, ...]) -> None:
        """Makes `entries` the regions that are open on `thread`."""
        now = now_ns()
        opened = self._open.setdefault(thread, {})
        wanted = [each for each in entries if each.log is _log is self and each.thread == thread]
        for entry in [each for each in opened if each not in wanted]:
            start = opened.pop(entry)
            if len(self._spans) < SPAN_LIMIT * len(_COLUMNS):
                name = self._paths.setdefault(entry.path, len(self._paths))
                self._spans.extend((name, thread, start, now, entry.resumed))
            entry.resumed = True
        for entry in wanted:
            opened.setdefault(entry, now)

    def _follow_tasks(self) -> None:
        """Tasks take turns on one thread, so a region is open only while its own task runs.

        asyncio has no hook for that. Every step of a task goes through `Handle._run`.
        """
        handle_class = sys.modules["asyncio"].Handle
        usual = handle_class._run

        def switch(entries: tuple[_Entry, ...]) -> None:
            if _log is self:
                with self._lock:
                    self._switch(threading.get_native_id(), entries)

        def run(handle: Any) -> None:
            switch(handle._context.get(_entries, ()))
            try:
                usual(handle)
            finally:
                switch(_entries.get())

        def unhook() -> None:
            if handle_class._run is run:
                handle_class._run = usual

        self._unhook = unhook
        handle_class._run = run


def forget_log() -> None:
    """Makes regions do nothing again. Takes no lock, so a forked child may call it."""
    global _log
    _log = None


def _current_task() -> object:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
