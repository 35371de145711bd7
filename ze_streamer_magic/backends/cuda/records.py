"""Where CUPTI's activity records keep the fields that we read."""

from ...recording.model import COPY, FILL, KERNEL
from ...tap.layouts import Layout
from ...tap.log import API_CALL

# From CUDA 12.6 to 13.5 each new version of a record has only added fields after these.
OLDEST_VERSION, NEWEST_VERSION = 24, 130599


def _launch(device: int, correlation: int) -> dict[str, tuple[int, int]]:
    """The device is an ordinal, which the tap turns into a UUID."""
    return {
        "start_ns": (16, 8),
        "end_ns": (24, 8),
        "device": (device, 4),
        "queue": (device + 8, 4),
        "correlation": (correlation, 4),
    }


# The tap turns a copy's direction, and a function's number, into a name.
_COPY = {"bytes": (8, 8), "name": (4, 1)}
_CALL = {
    "name": (4, 4),
    "start_ns": (8, 8),
    "end_ns": (16, 8),
    "thread": (28, 4),
    "correlation": (32, 4),
}
LAUNCH_LAYOUTS = {
    "CONCURRENT_KERNEL": Layout(10, KERNEL, _launch(40, 92), name_at=104),
    "MEMCPY": Layout(1, COPY, _launch(32, 44) | _COPY),
    "MEMCPY2": Layout(22, COPY, _launch(32, 60) | _COPY),  # between two GPUs
    "MEMSET": Layout(2, FILL, _launch(32, 44) | {"bytes": (8, 8)}),
}
CALL_LAYOUTS = {"DRIVER": Layout(4, API_CALL, _CALL), "RUNTIME": Layout(5, API_CALL, _CALL)}
