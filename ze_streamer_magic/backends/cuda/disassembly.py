"""Instructions, basic blocks and source lines, from NVIDIA's nvdisasm."""

import re
import subprocess
import tempfile

import numpy as np

from ...errors import GpuMetricsError
from ...recording.model import UNKNOWN, KernelCode
from ...tap.log import readable
from .files import find_nvdisasm

_PATIENCE_S = 120
_WITHOUT = "Stalls are shown by offset alone, because"
_GET_NVDISASM = "Run: pip install --upgrade nvidia-cuda-nvdisasm"
_SECTION = re.compile(r"^\s*\.section\s+\.text\.([^,\s]+).*$", re.MULTILINE)
_LINE = re.compile(
    r'\s*(?://## File "(?P<file>.*?)", line (?P<line>\d+)'
    r"|/\*(?P<offset>[0-9a-f]+)\*/\s*(?P<text>.*?)\s*;"
    r"|(?P<label>\S+):$)"
)
_ENDS_BLOCK = re.compile(r"(?:@\S+ )?(?:BRA|BRX|JMP|JMX|CALL|RET|EXIT)\b")
_TARGET = re.compile(r"`\((\S+?)\)")


def add_instructions(cubin: bytes, kernels: dict[int, KernelCode]) -> None:
    """`kernels` are by their symbol's index."""
    sections = _SECTION.split(_nvdisasm(cubin, list(kernels)))[1:]
    listings = dict(zip(map(readable, map(str.encode, sections[::2])), sections[1::2], strict=True))
    for code in kernels.values():
        if code.name in listings:
            _parse(listings[code.name], code)


def _nvdisasm(cubin: bytes, symbols: list[int]) -> str:
    program = find_nvdisasm()
    if not program:
        raise GpuMetricsError(f"{_WITHOUT} nvdisasm is missing.\n{_GET_NVDISASM}")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        options = ["--print-code", "--print-line-info", "-fun", ",".join(map(str, symbols))]
        try:
            return subprocess.run(
                [str(program), *options, file.name],
                capture_output=True,
                errors="replace",
                timeout=_PATIENCE_S,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError):
            raise GpuMetricsError(
                f"{_WITHOUT} {program} cannot read some kernels.\n{_GET_NVDISASM}"
            ) from None


def _parse(listing: str, code: KernelCode) -> None:
    rows: list[tuple[int, int, int, int]] = []
    texts, files, labels = [], dict[str, int](), dict[str, int]()
    block, line, file, begins_block, unplaced = -1, UNKNOWN, UNKNOWN, True, []
    for match in filter(None, map(_LINE.match, listing.splitlines())):
        if match["label"]:
            unplaced.append(match["label"])
            begins_block = True
        elif match["line"]:
            line, file = int(match["line"]), files.setdefault(match["file"], len(files))
        else:
            offset, text = int(match["offset"], 16), " ".join(match["text"].split())
            labels |= dict.fromkeys(unplaced, offset)
            block += begins_block
            rows.append((offset, block, line, file))
            texts.append(text)
            begins_block, unplaced = bool(_ENDS_BLOCK.match(text)), []

    def as_offset(target: re.Match[str]) -> str:
        """A listing shows offsets, and no labels."""
        return f"{labels[target[1]]:#06x}" if target[1] in labels else target[1]

    while texts and texts[-1] == "NOP":  # padding
        del texts[-1], rows[-1]
    columns = np.array(rows, np.int64).reshape(-1, 4).T
    names = ("offset", "block", "line", "file") if files else ("offset", "block")
    code.instructions = dict(zip(names, columns, strict=False))
    code.text, code.files = [_TARGET.sub(as_offset, text) for text in texts], list(files)
