"""Reads kernels' code and source lines from a module in Intel's ELF format, zebin."""

from functools import cached_property
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from ...recording.model import UNKNOWN, Table
from ...tap.log import readable

MAGIC = b"\x7fELF"
_CODE_PREFIX = ".text."
_RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
_RELOCATED_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("<u8"), 2: np.dtype("<u4")}


class Module:
    """Its kernels go by their names in `Recording.names`."""

    def __init__(self, elf: bytes) -> None:
        self._bytes = elf
        self._sections: dict[str, Any] = {
            section.name: section for section in ELFFile(BytesIO(elf)).iter_sections()
        }
        self._kernels = {
            readable(name.removeprefix(_CODE_PREFIX).encode()): name
            for name in self._sections
            if name.startswith(_CODE_PREFIX)
        }

    def code(self, kernel: str) -> bytes:
        """Empty if the kernel is not in this module."""
        return self._sections[self._kernels[kernel]].data() if kernel in self._kernels else b""

    def lines(self, kernel: str, offsets: NDArray[np.integer]) -> tuple[Table, list[str]]:
        """The line and file of each offset, and the files. Empty without debug information."""
        found = self._line_programs.get(self._kernels.get(kernel, ""))
        if not found:
            return {}, []
        program, folder = found
        rows = [
            (state.address, 0 if state.end_sequence else state.line, state.file)
            for entry in program.get_entries()
            if (state := entry.state)
        ]
        table = np.array([(-1, 0, 0), *rows])
        table = table[np.argsort(table[:, 0], kind="stable")]
        _, line, file = table[np.searchsorted(table[:, 0], offsets, "right") - 1].T
        is_known = line > 0  # 0 stands for code that the compiler made up
        used = np.unique(file[is_known])
        columns = {"line": line, "file": np.searchsorted(used, file)}
        return (
            {key: np.where(is_known, each, UNKNOWN).astype("i4") for key, each in columns.items()},
            [_path(program, folder, number) for number in used.tolist()],
        )

    @cached_property
    def _line_programs(self) -> dict[str, tuple[Any, bytes]]:
        """By section, with the compiler's folder.

        Each kernel has a program that counts from 0, so only its relocation tells whose it is.
        """
        if ".rela.debug_line" not in self._sections:
            return {}
        relocations = self._relocations(".debug_line")
        symbols = self._sections[".symtab"]
        owners = [symbols.get_symbol(number).name for number in relocations["symbol"].tolist()]
        if len(owners) == len(self._kernels):
            # The compiler leaves some of these symbols without a name, but keeps the order.
            in_order = zip(owners, self._kernels.values(), strict=True)
            owners = [owner or section for owner, section in in_order]
        dwarf = ELFFile(BytesIO(self._relocated())).get_dwarf_info(False, follow_links=False)
        programs = {}
        for unit in dwarf.iter_CUs():
            if program := dwarf.line_program_for_CU(unit):
                folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
                is_inside = relocations["offset"] >= program.program_start_offset
                is_inside &= relocations["offset"] < program.program_end_offset
                if len(inside := {owners[row] for row in np.flatnonzero(is_inside)}) == 1:
                    programs[inside.pop()] = program, folder.value if folder else b""
        programs.pop("", None)
        return programs

    def _relocations(self, section: str) -> NDArray[np.void]:
        found = self._sections.get(f".rela{section}")
        return np.frombuffer(found.data() if found else b"", _RELOCATION)

    def _relocated(self) -> bytes:
        """pyelftools knows no relocations for this machine. Their symbols all stand for 0."""
        elf = np.frombuffer(self._bytes, np.uint8).copy()
        for name, section in self._sections.items():
            if name.startswith(".debug_"):
                relocations = self._relocations(name)
                for number, dtype in _RELOCATED_TYPES.items():
                    chosen = relocations[relocations["type"] == number]
                    starts = section["sh_offset"] + chosen["offset"].astype(np.intp)
                    places = starts[:, None] + np.arange(dtype.itemsize)
                    elf[places.ravel()] = chosen["addend"].astype(dtype).view(np.uint8)
        return elf.tobytes()


def _path(program: Any, folder: bytes, number: int) -> str:
    first = int(program["version"] < 5)  # until then, files and folders counted from 1
    entry = program["file_entry"][number - first]
    folders = [b""] * first + list(program["include_directory"])
    parts = folder, folders[entry.dir_index], entry.name
    return str(PurePosixPath(*(part.decode(errors="replace") for part in parts)))
