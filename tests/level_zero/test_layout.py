"""What we declare, against Level Zero's headers and the tap's own."""

import re
from pathlib import Path

import pytest

from tests.support.layouts import (
    assert_argument_counts,
    assert_compiles,
    assert_same_layout,
    layout_claims,
)
from ze_streamer_magic.backends.level_zero import binding
from ze_streamer_magic.tap.log import RECORD
from ze_streamer_magic.tap.log_cdef import ffi as tap_ffi

FOLDER = Path(binding.__file__).parent
DECLARATIONS = (FOLDER / "binding.cdef").read_text() + (FOLDER / "sysman.h").read_text()


@pytest.mark.simulator
def test_structures_and_constants_match_the_headers(simulator):
    constants = re.findall(r"(ZE[ST]?_\w+) = ", DECLARATIONS)
    claims = [f"{name} == {binding.constant(name)}" for name in constants]
    claims += layout_claims(binding.ffi, "ze")

    assert len(claims) > 100
    assert_compiles(
        ["level_zero/zet_api.h", "level_zero/zes_api.h"], claims, f"-I{simulator}/usr/include"
    )


@pytest.mark.simulator
def test_functions_take_as_many_arguments_as_in_the_headers(simulator):
    headers = "".join(map(Path.read_text, (simulator / "usr/include/level_zero").glob("*_api.h")))
    functions = re.findall(r"^int (ze\w+)\((.*?)\);", DECLARATIONS, re.MULTILINE | re.DOTALL)

    assert functions
    assert_argument_counts(functions, headers)


def test_numpy_reads_the_record_that_the_tap_writes():
    assert_same_layout(RECORD, tap_ffi, "struct tap_record")
