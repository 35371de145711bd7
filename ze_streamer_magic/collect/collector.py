"""Collects one recording in this process."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from ..backends.base import Backend, Tracer, now_ns
from ..errors import describe
from ..interruptions import Interruptions
from ..options import Options
from ..recording.model import Device, Recording, Table
from .run import SPOOL_VARIABLE, Run
from .spool import recent_windows
from .torch_guard import TorchGuard, is_torch_profiling
from .waiting import patience, wait_for_work

PATIENCE_S, HURRIED_PATIENCE_S, EARLIER_WORK_PATIENCE_S = 30.0, 1.0, 2.0


class Collector:
    def __init__(self, options: Options) -> None:
        self.interrupted = False
        self._options = options
        self._pid = os.getpid()
        self._run: Run | None = None
        self._refusal = ""
        self._tracers: dict[Backend, Tracer] = {}
        self._tracing: dict[Backend, Tracer] = {}
        self._interruptions = Interruptions()
        self._guard = TorchGuard(self._make_way_for_torch)

    def start(self, meanwhile: Callable[[], object] = bool) -> None:
        """Raises only `OptionError`, or an interrupt, and then leaves nothing running.

        `meanwhile` is called while the sampler processes start.
        """
        with ExitStack() as undo:
            with self._interrupts_held():
                undo.callback(self._close)
                self._run = self._new_run()
                if self._run:
                    self._run.sampling.prepare(self._run.backends)
                    meanwhile()
                    self._start(self._run)
            if self.interrupted:
                raise KeyboardInterrupt
            undo.pop_all()
        self._start_ns = now_ns()

    def recent_windows(self) -> list[tuple[Device, Table]]:
        """Each sampled device's newest windows, for a live view. Any thread may call this."""
        with suppress(OSError):
            return recent_windows(self._run.spool) if self._run else []
        return []

    def stop(self, *, hurry: bool = False) -> Recording:
        """Waits for the launched work (only briefly in a `hurry`). Failures become notes.

        An interrupt ends the wait, and `interrupted` then says so.
        """
        run = self._run
        if not run or os.getpid() != self._pid:
            notes = [self._refusal or "A forked process is not profiled."]
            return Recording(start_ns=self._start_ns, end_ns=now_ns(), notes=notes)
        with self._interrupts_held(), ExitStack() as finish:
            finish.callback(self._close)
            with self._step(run):
                self._wait(run, hurry)
            run.start_ns, run.end_ns = self._start_ns, now_ns()
            with self._step(run):
                run.sampling.begin_to_stop(run.end_ns)
            self._stop_tracers(run, list(self._tracing))
            traced = {}
            for backend, tracer in self._tracers.items():
                with self._step(run):
                    if backend.takes_clock_from_sampler:
                        run.sampling.stop()
                with self._step(run):
                    traced[backend] = tracer.read()
            with self._step(run):
                run.sampling.stop()
            return run.recording(traced)

    def _new_run(self) -> Run | None:
        if sys.platform != "linux":
            self._refusal = "Nothing was measured: profiling needs Linux. Recordings open anywhere."
            return None
        if SPOOL_VARIABLE in os.environ:
            self._refusal = "Nothing was measured here: `gpumetrics run` is profiling this program."
            return None
        try:
            return Run(self._options)
        except OSError as error:
            self._refusal = f"Nothing was measured. {describe(error)}"
            return None

    def _start(self, run: Run) -> None:
        for backend in run.backends:
            if backend.excludes_torch_profiler and is_torch_profiling():
                run.problems.add_obstacle(
                    backend,
                    "Kernels were not traced, because torch.profiler is running and the two "
                    "cannot overlap. Stop it, and run this again.",
                )
                continue
            with run.problems.as_obstacle(backend):
                if tracer := backend.tracer(self._options, run.spool):
                    self._tracers[backend] = tracer
        # Earlier work would otherwise show in this run's counters.
        wait_for_work(run.backends, [], self._patience(EARLIER_WORK_PATIENCE_S))
        run.sampling.start()
        self._tracing = dict(self._tracers)
        for backend, tracer in list(self._tracers.items()):
            try:
                tracer.start()
            except Exception as error:
                run.problems.add_obstacle(backend, describe(error))
                self._stop_tracers(run, [backend])
                del self._tracers[backend]
        if any(backend.excludes_torch_profiler for backend in self._tracing):
            self._guard.install()

    def _wait(self, run: Run, hurry: bool) -> None:
        if hurry:
            is_patient = self._patience(HURRIED_PATIENCE_S)
        else:
            is_patient = self._patience(PATIENCE_S, renewed_if=self._is_gpu_busy)
        if not wait_for_work(run.backends, list(self._tracing.values()), is_patient):
            run.problems.add_loss(
                "Some of the launched work had not ended when profiling did, and is not counted."
            )

    def _patience(
        self, seconds: float, renewed_if: Callable[[], bool] = bool
    ) -> Callable[[], bool]:
        lasts = patience(seconds, renewed_if)
        return lambda: lasts() and not self._interruptions.happened

    def _is_gpu_busy(self) -> bool:
        return any(
            np.any(windows[measure] > 0)
            for _, windows in self.recent_windows()
            for measure in windows.keys() & {"eu_active_pct", "eu_stall_pct", "busy_pct"}
        )

    def _make_way_for_torch(self) -> None:
        rivals = [backend for backend in self._tracing if backend.excludes_torch_profiler]
        if self._run and rivals and os.getpid() == self._pid:
            with self._run.problems.as_loss():
                self._wait(self._run, hurry=True)
            self._stop_tracers(self._run, rivals)
            self._run.problems.add_loss(
                "Kernels were traced only until torch.profiler started, because the two cannot "
                "overlap. Give each a cell of its own."
            )

    def _stop_tracers(self, run: Run, backends: list[Backend]) -> None:
        for backend in backends:
            with self._step(run):
                self._tracing[backend].stop()
            del self._tracing[backend]

    def _close(self) -> None:
        self._guard.remove()
        if self._run:
            self._stop_tracers(self._run, list(self._tracing))
            self._run.close()

    @contextmanager
    def _interrupts_held(self) -> Iterator[None]:
        self._interruptions.hold()
        try:
            yield
        finally:
            self._interruptions.release()
            self.interrupted |= self._interruptions.happened

    @contextmanager
    def _step(self, run: Run) -> Iterator[None]:
        """Whatever ends one step of the tear-down, the others still happen."""
        try:
            with run.problems.as_loss():
                yield
        except KeyboardInterrupt:
            self.interrupted = True
            run.problems.add_loss("An interrupt ended profiling early, so work may be missing.")
