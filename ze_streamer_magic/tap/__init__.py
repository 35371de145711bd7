"""The one native library, with the callbacks that must not wait for Python's lock."""

import os
from pathlib import Path
from typing import Any

from ..errors import GpuMetricsError

LIBRARY = Path(__file__).with_name("libtap.so")
# Tracing stops after this many launches, which bounds the memory that a long cell takes.
LAUNCH_LIMIT = 5_000_000


def library_path() -> Path:
    if not LIBRARY.exists():
        raise GpuMetricsError(
            f"Cannot trace kernels: {LIBRARY.name} was not built when ze_streamer_magic was "
            "installed, which takes Linux and a C compiler.\n"
            "Run: sudo apt-get install gcc libc6-dev, then reinstall with pip --no-cache-dir"
        )
    return LIBRARY


def open_library(ffi: Any, path: str | Path) -> Any:
    """Opens a library for good: cffi would close it at exit, under the threads that still use it.

    Raises `OSError`.
    """
    return ffi.dlopen(str(path), ffi.RTLD_LAZY | ffi.RTLD_NODELETE)


def fill_log_settings(settings: Any, spool: Path) -> None:
    settings.folder = os.fsencode(spool)
    settings.limit = LAUNCH_LIMIT


def leave_program_settings(ffi: Any, settings: Any, spool: Path, source: str) -> None:
    """Puts a tracer's settings where the tap finds them in a profiled program."""
    (spool / f"{source}.settings").write_bytes(ffi.buffer(settings))
