"""Calls into the CUDA driver and CUPTI, with their results turned into exceptions."""

from functools import cache
from typing import Any

from ...errors import GpuMetricsError
from ...tap import open_library
from . import causes
from .binding_cdef import ffi
from .files import find_cupti
from .records import NEWEST_VERSION, OLDEST_VERSION

__all__ = ["CuptiError", "call", "constant", "cupti", "driver", "ffi", "parameters", "version"]

_SPARE_BYTES = 64  # zeros, since a newer CUPTI reads and writes the fields that it has added


class CuptiError(GpuMetricsError):
    def __init__(self, function: str, result: int) -> None:
        super().__init__(causes.cause_of(result, function))
        self.result = result


def constant(name: str) -> int:
    return ffi.integer_const(name)


@cache
def driver() -> Any:
    """Loading it starts nothing."""
    try:
        return open_library(ffi, "libcuda.so.1")
    except OSError:
        raise GpuMetricsError(causes.NO_DRIVER) from None


@cache
def cupti() -> Any:
    try:
        library = open_library(ffi, find_cupti())
    except OSError as error:
        raise GpuMetricsError(f"Cannot load CUPTI: {error}\n{causes.GET_EXTRA}") from None
    if not OLDEST_VERSION <= (found := version(library)) <= NEWEST_VERSION:
        raise GpuMetricsError(causes.unknown_version(found))
    return library


def version(library: Any) -> int:
    number = ffi.new("uint32_t *")
    library.cuptiGetVersion(number)
    return number[0]


def parameters(function: str, **fields: Any) -> Any:
    """The one structure that a CUPTI function takes. Keep alive whatever it points to."""
    pointer_type = ffi.typeof(getattr(cupti(), function)).args[0]
    last = pointer_type.item.fields[-1][1]
    size = last.offset + ffi.sizeof(last.type)  # CUPTI counts no padding
    structure = ffi.from_buffer(pointer_type, bytearray(size + _SPARE_BYTES))
    structure[0] = {"structSize": size, **fields}
    return structure


def call(function: str, **fields: Any) -> Any:
    """Returns the structure, which also holds the answers."""
    structure = parameters(function, **fields)
    if result := getattr(cupti(), function)(structure):
        raise CuptiError(function, result)
    return structure
