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


def registrations() -> list[str]:
    """The variables and files through which a loader may find a runtime."""
    folders = [Path("/etc/OpenCL/vendors"), Path(sys.prefix, "etc/OpenCL/vendors")]
    if (pyopencl := find_spec("pyopencl")) and pyopencl.origin:
        folders.append(Path(pyopencl.origin).with_name(".libs"))  # where PoCL's wheel goes
    variables = [f"{name}={value}" for name in _LOADER_VARIABLES if (value := os.getenv(name))]
    return variables + [str(path) for folder in folders for path in sorted(folder.glob("*.icd"))]
