"""Our declarations against NVIDIA's headers.

To try another CUPTI's, name their folder in CUPTI_INCLUDE.
"""

import os
import re
from pathlib import Path

import pytest

from tests.cuda.installed import cupti_root, needs
from tests.support.layouts import assert_compiles, layout_claims
from ze_streamer_magic import tap
from ze_streamer_magic.backends.cuda import binding_cdef, causes, records, tracer_cdef

HEADERS = [
    f"cupti{part}.h"
    for part in ("", "_target", "_profiler_target", "_profiler_host", "_pmsampling", "_pcsampling")
]
THEIR_FIELDS = {
    "start_ns": "start",
    "end_ns": "end",
    "device": "deviceId",
    "queue": "streamId",
    "correlation": "correlationId",
    "bytes": "bytes",
    "thread": "threadId",
}
STRUCTURES = {
    "CONCURRENT_KERNEL": "Kernel",
    "MEMCPY": "Memcpy",
    "MEMCPY2": "MemcpyPtoP",
    "MEMSET": "Memset",
    "DRIVER": "API",
    "RUNTIME": "API",
}
# The numbers that the tap's sources define for themselves.
TAP_CONSTANTS = {
    "NOT_INITIALIZED": "CUPTI_ERROR_NOT_INITIALIZED",
    "DRIVER_CALL": "CUPTI_ACTIVITY_KIND_DRIVER",
    "DRIVER_DOMAIN": "CUPTI_CB_DOMAIN_DRIVER_API",
    "RUNTIME_DOMAIN": "CUPTI_CB_DOMAIN_RUNTIME_API",
    "SYSTEM_THREAD_IDS": "CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM",
    "FORCED": "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED",
    "REASON_BYTES": "CUPTI_STALL_REASON_STRING_SIZE",
    "RESOURCES": "CUPTI_CB_DOMAIN_RESOURCE",
    "CONTEXT_CREATED": "CUPTI_CBID_RESOURCE_CONTEXT_CREATED",
    "CONTEXT_ENDING": "CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING",
    "MODULE_LOADED": "CUPTI_CBID_RESOURCE_MODULE_LOADED",
    "NO_MORE_RECORDS": "CUPTI_ERROR_MAX_LIMIT_REACHED",
    "MODULE_PROFILED": "CUPTI_CBID_RESOURCE_MODULE_PROFILED",
    "CONTINUOUS": "CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS",
} | {
    ours: f"CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_{theirs}"
    for ours, theirs in {
        "PERIOD": "SAMPLING_PERIOD",
        "STALL_REASONS": "STALL_REASON",
        "MODE": "COLLECTION_MODE",
        "START_STOP": "ENABLE_START_STOP_CONTROL",
        "BUFFER": "SAMPLING_DATA_BUFFER",
    }.items()
}


@pytest.fixture
def folders():
    own = cupti_root() / "include"
    needs((own / "cuda.h").exists(), "CUDA's headers")
    return [Path(os.environ.get("CUPTI_INCLUDE", own)), own]


@pytest.fixture
def check(folders, tmp_path):
    (tmp_path / "string").touch()  # one header includes C++'s, and uses nothing of it
    flags = [f"-I{folder}" for folder in (*folders, tmp_path)]
    return lambda claims: assert_compiles(["stdbool.h", *HEADERS], claims, *flags)


def test_the_structures_that_python_passes(check):
    """CUPTI appends fields, and learns from `structSize` which of them a caller has."""
    claims = list(layout_claims(binding_cdef.ffi, "CUpti_"))
    assert len(claims) > 200
    check(re.sub(r"^(sizeof\(\w+\)) ==", r"\1 >=", claim) for claim in claims)


def test_the_structures_that_the_tap_passes(check):
    claims = list(layout_claims(tracer_cdef.ffi, "CUpti_"))
    assert len(claims) > 100
    check(claims)


@pytest.mark.parametrize("kind", STRUCTURES)
def test_the_newest_version_of_each_record(check, folders, kind):
    layout = (records.LAUNCH_LAYOUTS | records.CALL_LAYOUTS)[kind]
    header = (folders[0] / "cupti_activity.h").read_text(errors="replace")
    (structure,) = re.findall(rf"}} (CUpti_Activity{STRUCTURES[kind]}\d*);", header)
    fields = THEIR_FIELDS | {"name": "cbid" if STRUCTURES[kind] == "API" else "copyKind"}
    claims = [f"CUPTI_ACTIVITY_KIND_{kind} == {layout.vendor_kind}"]
    for ours, (offset, size) in layout.fields.items():
        claims.append(f"offsetof({structure}, {fields[ours]}) == {offset}")
        claims.append(f"sizeof((({structure} *)0)->{fields[ours]}) == {size}")
    if layout.name_at:
        claims.append(f"offsetof({structure}, name) == {layout.name_at}")
    check(claims)


def test_the_constants(check):
    sources = "".join(path.read_text() for path in tap.LIBRARY.parent.glob("cuda*.c"))
    in_tap = dict(re.findall(r"\b([A-Z_]+) = (\d+)", sources))
    declared = Path(causes.__file__).with_name("binding.cdef").read_text()
    in_binding = re.findall(r"#define (\w+) (\d+)", declared)
    check(
        [
            *(f"{theirs} == {in_tap[ours]}" for ours, theirs in TAP_CONSTANTS.items()),
            *(f"{name} == {value}" for name, value in in_binding),
            f"CUPTI_ERROR_HARDWARE_BUSY == {causes.HARDWARE_BUSY}",
            f"CUPTI_API_VERSION >= {records.OLDEST_VERSION}",
            f"CUPTI_API_VERSION <= {records.NEWEST_VERSION}",
        ]
    )
