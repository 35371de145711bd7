"""Where PTI View's records keep the fields that we read. The same from 0.10 on."""

from ...recording.model import COPY, FILL, KERNEL
from ...tap.layouts import Layout
from ...tap.log import API_CALL


def _launch(queue: int, uuid: int, correlation: int, call: int) -> dict[str, tuple[int, int]]:
    """The thread follows the correlation id. Start, end and submission follow the call's time."""
    times = ("call_ns", "start_ns", "end_ns", "submit_ns")
    return {
        "queue": (queue, 8),
        "device": (uuid, 16),
        "correlation": (correlation, 4),
        "thread": (correlation + 4, 4),
        **{name: (call + 8 * index, 8) for index, name in enumerate(times)},
    }


LAUNCH_LAYOUTS = (
    Layout(1, KERNEL, _launch(8, 80, 56, 96), name_at=24),
    Layout(8, COPY, _launch(16, 56, 80, 88) | {"bytes": (120, 8)}, name_at=32),
    Layout(9, FILL, _launch(8, 48, 72, 80) | {"bytes": (112, 8)}, name_at=24),
    # A copy between two GPUs, which counts for its source.
    Layout(10, COPY, _launch(16, 72, 112, 120) | {"bytes": (152, 8)}, name_at=32),
)
# It has the function's number, which the tap turns into a name.
API_CALL_LAYOUT = Layout(
    3,
    API_CALL,
    {
        "start_ns": (8, 8),
        "end_ns": (16, 8),
        "name": (28, 4),
        "thread": (36, 4),
        "correlation": (40, 4),
    },
)
