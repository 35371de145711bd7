"""Carries the counters' timestamps, which wrap and drift, over to the host's clock."""

from collections import deque
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base import now_ns

_READINGS = 3  # for each anchor, in case the process is pre-empted during one
_FITTED_ANCHORS = 100  # two seconds' worth, over which the drift is constant
_SLACK_NS = 10**9
_MOST_BITS = 56  # keeps a wrap's length within 64-bit arithmetic; it is over a century


class Anchor(NamedTuple):
    """One moment on both clocks."""

    host_ns: int
    device_ns: int  # without wraps
    error_ns: int


class CounterClock:
    def __init__(
        self, read_both: Callable[[], tuple[int, int]], device_hz: int, wrap_ns: Fraction
    ) -> None:
        """`read_both` gives host nanoseconds and device ticks. Stamps restart every `wrap_ns`."""
        self._read_both, self._device_hz = read_both, device_hz
        # Intel's tools disagree by one bit on some GPUs, and half the length serves both.
        self._wrap_ns = wrap_ns / 2
        self._anchors: deque[Anchor] = deque(maxlen=_FITTED_ANCHORS)
        self._first = self._add_anchor()

    def to_host(self, stamps_ns: NDArray[np.integer]) -> NDArray[np.int64]:
        """For stamps that were just read, and are less than half a wrap old."""
        now = self._add_anchor()
        wrap_ns = round(self._wrap_ns)
        phase = round(now.device_ns % self._wrap_ns)
        age = (phase - stamps_ns.astype(np.int64) + _SLACK_NS) % wrap_ns - _SLACK_NS
        host, device, error = np.array(
            [
                (a.host_ns - now.host_ns, a.device_ns - now.device_ns, a.error_ns)
                for a in self._anchors
            ]
        ).T
        drift, offset = np.polyfit(device, host - device, 1, w=1 / error)
        return now.host_ns - age + np.rint(offset - drift * age).astype(np.int64)

    def drift(self) -> float:
        """By how much the host's clock outran the device's, as a fraction; 0 if within error."""
        first, last = self._first, min(list(self._anchors)[-_READINGS:], key=lambda a: a.error_ns)
        device_ns = last.device_ns - first.device_ns
        gained_ns = last.host_ns - first.host_ns - device_ns
        return gained_ns / device_ns if abs(gained_ns) > first.error_ns + last.error_ns else 0.0

    def _add_anchor(self) -> Anchor:
        anchor = min((self._read() for _ in range(_READINGS)), key=lambda each: each.error_ns)
        if self._anchors:
            # The device's own count wraps too, at a multiple of the stamps' wrap.
            last = self._anchors[-1]
            lost_ns = (anchor.host_ns - last.host_ns) - (anchor.device_ns - last.device_ns)
            wraps = round(lost_ns / self._wrap_ns)
            anchor = anchor._replace(device_ns=anchor.device_ns + round(wraps * self._wrap_ns))
        self._anchors.append(anchor)
        return anchor

    def _read(self) -> Anchor:
        before_ns = now_ns()
        host_ns, ticks = self._read_both()
        error_ns = max(now_ns() - before_ns, 1)
        return Anchor(host_ns, ticks * 10**9 // self._device_hz, error_ns)


def wrap_length_ns(bits: int, hertz: int) -> Fraction:
    return Fraction(2 ** min(bits, _MOST_BITS) * 10**9, hertz)
