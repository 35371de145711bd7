"""The kernels and devices that Intel's tools name."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..model import COPY, FILL, KERNEL, Device

_TILE = re.compile(r"Tile #(\d{1,4}): ")
# What follows a name: unitrace's [SIMD32 {8; 1; 1} {32; 1; 1}] or its [4096] bytes of a copy,
# and the intercept layer's SIMD32 GWS[ 8 x 8 ].
_GEOMETRY = re.compile(
    r"(\[SIMD\w+,?)? ?\{[\d;, ]{1,80}\},? ?\{[\d;, ]{1,80}\}\]$"
    r"|\[\d{1,20}( bytes)?\]$"
    r"|( (SIMD\d{1,3}|REG\d{1,4}|(SLM|TPM|SPILL)=\d{1,12}|(GWO|GWS|S?LWS)\[[^][]{1,80}\])){1,9}$"
)
_FILL = re.compile(r"(zeCommandListAppend|clEnqueue)\w*?(Fill|Memset)")
_COPY = re.compile(r"(zeCommandListAppend|clEnqueue)\w*?(Copy|Memcpy|Read|Write)")


def read_names(cells: Sequence[str]) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Each row's kernel without its launch geometry, and its tile as ".1" or ""."""
    codes, distinct = pd.factorize(np.array(cells, object))
    pairs = np.array([_name_and_tile(cell) for cell in distinct], object).reshape(-1, 2)
    return pairs[codes, 0], pairs[codes, 1]


def kinds_of(names: Iterable[str]) -> NDArray[np.int8]:
    kinds = [FILL if _FILL.match(name) else COPY if _COPY.match(name) else KERNEL for name in names]
    return np.array(kinds, np.int8)


def device_in(titles: str) -> str | None:
    if re.search(r"CPU Backend", titles):
        return "cpu"
    numbers = re.findall(r"Device #(\d{1,4})", titles)
    return numbers[-1] if numbers else None


def device_called(device_id: str) -> Device:
    """The files say which device, but not what it is."""
    uuid = device_id.encode().hex()
    if device_id == "cpu":
        return Device(device_id, "CPU", uuid, unit="core", matrix_unit="")
    return Device(device_id, "Intel GPU", uuid)


def _name_and_tile(cell: str) -> tuple[str, str]:
    name = _unquoted(cell.replace("\N{NO-BREAK SPACE}", " "))
    tile = _TILE.match(name)
    if tile:
        name = _unquoted(name[tile.end() :])
    return _GEOMETRY.sub("", name), f".{tile[1]}" if tile else ""


def _unquoted(cell: str) -> str:
    """A spreadsheet keeps the quotes of a padded name as text, and adds its own around them."""
    cell = cell.strip()
    for _ in range(2):
        if len(cell) > 1 and cell[0] == cell[-1] == '"':
            cell = cell[1:-1].replace('""', '"').strip()
    return cell
