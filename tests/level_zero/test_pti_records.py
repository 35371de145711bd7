"""What we know of PTI's records, against its header, and the faults in them that we correct."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support.layouts import assert_compiles
from ze_streamer_magic.backends.base import now_ns
from ze_streamer_magic.backends.level_zero import pti_faults
from ze_streamer_magic.backends.level_zero.pti_records import API_CALL_LAYOUT, LAUNCH_LAYOUTS
from ze_streamer_magic.tap.log import RECORD, Log

HEADERS = Path(os.environ.get("PTI_INCLUDE_DIR", "/opt/intel/oneapi/pti/latest/include"))
TYPES = {
    "PTI_VIEW_DEVICE_GPU_KERNEL": "pti_view_record_kernel",
    "PTI_VIEW_DEVICE_GPU_MEM_COPY": "pti_view_record_memory_copy",
    "PTI_VIEW_DEVICE_GPU_MEM_FILL": "pti_view_record_memory_fill",
    "PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P": "pti_view_record_memory_copy_p2p",
    "PTI_VIEW_DRIVER_API": "pti_view_record_api",
}
FIELDS = {
    "queue": "_queue_handle",
    "device": "_device_uuid",
    "correlation": "_correlation_id",
    "thread": "_thread_id",
    "call_ns": "_append_timestamp",
    "start_ns": "_start_timestamp",
    "end_ns": "_end_timestamp",
    "submit_ns": "_submit_timestamp",
    "bytes": "_bytes",
    "name": "_api_id",
}


@pytest.mark.skipif(
    not (HEADERS / "pti/pti_view.h").exists(),
    reason="PTI's wheel has no headers: point PTI_INCLUDE_DIR at those of oneAPI",
)
def test_offsets_match_the_header():
    claims = []
    for layout, kind in zip([*LAUNCH_LAYOUTS, API_CALL_LAYOUT], TYPES, strict=True):
        names = FIELDS | ({"device": "_src_uuid"} if kind.endswith("P2P") else {})
        claims.append(f"{kind} == {layout.vendor_kind}")
        for field, (offset, size) in layout.fields.items():
            claims.append(f"offsetof({TYPES[kind]}, {names[field]}) == {offset}")
            claims.append(f"sizeof((({TYPES[kind]} *)0)->{names[field]}) == {size}")
        if layout.name_at:
            claims.append(f"offsetof({TYPES[kind]}, _name) == {layout.name_at}")

    assert_compiles(["pti/pti_view.h"], claims, f"-I{HEADERS}")


def corrected(tmp_path, **columns):
    records = np.zeros(len(columns["start_ns"]), RECORD)
    for name, values in columns.items():
        records[name] = values
    log = Log(tmp_path, records, [""])
    pti_faults.correct(log, tmp_path, 0, ())
    return log.records


def test_a_launch_placed_a_wrap_late_is_brought_back(tmp_path):
    submit_ns, wrap_ns = now_ns(), 223_696_213_333
    start_ns = submit_ns + wrap_ns

    (record,) = corrected(
        tmp_path, submit_ns=[submit_ns], start_ns=[start_ns], end_ns=[start_ns + 5000]
    )

    assert (record["start_ns"], record["end_ns"]) == (submit_ns, submit_ns + 5000)


def test_a_copy_without_a_device_takes_its_queues(tmp_path):
    first, second, none = b"a" * 16, b"b" * 16, bytes(16)

    records = corrected(
        tmp_path, start_ns=[1] * 4, queue=[1, 2, 2, 1], device=[first, second, none, none]
    )

    assert [each.tobytes() for each in records["device"]] == [first, second, second, first]
