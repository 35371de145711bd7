"""`profile()` and `last()`, and the run that they share with the magic."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

from .collect.collector import Collector
from .collect.lines import BlockLog, LineLog
from .collect.regions import RegionLog, forget_log
from .errors import GpuMetricsError, OptionError, describe
from .interruptions import Interruptions
from .options import Options
from .recording.model import Recording
from .result import Profile
from .views.export import check_destination

_turn = threading.Lock()
_last: Profile | None = None


class profile:
    """Profiles the GPU work of a `with` block, and shows the report unless `quiet`.

        with profile(period="100us") as p:
            train_step()
        p.kernels

    The keywords are the options of `%%gpumetrics`: device, period, group, mode, api, lines, top,
    save, explore and quiet.
    """

    def __init__(self, **options: Any) -> None:
        known = [each.name for each in fields(Options) if each.name != "repeat"]
        if unknown := sorted(options.keys() - {*known, "repeat"}):
            raise OptionError(f"profile() has no option {unknown[0]}. It has {', '.join(known)}.")
        self._options = Options(**options)
        if self._options.repeat != 1:
            raise OptionError(
                "Python runs a `with` block only once, so repeat cannot apply. "
                "Put a loop inside the block, or use %%gpumetrics --repeat."
            )

    def __enter__(self) -> Profile:
        run = Measurement(self._options)
        try:
            run.start(BlockLog(sys._getframe(1)) if self._options.lines else None)
            self._run = run
            run.interruptions.hold(only_in=profile.__exit__.__code__)
            if run.interruptions.happened:
                raise KeyboardInterrupt
        except BaseException:
            run.abandon()
            raise
        return run.profile

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        succeeded = error is None or (isinstance(error, SystemExit) and not error.code)
        self._run.finish(failed=not succeeded, hurry=isinstance(error, KeyboardInterrupt))
        if self._run.interruptions.happened and not isinstance(error, KeyboardInterrupt):
            raise KeyboardInterrupt


def last() -> Profile:
    """The newest finished profile, from `%%gpumetrics` or `profile()`."""
    if _last is None:
        raise GpuMetricsError("Nothing has been profiled yet. Use %%gpumetrics or profile() first.")
    return _last


class Measurement:
    """One stretch of profiled code. `finish` or `abandon` must follow `start`, even a failed one.

    Both ends hold back an interrupt, and the caller acts on `interruptions.happened`.
    """

    def __init__(self, options: Options) -> None:
        self.profile = Profile(top=options.top)
        self.interruptions = Interruptions()
        self._options = options
        # Resolved now, since the code may change directory.
        self._path = None if options.save is None else Path(options.save).expanduser().absolute()
        self._process = os.getpid()
        self._collector: Collector | None = None
        self._logs: list[RegionLog | LineLog] = []
        self._live_line: Any = None
        self._watchers = ExitStack()
        self._has_turn = False
        self._failure: Exception | None = None

    def start(self, lines: LineLog | None = None) -> None:
        """Returns with interrupts still held."""
        self.interruptions.hold()
        if self._options.explore and not _in_notebook():
            raise OptionError("The explorer needs a Jupyter notebook. Leave out explore.")
        if self._path:
            check_destination(self._path)
        self._has_turn = _turn.acquire(blocking=False)
        if not self._has_turn:
            raise GpuMetricsError(
                "A profile is running already, and profiles do not nest. "
                'To measure a part of it, use `with region("name"):`.'
            )
        collector = Collector(self._options)
        self._logs = [RegionLog(), *([lines] if lines else [])]
        watchers: list[Any] = [*self._logs]
        if _in_notebook() and not self._options.quiet:
            from .views.live import LiveLine

            self._live_line = LiveLine(collector.recent_windows)
            watchers.insert(0, self._live_line)
        try:
            collector.start(meanwhile=lambda: import_module(".analysis", __package__))
            self._collector = collector
        except OptionError:
            raise
        except Exception as error:
            self._failure = error
        for watcher in watchers:
            self._watchers.callback(watcher.stop)
            with _reported("Part of the profiler did not start"):
                watcher.start()

    def finish(self, *, failed: bool, hurry: bool) -> None:
        """Fills `profile`, saves it and shows it. In a forked child it does none of that."""
        try:
            self.interruptions.hold()
            if self._process == os.getpid():
                with _reported("The profile is lost"):
                    self._collect(failed, hurry or self.interruptions.happened)
                    self._deliver()
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Ends whatever still runs."""
        try:
            if self._process == os.getpid():
                with suppress(Exception):
                    self._stop(hurry=True)
        finally:
            self.interruptions.release()

    def _stop(self, hurry: bool) -> Recording | None:
        with ExitStack() as ending:
            ending.callback(self._give_up_turn)
            with _reported("Part of the profiler did not stop"):
                self._watchers.close()
            collector, self._collector = self._collector, None
            try:
                if collector:
                    recording = collector.stop(hurry=hurry)
                    self.interruptions.happened |= collector.interrupted
                    return recording
            except Exception as error:
                self._failure = error
        return None

    def _give_up_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            _turn.release()

    def _collect(self, failed: bool, hurry: bool) -> None:
        global _last
        recording = self._stop(hurry) or Recording(partial=True)
        if self._failure:
            recording.notes.append(f"Nothing was measured. {describe(self._failure)}")
        recording.partial |= failed or self.interruptions.happened
        for log in self._logs:
            with _reported("Regions or lines are missing from the profile"):
                log.add_to(recording)
        self.profile._finish(recording)
        _last = self.profile

    def _deliver(self) -> None:
        kept = "ze_streamer_magic.last() still has the profile"
        if self._path:
            with _reported(f"Nothing was saved, but {kept}"):
                self.profile.save(self._path)
        if not self._options.quiet:
            with _reported(f"The report cannot be shown, but {kept}"):
                self._show_report()
        if self._options.explore:
            with _reported(f"The explorer cannot be shown, but {kept}"):
                from IPython.display import display

                display(self.profile.explore())

    def _show_report(self) -> None:
        if not _in_notebook():
            print(self.profile)
            return
        from IPython.display import display

        from .views.report import CHART_METADATA, chart_bundle, table_bundle

        analysis, top = self.profile._analysis, self._options.top
        table = table_bundle(analysis, top)
        if not (self._live_line and self._live_line.give_way_to(table)):
            display(table, raw=True)
        if chart := chart_bundle(analysis, top):
            display(chart, raw=True, metadata=CHART_METADATA)


@contextmanager
def _reported(consequence: str) -> Iterator[None]:
    """The profiler's own failure must not take the place of the code's outcome."""
    try:
        yield
    except Exception as error:
        print(f"gpumetrics: {consequence}. {describe(error)}", file=sys.stderr)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _start_afresh() -> None:
    global _turn
    _turn = threading.Lock()
    forget_log()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
