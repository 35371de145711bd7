"""What the tap declares of Level Zero, against Level Zero's headers and against numpy's view."""

import re
from pathlib import Path

import pytest

from tests.support.layouts import assert_argument_counts, assert_compiles, assert_same_layout
from ze_streamer_magic import tap
from ze_streamer_magic.backends.level_zero.query_windows import HEADER
from ze_streamer_magic.backends.level_zero.tracer_cdef import ffi

OURS = Path(tap.__file__).with_name("level_zero_api.h")
CONSTANTS = {
    "DEVICE_PROPERTIES": "ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES",
    "GROUP_PROPERTIES": "ZET_STRUCTURE_TYPE_METRIC_GROUP_PROPERTIES",
    "QUERY_POOL_DESC": "ZET_STRUCTURE_TYPE_METRIC_QUERY_POOL_DESC",
    "LIST_DESC": "ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC",
    "EVENT_POOL_DESC": "ZE_STRUCTURE_TYPE_EVENT_POOL_DESC",
    "EVENT_DESC": "ZE_STRUCTURE_TYPE_EVENT_DESC",
    "PERFORMANCE_POOL": "ZET_METRIC_QUERY_POOL_TYPE_PERFORMANCE",
    "EVENT_BASED": "ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_EVENT_BASED",
    "INTEGRATED": "ZE_DEVICE_PROPERTY_FLAG_INTEGRATED",
    "IN_ORDER": "ZE_COMMAND_QUEUE_FLAG_IN_ORDER",
    "HOST_VISIBLE": "ZE_EVENT_POOL_FLAG_HOST_VISIBLE",
    "TIMESTAMPS": "ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP",
    "HOST_SCOPE": "ZE_EVENT_SCOPE_FLAG_HOST",
    "LIST_HANDLE": "ZEL_HANDLE_COMMAND_LIST",
    "KERNEL_HANDLE": "ZEL_HANDLE_KERNEL",
}
DESCRIPTIONS = {
    "zet_metric_query_pool_desc_t": ["type", "count"],
    "ze_event_pool_desc_t": ["flags", "count"],
    "ze_command_list_desc_t": ["commandQueueGroupOrdinal", "flags"],
    "ze_event_desc_t": ["index", "signal", "wait"],
}
PROPERTIES = {
    "device_properties": ("ze_device_properties_t", ["flags", "timestampValidBits", "uuid"]),
    "group_properties": ("zet_metric_group_properties_t", ["name", "samplingType"]),
}
WAIT_COUNT_ARGUMENT = {
    "kernel": 4,
    "cooperative_kernel": 4,
    "kernel_indirect": 4,
    "kernel_with_parameters": 5,
    "kernel_with_arguments": 7,
}


@pytest.mark.simulator
def test_structures_and_constants_match_the_headers(simulator):
    claims = [f"(int){ours} == (int){theirs}" for ours, theirs in CONSTANTS.items()]
    for name, fields in DESCRIPTIONS.items():
        claims.append(f"sizeof({name}) <= sizeof(struct description)")
        for index, field in enumerate(fields):
            ours = f"offsetof(struct description, fields[{index}])"
            claims.append(f"offsetof({name}, {field}) == {ours}")
    for ours, (name, fields) in PROPERTIES.items():
        claims.append(f"sizeof({name}) == sizeof(struct {ours})")
        claims += [
            f"offsetof({name}, {each}) == offsetof(struct {ours}, {each})" for each in fields
        ]
    for name, position in WAIT_COUNT_ARGUMENT.items():
        arguments = f"ze_command_list_append_launch_{name}_params_t"
        claims.append(f"offsetof({arguments}, pnumWaitEvents) == {position} * sizeof(void *)")
    for name, position in re.findall(r"X\(([A-Z]\w+), (\d+)\)", OURS.read_text()):
        arguments = f"ze_command_list_append{re.sub('(?=[A-Z])', '_', name).lower()}_params_t"
        claims.append(f"offsetof({arguments}, phSignalEvent) == {position} * sizeof(void *)")

    assert set(re.findall(r"^    (\w+) = ", OURS.read_text(), re.MULTILINE)) == set(CONSTANTS)
    theirs = ["zet_api.h", "layers/zel_tracing_register_cb.h", "loader/ze_loader.h"]
    headers = ["stdbool.h", *(f"level_zero/{name}" for name in theirs), OURS]
    assert_compiles(headers, claims, f"-I{simulator}/usr/include")


@pytest.mark.simulator
def test_functions_take_as_many_arguments_as_in_the_headers(simulator):
    headers = "".join(map(Path.read_text, (simulator / "usr/include/level_zero").rglob("*.h")))
    # The driver has this one under the name from before it became standard.
    headers = headers.replace("CaptureEnabledExt(", "CaptureEnabledExp(")
    functions = re.findall(r"^    X\((ze\w+), (.*)\)", OURS.read_text(), re.MULTILINE)

    assert len(functions) > 20
    assert_argument_counts(functions, headers)


def test_numpy_reads_the_header_that_the_tap_writes():
    assert_same_layout(HEADER, ffi, "struct tap_query")
