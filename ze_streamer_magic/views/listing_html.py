"""A listing as static HTML: the hottest blocks, and below them the whole kernel.

Rows are lines of text, since a table of styled cells would weigh ten times as much.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..analysis.assembly import Assembly
from . import palette
from .document import SEPARATOR, Headline
from .listing_text import NOT_MEASURED, caveats, codes, hottest_rows, places, runs, with_gaps
from .markup import CODE_STYLE, as_html, css_color, framed, quietly, safe
from .wording import shortened

_HOT_BLOCKS, _HOT_BLOCK_ROWS, _LEAST_HOT_PCT = 5, 14, 1.0
_SHOWN_REASONS, _LONGEST_REASON = 5, 24
_FULL_HEAT = 0x8C  # the opacity, of 255, under which light and dark text both still read


def listing_html(assembly: Assembly, most_rows: int) -> str:
    frame, lines = assembly.frame, _Lines(assembly)
    html = as_html([_headline(assembly), caveats(assembly, most_rows)])
    if not len(frame):
        return html
    whole = lines.section(0, len(frame), most_rows)
    if not (assembly.samples and assembly.is_disassembled):
        return html + framed(whole)
    return html + framed(
        "".join(_hot_blocks(assembly, lines))
        + '<details><summary style="cursor:pointer;margin:10px 0 2px 0">'
        + f"<b>The whole kernel</b>{quietly(f'{SEPARATOR}{len(frame):,} instructions')}"
        + f"</summary>{whole}</details>"
    )


def _headline(assembly: Assembly) -> Headline:
    if not assembly.samples:
        return Headline(assembly.label, [runs(assembly), f"stalls {NOT_MEASURED}"])
    shares = 100 * assembly.frame[assembly.reasons].sum() / assembly.samples
    reasons = [
        f"{shortened(str(reason), _LONGEST_REASON)} {share:.1f}%"
        for reason, share in shares[shares > 0].nlargest(_SHOWN_REASONS).items()
    ]
    active = f"active {assembly.frame['active_pct'].sum():.1f}%"
    facts = [runs(assembly), f"{assembly.samples:,} samples", active, *reasons]
    return Headline(assembly.label, facts)


def _hot_blocks(assembly: Assembly, lines: "_Lines") -> list[str]:
    blocks = assembly.blocks()
    shares = (blocks["active_pct"] + blocks["stall_pct"]).nlargest(_HOT_BLOCKS)
    sections = []
    for start in shares.index[shares >= min(_LEAST_HOT_PCT, shares.max())]:
        facts = (
            f"{SEPARATOR}{blocks['stall_pct'][start]:.1f}% stall"
            f"{SEPARATOR}{blocks['active_pct'][start]:.1f}% active"
        )
        title = f"<b>Block at {assembly.frame['offset'][start]:#06x}</b>{quietly(facts)}"
        rows = lines.section(start, int(blocks["end"][start]), _HOT_BLOCK_ROWS)
        sections.append(f'<div style="margin:10px 0 2px 0">{title}</div>{rows}')
    return sections


class _Lines:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._is_measured = bool(assembly.samples)
        self._stall = assembly.frame["stall_pct"].tolist()
        self._active = assembly.frame["active_pct"].tolist()
        self._hottest = np.add(self._stall, self._active).max(initial=0)
        self._block_starts = set(assembly.blocks().index) if assembly.is_disassembled else set()
        self._reasons = [shortened(each, _LONGEST_REASON) for each in assembly.main_reasons()]
        self._reason_width = max(map(len, ["reason", *self._reasons]))

    def section(self, start: int, end: int, most_rows: int) -> str:
        rows = hottest_rows(self._assembly.frame.iloc[start:end], most_rows)
        header = self._margin("stall", "active", "reason")
        lines = with_gaps(
            self._lines(start + rows),
            rows,
            end - start,
            lambda gap: _line(quietly(self._margin() + gap)),
        )
        return (
            f'<pre style="{CODE_STYLE};margin:0;border:none;line-height:1.5;white-space:pre;'
            'max-height:540px;overflow:auto"><div style="display:inline-block;min-width:100%">'
            f"{_line(quietly(header)) if header else ''}{''.join(lines)}</div></pre>"
        )

    def _lines(self, rows: NDArray[np.intp]) -> list[str]:
        lines, last_place = [], ""
        sources = places(self._assembly.frame.iloc[rows])
        for row, code, place in zip(rows, codes(self._assembly, rows), sources, strict=True):
            stall, active = self._stall[row], self._active[row]
            text = self._margin(_percent(stall), _percent(active), self._reasons[row]) + code
            html = _line(safe(text), self._heat(stall, active))
            if place and place != last_place:
                html = _line(quietly(safe(f"{self._margin()}// {place}"))) + html
            if row in self._block_starts:
                html = _line(html, f"border-top:1px solid {css_color(palette.RULE)}")
            lines.append(html)
            last_place = place
        return lines

    def _margin(self, stall: str = "", active: str = "", reason: str = "") -> str:
        if not self._is_measured:
            return ""
        return f"{stall:>7} {active:>7}  {reason:<{self._reason_width}}  "

    def _heat(self, stall: float, active: float) -> str:
        if not stall + active > 0:
            return ""
        opacity = round(_FULL_HEAT * math.sqrt((stall + active) / self._hottest))
        color = palette.STALL if stall >= active else palette.ACTIVE
        return f"background:{css_color(f'{color}{opacity:02x}')}"


def _percent(share: float) -> str:
    return f"{share:.2f}%" if share > 0 else ""


def _line(html: str, style: str = "") -> str:
    return f'<div style="{style}">{html}</div>' if style else f"<div>{html}</div>"
