"""The counters' clock, against a model timer with any phase, width and drift."""

from fractions import Fraction
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.backends.level_zero import clock


class Timer:
    def __init__(self, hertz, first_ticks, drift_ppm):
        self.host_ns, self.hertz = 10**12, hertz
        self._first_ticks, self._rate = first_ticks, 1 + Fraction(drift_ppm, 10**6)

    def ticks(self, host_ns):
        return self._first_ticks + int((host_ns - 10**12) * self._rate * self.hertz / 10**9)

    def now_ns(self):
        self.host_ns += 500
        return self.host_ns


@given(
    timer=st.builds(
        Timer,
        hertz=st.sampled_from([12_000_000, 12_500_000, 19_200_000]),
        first_ticks=st.sampled_from([2**31, 2**32, 2**36, 2**55]).flatmap(
            lambda wrap: st.integers(wrap - 10**7, wrap)
        ),
        drift_ppm=st.integers(-200, 200),
    ),
    bits=st.sampled_from([(32, 31, 36), (32, 32, 36), (56, 56, 64)]),
    ratio=st.sampled_from([1, 2]),
    pauses_ms=st.lists(st.sampled_from([5, 20, 20, 700, 20_000]), min_size=1, max_size=12),
)
def test_stamps_land_on_the_host_clock(timer, bits, ratio, pauses_ms):
    claimed_bits, true_bits, global_bits = bits
    counter_hz = timer.hertz * ratio

    def read_both():
        return timer.host_ns, timer.ticks(timer.host_ns) % 2**global_bits

    with patch.object(clock, "now_ns", timer.now_ns):
        wrap_ns = clock.wrap_length_ns(claimed_bits, counter_hz)
        counter_clock = clock.CounterClock(read_both, timer.hertz, wrap_ns)
        for pause_ms in pauses_ms:
            moments = timer.host_ns + np.linspace(0, pause_ms * 10**6, 5, dtype=int)
            timer.host_ns += pause_ms * 10**6
            ticks = [timer.ticks(int(each)) * ratio % 2**true_bits for each in moments]
            stamps = np.array([each * 10**9 // counter_hz for each in ticks], np.uint64)

            assert abs(counter_clock.to_host(stamps) - moments).max() < 300
