"""Has a C compiler check our declarations against a vendor's headers."""

import re
import subprocess


def assert_compiles(headers, claims, *flags):
    """Each claim is a constant expression that must hold."""
    lines = [f"#include <{header}>" for header in ("stddef.h", *headers)]
    lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    outcome = subprocess.run(
        ["cc", "-fsyntax-only", "-xc", "-", *flags],
        input="\n".join(lines),
        text=True,
        capture_output=True,
    )
    assert outcome.returncode == 0, outcome.stderr


def assert_argument_counts(functions, headers):
    """Each function is a name and our list of its arguments. `headers` is the vendor's text."""
    headers = re.sub("//.*", "", headers)
    for name, ours in functions:
        theirs = re.search(rf"^{name}\((.*?)\);", headers, re.MULTILINE | re.DOTALL)[1]
        assert ours.count(",") == theirs.count(","), name


def assert_same_layout(dtype, ffi, name):
    struct = ffi.typeof(name)
    assert dtype.itemsize == ffi.sizeof(struct)
    assert {name: field[1] for name, field in dtype.fields.items()} == {
        name: field.offset for name, field in struct.fields
    }


def layout_claims(ffi, prefix):
    """The size, and each field's offset and size, of the structures whose names begin so."""
    for name in ffi.list_types()[0]:
        if name.startswith(prefix) and ffi.typeof(name).kind == "struct":
            yield f"sizeof({name}) == {ffi.sizeof(name)}"
            for field, place in ffi.typeof(name).fields:
                yield f"offsetof({name}, {field}) == {place.offset}"
                yield f"sizeof((({name} *)0)->{field}) == {ffi.sizeof(place.type)}"
