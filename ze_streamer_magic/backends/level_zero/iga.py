"""Disassembles kernels with IGA, the assembler that comes with Intel's GPU compiler."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from ...errors import GpuMetricsError
from ...recording.model import Table
from ...tap import open_library
from .iga_cdef import ffi

_LIBRARIES = ("libiga64.so.2", "libiga64.so.1", "libiga64.so")
_INSTALL = "Run: sudo apt-get install libigc2"
# IGA's number for each instruction set, with the first and last IP version that use it.
_PLATFORMS = {
    0x0090000: ((9, 0), (9, 255)),
    0x00B0000: ((11, 0), (11, 255)),
    0x1000000: ((12, 0), (12, 10)),  # Tiger Lake to DG1
    0x1000001: ((12, 50), (12, 50)),
    0x1000004: ((12, 60), (12, 61)),  # Ponte Vecchio, within the next one's range
    0x1000002: ((12, 55), (12, 79)),  # Alchemist, Meteor Lake and Arrow Lake
    0x2000000: ((20, 0), (20, 255)),
    0x3000000: ((30, 0), (30, 255)),
    0x3000003: ((35, 11), (35, 11)),
}
_INSTRUCTION = re.compile(r"^(?:(L\d+):\n)?/\* \[([0-9A-F]+)\] +\*/(.*)", re.MULTILINE)
_LABEL = re.compile(r"(?<= )L\d+\b(?!:)")


def disassemble(code: bytes, ip_version: tuple[int, int]) -> tuple[Table, list[str]]:
    """Each instruction's offset and block, and its text. Several threads may call this at once."""
    rows = _INSTRUCTION.findall(_with_offsets_for_labels(_text(code, ip_version)))
    while rows and rows[-1][2].split() == ["illegal"]:  # the zeros that pad a kernel
        rows.pop()
    starts_block = np.array([bool(label) for label, _, _ in rows], bool)
    starts_block[:1] = False
    instructions = {
        "offset": np.array([int(offset, 16) for _, offset, _ in rows], np.int32),
        "block": np.cumsum(starts_block, dtype=np.int32),
    }
    return instructions, [" ".join(text.split()) for _, _, text in rows]


def _with_offsets_for_labels(text: str) -> str:
    """A label is an offset in decimal, and a listing has its offsets in hexadecimal."""
    labels = {label: f"{int(label[1:]):#06x}" for label in re.findall(r"\n(L\d+):", "\n" + text)}
    return _LABEL.sub(lambda match: labels.get(match[0], match[0]), text)


def _text(code: bytes, ip_version: tuple[int, int]) -> str:
    iga = _library()
    known = (number for number, (first, last) in _PLATFORMS.items() if first <= ip_version <= last)
    context, text = ffi.new("void **"), ffi.new("char **")
    if iga.iga_context_create(_options("iga_context_options_t", gen=next(known, 0)), context):
        raise GpuMetricsError(
            "Cannot disassemble kernels: Intel's IGA library or this package does not know GPUs "
            f"of IP version {ip_version[0]}.{ip_version[1]}.\n{_INSTALL}"
        )
    try:
        style = _options(
            "iga_disassemble_options_t", formatting_opts=iga.IGA_FORMATTING_OPT_PRINT_PC
        )
        status = iga.iga_context_disassemble(
            context[0], style, code, len(code), ffi.NULL, ffi.NULL, text
        )
        if status:
            cause = ffi.string(iga.iga_status_to_string(status)).decode()
            raise GpuMetricsError(
                f"Cannot disassemble some kernels: Intel's IGA reports: {cause}.\n{_INSTALL}"
            )
        return ffi.string(text[0]).decode()
    finally:
        iga.iga_context_release(context[0])


def _options(name: str, **fields: int) -> Any:
    return ffi.new(f"{name} *", {"cb": ffi.sizeof(name), **fields})


@cache
def _library() -> Any:
    for name in _LIBRARIES:
        with suppress(OSError):
            return open_library(ffi, name)
    raise GpuMetricsError(
        f"Cannot disassemble kernels: Intel's IGA library, {_LIBRARIES[0]}, is missing.\n{_INSTALL}"
    )
