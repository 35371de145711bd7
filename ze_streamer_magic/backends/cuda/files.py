"""Finds CUPTI and nvdisasm, in Python's packages or in a CUDA toolkit."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from ...errors import GpuMetricsError
from . import causes


def find_cupti() -> Path:
    """The copy that this process has loaded, or else the one that its frameworks would load."""
    if loaded := _loaded_cupti():
        return loaded
    # CUDA 12's wheel is there for a framework, whereas 13's may be there only for us.
    candidates = [
        *_in_packages("nvidia/cuda_cupti/lib/libcupti.so.12"),
        *_in_packages("nvidia/cu13/lib/libcupti.so.13"),
        *_in_toolkits("extras/CUPTI/lib64/libcupti.so.1[23]"),
        *_in_toolkits("lib*/libcupti.so.1[23]"),
        *Path("/usr/lib").glob("*-linux-gnu/libcupti.so.1[23]"),
    ]
    if not candidates:
        raise GpuMetricsError(causes.NO_CUPTI)
    return candidates[0]


def find_nvdisasm() -> Path | None:
    candidates = [
        *_in_packages("nvidia/cu13/bin/nvdisasm"),
        *map(Path, filter(None, [shutil.which("nvdisasm")])),
        *_in_toolkits("bin/nvdisasm"),
        *_in_packages("triton/backends/nvidia/bin/nvdisasm"),
    ]
    return next(iter(candidates), None)


def _loaded_cupti() -> Path | None:
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if b"/libcupti.so" in line:
            return Path(os.fsdecode(line.split(maxsplit=5)[-1]))
    return None


def _in_packages(file: str) -> Iterator[Path]:
    """Never in the working directory, whose files may be anyone's."""
    paths = (Path(folder, file) for folder in sys.path if folder and Path(folder) != Path.cwd())
    return filter(os.path.isfile, paths)


def _in_toolkits(pattern: str) -> Iterator[Path]:
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    for root in [*filter(None, named), sys.prefix, "/usr/local/cuda"]:
        yield from Path(root).glob(pattern)
    for versioned in sorted(Path("/usr/local").glob("cuda-*"), reverse=True):
        yield from versioned.glob(pattern)
