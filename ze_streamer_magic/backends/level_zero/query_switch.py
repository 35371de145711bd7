"""Enables metrics in the user's own process, where queries need them, without risking it."""

import os
import signal
import subprocess
import sys
from functools import cache

from ...errors import GpuMetricsError
from . import METRICS_VARIABLE, causes
from .devices import Gpu, find_gpus
from .groups import Group, find_groups

PATIENCE_S = 10
_TRIAL = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import try_out; try_out()"


def query_groups(gpu: Gpu) -> dict[str, Group]:
    """Raises, with the cause, if there is none."""
    groups = {}
    # The driver looks for its libraries only once, so it must not look before they are there.
    if not causes.missing_metrics_packages():
        if not gpu.metrics_switch and os.environ.get(METRICS_VARIABLE) != "1":
            raise GpuMetricsError(
                "Query mode cannot turn metrics on in a running process with a driver older than "
                f"25.13.\nUpgrade the driver, or restart Python with {METRICS_VARIABLE}=1, or use "
                "--mode stream"
            )
        _pass_trial()
        groups = _enabled_groups(gpu)
    if not groups:
        raise GpuMetricsError(causes.no_counters(gpu.device.name, gpu.pci_address))
    return groups


def try_out() -> None:
    """The trial process. The alarm ends it even if its parent has died."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(int(sys.argv[1]))
    for gpu in find_gpus():
        _enabled_groups(gpu)


def _enabled_groups(gpu: Gpu) -> dict[str, Group]:
    gpu.enable_metrics()
    return find_groups(gpu, "EVENT_BASED")


@cache
def _pass_trial() -> None:
    """Enabling can spin without end or crash in a library, so another process goes first."""
    status = subprocess.run(
        [sys.executable, "-c", _TRIAL, str(PATIENCE_S), *map(str, sys.path)],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,  # out of reach of the user's interrupts
    ).returncode
    if status == -signal.SIGALRM:
        raise GpuMetricsError(f"Cannot read counters. {causes.HELD_STALL_STREAM}")
    if status:
        raise GpuMetricsError(
            f"Cannot read counters: enabling metrics ended a trial process with status {status}, "
            "so they stay off in this one.\nRun: gpumetrics doctor"
        )
