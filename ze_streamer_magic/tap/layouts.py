"""Tells the tap where a vendor's records keep each field, so that C needs no vendor's header."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .log import RECORD


@dataclass(frozen=True)
class Layout:
    vendor_kind: int  # the record's first word
    kind: int  # ours: KERNEL, COPY, FILL or API_CALL
    fields: Mapping[str, tuple[int, int]]  # our field's name: (the vendor's offset, its size)
    name_at: int = 0  # offset of a pointer to the name; 0 if there is none


def as_c_layouts(layouts: Iterable[Layout]) -> list[dict[str, Any]]:
    """An initialiser for an array of `struct tap_layout`."""
    return [
        {
            "vendor_kind": layout.vendor_kind,
            "kind": layout.kind,
            "name_at": layout.name_at,
            "fields": [
                {"source": offset, "target": RECORD.fields[name][1], "size": size}  # type: ignore[index]
                for name, (offset, size) in layout.fields.items()
            ],
        }
        for layout in layouts
    ]
