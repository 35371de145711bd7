"""Collects one recording of another program and its children, through the preloaded tap."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from ..backends.base import now_ns
from ..errors import GpuMetricsError
from ..options import Options
from ..recording.model import Recording
from ..tap import library_path
from .run import SPOOL_VARIABLE, Run

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED = (*_FROM_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class CannotExecute(GpuMetricsError):
    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"Cannot run {program}: {error.strerror}.")
        self.status = 127 if isinstance(error, FileNotFoundError) else 126  # as in a shell


def record_program(
    command: Sequence[str], options: Options, meanwhile: Callable[[], object]
) -> tuple[Recording, int]:
    """Also returns the program's exit status, which is negative for a signal."""
    if SPOOL_VARIABLE in os.environ:
        raise GpuMetricsError("`gpumetrics run` is profiling this program already.")
    with closing(Run(options)) as run:
        run.sampling.prepare(run.backends)
        run.sampling.start()
        environment = _tapped_environment(run)
        run.start_ns = now_ns()
        try:
            # Launchers such as mpirun hand their ranks descriptors, which must reach the program.
            process = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise CannotExecute(command[0], error) from None
        with _forwarding_signals(process):
            threading.Thread(target=meanwhile, daemon=True).start()
            status = process.wait()
            run.end_ns = now_ns()
            run.sampling.stop(run.end_ns)
            if status < 0:
                run.problems.add_loss(
                    f"The program was ended by a signal ({signal.strsignal(-status)}), so kernels "
                    "that it had not waited for may be missing."
                )
            traced = {}
            for backend in run.backends:
                with run.problems.as_loss():
                    traced[backend] = backend.read_program(options, run.spool)
            return run.recording(traced), status


def _tapped_environment(run: Run) -> dict[str, str]:
    environment = {**os.environ, SPOOL_VARIABLE: str(run.spool)}
    tap = None
    for backend in run.backends:
        with run.problems.as_obstacle(backend):
            tap = library_path()
            environment |= backend.prepare_program(run.options, run.spool)
    if tap:
        if {" ", ":"} & set(str(tap)):  # LD_PRELOAD would split the path there
            (run.spool / tap.name).symlink_to(tap)
            tap = run.spool / tap.name
        # After the program's own, since a sanitiser's runtime must come first.
        environment["LD_PRELOAD"] = f"{environment.get('LD_PRELOAD', '')}:{tap}".lstrip(":")
    return environment


@contextmanager
def _forwarding_signals(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    def forward(number: int, frame: object) -> None:
        # A terminal signals the whole job, so the program has had that one already.
        if not (number in _FROM_TERMINAL and _is_in_foreground()):
            process.send_signal(number)

    usual = {number: signal.signal(number, forward) for number in _FORWARDED}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
