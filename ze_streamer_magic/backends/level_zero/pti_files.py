"""Finds Intel's PTI View library, and what it takes to load it without LD_LIBRARY_PATH."""

import os
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

# PTI up to 1.0.1 needs these, and has no path by which to find them.
_COMPILER_LIBRARIES = ("libintlc.so.5", "libimf.so", "libirng.so", "libsvml.so")
_USUAL_FOLDERS = ("/opt/intel/oneapi/pti/latest/lib", "/usr/local/lib", "/usr/lib/x86_64-linux-gnu")


@dataclass(frozen=True)
class Pti:
    folder: Path
    version: tuple[int, ...]

    def libraries(self, scratch: Path) -> list[Path]:
        """In the order in which to open them. Some are written to `scratch`."""
        helpers = _COMPILER_LIBRARIES if self.version < (1, 1) else ()
        paths = [found for name in helpers if (found := _find(name, self.folder))]
        if framework := _find("libxptifw.so", self.folder):
            paths.append(_alias(framework, scratch))
        if self.version < (1,):
            paths.append(_alias(self.folder / "libpti.so", scratch))
        else:  # The view library would open this itself, but keep quiet about a failure.
            paths.append(self.folder / "pti/libpti.so")
        return [*paths, self.folder / f"libpti_view.so.{self.version[0]}"]


def find_pti() -> Pti | None:
    """The one that is loaded, if any: two in one process spoil each other's records."""
    mapped = Path("/proc/self/maps").read_bytes().splitlines()
    loaded = [os.fsdecode(line.split(maxsplit=5)[5]) for line in mapped if b"/libpti_view" in line]
    for folder in [Path(loaded[0]).parent] if loaded else _folders():
        versions = [path.name.split(".")[2:] for path in folder.glob("libpti_view.so.*.*.*")]
        numbers = [tuple(map(int, each)) for each in versions if all(map(str.isdecimal, each))]
        if numbers:
            return Pti(folder, max(numbers))
    return None


def _folders() -> list[Path]:
    # A wheel's libraries land in PREFIX/lib, two levels above its site-packages.
    wheels = [Path(entry).parent.parent for entry in sys.path if entry.endswith("-packages")]
    others = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_USUAL_FOLDERS]
    return [Path(sys.prefix, "lib"), *wheels, *(Path(each).absolute() for each in others if each)]


def _find(name: str, preferred: Path) -> Path | None:
    return next((each / name for each in [preferred, *_folders()] if (each / name).exists()), None)


def _alias(library: Path, scratch: Path) -> Path:
    """An empty library that has the file's name as its soname, and depends on the file.

    PTI asks for these by file name, which the dynamic linker matches only with a loaded soname.
    """
    # Beside the development name lies a copy under the soname, which SYCL may have loaded.
    versioned = sorted(library.parent.glob(f"{library.name}.?"))
    strings = b"\0".join([b"", library.name.encode(), bytes((versioned or [library])[-1]), b""])
    symbols_at, dynamic_at, strings_at = 232, 256, 368
    size = strings_at + len(strings)
    with library.open("rb") as original:
        header = original.read(20)  # up to its kind of file and its processor
    header += struct.pack("=IQQQIHHHHHH", 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0)
    segments = [
        (1, 6, 0, 0, 0, size, size, 4096),  # PT_LOAD, to read and write
        (2, 6, *[dynamic_at] * 3, *[strings_at - dynamic_at] * 2, 8),  # PT_DYNAMIC
        (0x6474E551, 6, 0, 0, 0, 0, 0, 16),  # PT_GNU_STACK: the stack need not be executable
    ]
    dynamic = [
        (14, 1),  # DT_SONAME
        (1, 2 + len(library.name)),  # DT_NEEDED
        (5, strings_at),  # DT_STRTAB
        (10, len(strings)),  # DT_STRSZ
        (6, symbols_at),  # DT_SYMTAB
        (11, 24),  # DT_SYMENT
        (0, 0),
    ]
    path = scratch / library.name
    path.write_bytes(
        header
        + b"".join(struct.pack("=IIQQQQQQ", *segment) for segment in segments)
        + bytes(dynamic_at - symbols_at)
        + b"".join(struct.pack("=qQ", *entry) for entry in dynamic)
        + strings
    )
    return path
