"""Whose a sample is, against a search through every launch; and samples on disk."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic.backends.level_zero.stall_files import KEYS, append_samples, read_samples
from ze_streamer_magic.backends.level_zero.stall_owners import (
    DELIVERY_NS,
    NOBODY,
    SEVERAL,
    Claim,
    owners,
)

HEAP = 0x8000_0000_0000  # a sample does not hold these bits
ROW = np.dtype([(name, "i8") for name in KEYS])
spans = st.tuples(st.integers(0, 12), st.integers(0, 3)).map(
    lambda span: (span[0] * DELIVERY_NS // 2, sum(span) * DELIVERY_NS // 2)
)
claims = st.builds(
    lambda build, address, size, ran: Claim(build, HEAP + address, size, *np.transpose(ran)),
    st.integers(0, 2),
    st.integers(0, 6),
    st.integers(1, 6),
    st.lists(spans, min_size=1, max_size=3),
)


@given(st.lists(st.tuples(spans, st.integers(0, 12)), max_size=30), st.lists(claims, max_size=5))
def test_a_sample_goes_to_the_only_kernel_that_was_running_there(rows, claims):
    samples = np.array([(*span, address) for span, address in rows], ROW)

    for (start, end, address), build, offset in zip(samples, *owners(samples, claims), strict=True):
        possible = {
            (claim.build, HEAP + address - claim.address)
            for claim in claims
            if 0 <= HEAP + address - claim.address < claim.size
            and any((claim.start_ns <= end) & (claim.end_ns + DELIVERY_NS >= start))
        }
        if len(possible) == 1:
            assert {(build, offset)} == possible
        else:
            assert build == (SEVERAL if possible else NOBODY)


def test_a_file_that_is_cut_anywhere_keeps_its_whole_spans(tmp_path):
    rows = np.array([(1, 2, 3), (1, 2, 4)], ROW)
    first, second = (append_samples(tmp_path, "a0", rows) for _ in range(2))
    whole = (tmp_path / "a0.stalls").read_bytes()

    for size in range(second + 1):
        (tmp_path / "a0.stalls").write_bytes(whole[:size])
        found = read_samples(tmp_path, "a0")
        assert ([] if found is None else found.tolist()) == rows.tolist() * (size // first)
