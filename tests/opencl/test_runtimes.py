"""Runtimes of other versions, and those that meet a loader in other ways."""

import subprocess

import pytest

from tests.opencl.support import profiles
from tests.support.simulator import CHECKOUT
from ze_streamer_magic.backends.opencl.functions import NAMES

pytestmark = pytest.mark.opencl
# The last function of each version in Khronos's cl_icd.h.
LAST = {
    "1.2": "clCreateFromGLTexture",
    "2.0": "clSetKernelExecInfo",
    "2.1": "clSetDefaultDeviceCommandQueue",
    "2.2": "clSetProgramSpecializationConstant",
    "3.0": "clSetContextDestructorCallback",
}


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        *((version, []) for version in LAST),
        ("3.0", ["-DICD2"]),
        ("3.0", ["-DEXPORTS_LISTING"]),
        ("3.0", ["-DLISTS_NULL"]),
    ],
    ids=str,
)
def test_a_table_is_hooked_up_to_its_end_and_no_further(pocl, tmp_path, version, flags):
    library, last = tmp_path / "runtime.so", NAMES.index(LAST[version])
    source = CHECKOUT / "tests/workloads/opencl_runtime.c"
    flags = [*flags, f'-DVERSION="{version}"', "-shared", "-fPIC"]
    subprocess.run(["cc", source, *flags, "-o", library], check=True)

    (profile,) = profiles(
        pocl,
        f"""
        from ctypes import CDLL, CFUNCTYPE, addressof, c_int, c_void_p
        runtime = CDLL({str(library)!r})
        tables = (c_void_p * {len(NAMES)} * 2).in_dll(runtime, "tables")
        platforms = (c_void_p * 2 * 2).in_dll(runtime, "platforms")
        usual = [list(table) for table in tables]
        with profile(api=True):
            for number, table in enumerate(tables):
                function = CFUNCTYPE(c_int, c_void_p)(table[{last}])
                assert function(addressof(platforms[number])) == number + 1
                assert table[{last + 1}:] == usual[number][{last + 1}:]
        assert [list(table) for table in tables] == usual
        """,
    )

    assert profile.api_calls["calls"].to_dict() == {LAST[version]: 2}
    assert not profile.partial
