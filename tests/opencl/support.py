"""Runs code on one OpenCL runtime, in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support import profiled
from tests.support.simulator import CHECKOUT, SimulatedGpu

REGISTRATIONS = {
    "pocl": Path("/etc/OpenCL/vendors/pocl.icd"),
    "intel": Path(sys.prefix, "lib/libintelocl.so"),
}
IMPORTS = """
import numpy as np, pyopencl as cl
from tests.workloads.opencl import OUT_OF_ORDER, PROFILING, Client as OpenCl
"""


class CpuRuntime(SimulatedGpu):
    """Borrows `run` and `python`."""

    def __init__(self, name="pocl"):
        if not REGISTRATIONS[name].exists():
            pytest.skip(f"needs {REGISTRATIONS[name]}")
        self.environment = os.environ | {
            "OCL_ICD_VENDORS": str(REGISTRATIONS[name]),
            "PYTHONPATH": str(CHECKOUT),
        }


def profiles(device, code, **options):
    return profiled.profiles(device, IMPORTS + textwrap.dedent(code), timeout=90, **options)


def build_native(path, *flags):
    source = CHECKOUT / "tests/workloads/opencl.c"
    subprocess.run(["cc", source, *flags, "-o", path, "-lOpenCL", "-lpthread"], check=True)
    return path
