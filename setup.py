"""Builds the native parts: the tap library, and a cffi module for each .cdef file."""

import re
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

PACKAGE = Path("ze_streamer_magic")


def with_includes(declarations):
    """The file's text, with each `#include "file"` line replaced by that file's."""
    return re.sub(
        r'^#include "(.+)"$',
        lambda match: with_includes(declarations.parent / match[1]),
        declarations.read_text(encoding="utf-8"),
        flags=re.MULTILINE,
    )


class BuildNative(build_ext):
    def get_ext_filename(self, fullname):
        # The tap has no Python in it, so one file serves every interpreter.
        return str(Path(*fullname.split("."))) + ".so"

    def run(self):
        # Parsed here, because cffi's parser would add 0.1 s to the start of every process.
        for declarations in PACKAGE.rglob("*.cdef"):
            root = Path() if self.inplace else Path(self.build_lib)
            target = root / declarations.with_name(f"{declarations.stem}_cdef.py")
            ffi = FFI()
            ffi.cdef(with_includes(declarations))
            ffi.set_source(target.stem, None)
            ffi.emit_python_code(str(target))
        super().run()


class WheelForAnyPython(bdist_wheel):
    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


tap = Extension(
    "ze_streamer_magic.tap.libtap",
    sources=sorted(map(str, PACKAGE.glob("tap/*.c"))),
    depends=sorted(map(str, PACKAGE.glob("tap/*.h"))),
    define_macros=[("_GNU_SOURCE", None)],
    extra_compile_args=["-std=gnu11", "-O2", "-Wextra", "-fvisibility=hidden"],
    libraries=["dl", "pthread"],
    extra_link_args=["-Wl,-Bsymbolic-functions"],
    optional=True,  # Without it, recordings still open.
)

setup(ext_modules=[tap], cmdclass={"build_ext": BuildNative, "bdist_wheel": WheelForAnyPython})
