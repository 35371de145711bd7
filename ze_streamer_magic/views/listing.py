"""`Listing`: a kernel's instructions, with where it stalls."""

from typing import Any

from pandas import DataFrame

from ..analysis import Analysis
from ..analysis.assembly import assembly
from .listing_html import listing_html
from .listing_text import listing_text

SHOWN_ROWS = 2000  # a library's kernel can have a hundred thousand instructions


class Listing:
    def __init__(self, analysis: Analysis, kernel: str, build: int = 0) -> None:
        self._assembly = assembly(analysis, kernel, build)

    @property
    def frame(self) -> DataFrame:
        """One row per instruction. Each stall reason's column counts samples."""
        return self._assembly.frame.copy()

    def to_text(self) -> str:
        """Every instruction, with each block's share of stalls on its first."""
        return listing_text(self._assembly, len(self._assembly.frame))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return listing_text(self._assembly, SHOWN_ROWS)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        return {"text/plain": repr(self), "text/html": listing_html(self._assembly, SHOWN_ROWS)}
