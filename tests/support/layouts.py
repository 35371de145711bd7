"""Has a C compiler check our declarations against a vendor's headers."""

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


def layout_claims(ffi, prefix):
    """The size, and each field's offset and size, of the structures whose names begin so."""
    for name in ffi.list_types()[0]:
        if name.startswith(prefix) and ffi.typeof(name).kind == "struct":
            yield f"sizeof({name}) == {ffi.sizeof(name)}"
            for field, place in ffi.typeof(name).fields:
                yield f"offsetof({name}, {field}) == {place.offset}"
                yield f"sizeof((({name} *)0)->{field}) == {ffi.sizeof(place.type)}"
