"""Our constants, table slots and argument positions, against the Khronos headers."""

import re
from pathlib import Path

import pytest

from tests.support.layouts import assert_compiles
from ze_streamer_magic.backends.cpu.clocks import READING
from ze_streamer_magic.backends.opencl.functions import BLOCKING_AT, LAUNCHES, NAMES
from ze_streamer_magic.backends.opencl.tracer_cdef import ffi
from ze_streamer_magic.tap.log import DEVICE

pytestmark = pytest.mark.opencl
HEADER = Path("/usr/include/CL/cl.h")
FLAGS = ["-DCL_TARGET_OPENCL_VERSION=300"]


@pytest.fixture(autouse=True)
def headers():
    if not HEADER.exists():
        pytest.skip("needs the OpenCL headers")


def parameters(function):
    declaration = re.search(rf"^{function}\((.*?)\) CL_API", HEADER.read_text(), re.M | re.S)[1]
    return [re.search(r"\w+$", each.strip())[0] for each in declaration.split(",")]


def test_constants_have_their_values():
    constants = ffi.typeof("enum opencl_constant").relements

    assert len(constants) > 20
    assert_compiles(["CL/cl_ext.h"], [f"{k} == {v}" for k, v in constants.items()], *FLAGS)


def test_functions_are_in_their_slots():
    slots = dict(ffi.typeof("enum opencl_slot").relements)
    count = slots.pop("OPENCL_SLOTS")
    named = [(name.removesuffix("_SLOT"), slot) for name, slot in slots.items()]
    named += [(name, slot) for slot, name in enumerate(NAMES) if name]
    claims = [f"offsetof(cl_icd_dispatch, {name}) == 8 * {slot}" for name, slot in named]

    assert len(NAMES) == count == len(ffi.new("struct tap_opencl_settings *").functions)
    assert_compiles(["CL/cl_icd.h"], claims, *FLAGS)


@pytest.mark.parametrize("function", [*LAUNCHES, "clEnqueueMapBuffer", "clEnqueueSVMMap"])
def test_arguments_are_where_the_tap_looks(function):
    names, places = parameters(function), LAUNCHES.get(function, {})

    assert len(names) <= 14
    blocking = [at for at, name in enumerate(names) if name.startswith("blocking")]
    assert blocking == ([BLOCKING_AT[function]] if function in BLOCKING_AT else [])
    if "waits_at" in places:
        assert names[places["waits_at"] :] == [
            "num_events_in_wait_list",
            "event_wait_list",
            "event",
        ]
    if "dimensions_at" in places:
        assert names[places["dimensions_at"] :: 2][:2] == ["work_dim", "global_work_size"]
    for field in places.keys() & {"size_at", "region_at", "image_at"}:
        assert re.fullmatch(f"(src_|dst_)?{field[:-3]}", names[places[field]])


def test_python_reads_what_the_tap_writes():
    fields = ffi.typeof("struct opencl_cpu_reading").fields

    assert [(name, field.offset) for name, field in fields] == [
        (name, place[1]) for name, place in READING.fields.items()
    ]
    assert ffi.integer_const("TAP_DEVICE") == DEVICE
