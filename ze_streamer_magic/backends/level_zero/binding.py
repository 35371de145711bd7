"""Calls into the Level Zero loader, with its results turned into exceptions."""

from functools import cache
from typing import Any

from ...errors import GpuMetricsError
from ...tap import open_library
from . import causes
from .binding_cdef import ffi

__all__ = ["DriverError", "call", "constant", "ffi", "handles", "new_struct", "text"]


class DriverError(GpuMetricsError):
    def __init__(self, function: str, result: int) -> None:
        super().__init__(f"Level Zero's {function} failed with {result:#x}. Run: gpumetrics doctor")
        self.result = result


@cache
def constant(name: str) -> int:
    return ffi.integer_const(name)


def call(function: str, *arguments: Any) -> int:
    """Returns success, or the warning that data was dropped."""
    try:
        result = getattr(_loader(), function)(*arguments)
    except AttributeError:
        raise GpuMetricsError(causes.old_loader(function)) from None
    if result not in (constant("ZE_RESULT_SUCCESS"), constant("ZE_RESULT_WARNING_DROPPED_DATA")):
        raise DriverError(function, result)
    return result


def handles(function: str, *arguments: Any) -> list[Any]:
    """For the functions that first tell how many there are, and then list them."""
    count = ffi.new("uint32_t *")
    call(function, *arguments, count, ffi.NULL)
    found = ffi.new("void *[]", count[0])
    if count[0]:
        call(function, *arguments, count, found)
    return list(found)[: count[0]]


def new_struct(name: str, structure_type: str, **fields: Any) -> Any:
    return ffi.new(f"{name} *", {"stype": constant(structure_type), **fields})


def text(characters: Any) -> str:
    return ffi.string(characters).decode(errors="replace")


@cache
def _loader() -> Any:
    try:
        return open_library(ffi, causes.LOADER)
    except OSError:
        raise GpuMetricsError(causes.no_loader()) from None
