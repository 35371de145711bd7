"""Which OpenCL runtimes are installed, as far as files tell. Nothing here loads one."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

GET_RUNTIME = (
    "For the CPU, run one of:\n"
    "  pip install 'ze_streamer_magic[cpu]'\n"
    "  sudo apt-get install pocl-opencl-icd\n"
    "  pip install intel-opencl-rt intel-cmplr-lib-rt\n"
    "For an Intel GPU: sudo apt-get install intel-opencl-icd"
)
_LOADER_VARIABLES = ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH")


def has_runtime() -> bool:
    folders = [Path("/etc/OpenCL/vendors"), Path(sys.prefix, "etc/OpenCL/vendors")]
    return (
        any(map(os.environ.get, _LOADER_VARIABLES))
        or any(any(folder.glob("*.icd")) for folder in folders)
        or _has_runtime_in_pyopencl()
    )


def _has_runtime_in_pyopencl() -> bool:
    """That is where PoCL's wheel puts itself."""
    package = find_spec("pyopencl")
    return bool(package and package.origin and any(Path(package.origin).parent.glob(".libs/*.icd")))
