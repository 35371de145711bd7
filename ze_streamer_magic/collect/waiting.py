"""Waits for the GPU to finish, without ever hanging on work that will not."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..backends.base import Backend, Tracer

_POLL_S = 0.0005
LONGEST_WAIT_S = 600


def wait_for_work(
    backends: Sequence[Backend], tracers: Sequence[Tracer], is_patient: Callable[[], bool]
) -> bool:
    """False if work was left when patience ran out."""
    # Asked first, which ends their log of API calls: the frameworks' waits are not the user's.
    pending = [tracer for tracer in tracers if not tracer.is_idle()]
    waits = []
    for backend in backends:
        with suppress(Exception):  # a framework may be half imported, or of another version
            waits += backend.framework_waits()
    frameworks = _in_thread(waits)
    while pending or (frameworks and frameworks.is_alive()):
        if not is_patient():
            return False
        time.sleep(_POLL_S)
        pending = [tracer for tracer in pending if not tracer.is_idle()]
    return True


def patience(seconds: float, renewed_if: Callable[[], bool]) -> Callable[[], bool]:
    """A function that is true for that long, and for as long again whenever `renewed_if`."""
    began, granted_s = time.monotonic(), seconds

    def lasts() -> bool:
        nonlocal granted_s
        waited_s = time.monotonic() - began
        if granted_s < waited_s < LONGEST_WAIT_S and renewed_if():
            granted_s = waited_s + seconds
        return waited_s <= granted_s

    return lasts


def _in_thread(waits: Sequence[Callable[[], object]]) -> threading.Thread | None:
    """A framework's wait has no timeout, and cannot be interrupted."""

    def wait_for_all() -> None:
        for wait in waits:
            with suppress(Exception):
                wait()

    if not waits:
        return None
    thread = threading.Thread(target=wait_for_all, name="gpumetrics wait", daemon=True)
    thread.start()
    return thread
