"""A report's blocks as HTML.

Styles are inline, because JupyterLab drops style sheets from a notebook that is not trusted. Text
inherits its colour, so it follows the theme. GitHub drops all styles, so none carries a fact.
"""

import base64
import re
from collections.abc import Sequence
from html import escape

from . import palette
from .document import SEPARATOR, Bar, Block, Cell, Column, Grid, Headline, Remarks
from .wording import printable, shortened

_BAR_PX = 48
_LONGEST_TOOLTIP_LINE = 600
_LONGEST_UNWRAPPED = 32
_WRAPPED = (
    "display:inline-block;vertical-align:middle;width:232px;line-height:1.2;"
    "white-space:pre-wrap;word-break:break-all"
)
_QUIET = "opacity:0.66"
CODE_STYLE = (
    "font-family:Menlo,Consolas,monospace;font-size:12px;color:inherit;"
    "background:transparent;padding:0"
)


def css_color(color: str) -> str:
    """JupyterLab's sanitizer knows no eight-digit colours."""
    if len(color) == len("#rrggbb"):
        return color
    red, green, blue, alpha = bytes.fromhex(color[1:])
    return f"rgba({red},{green},{blue},{alpha / 255:.2f})"


_FAINT, _RULE, _PICKED = map(css_color, (palette.FAINT, palette.RULE, palette.PICKED))
_REMARK_STYLES = {
    "warning": f"border-left:3px solid {palette.WORSE};font-weight:600",
    "reading": f"border-left:3px solid {palette.ACTIVE}",
    "note": f"border-left:3px solid {_RULE}",
}


def as_html(blocks: Sequence[Block]) -> str:
    return framed("".join(map(_block, blocks)))


def framed(html: str) -> str:
    # The classes keep MathJax 2 and 3 from taking the text between two `$` for a formula.
    return (
        '<div class="gpumetrics tex2jax_ignore mathjax_ignore" '
        f'style="font-size:13px;line-height:1.45">{html}</div>'
    )


def image(png: bytes, width_px: int, description: str) -> str:
    return (
        f'<img src="data:image/png;base64,{base64.b64encode(png).decode()}" width="{width_px}" '
        f'alt="{escape(description)}" style="max-width:100%;height:auto;margin:8px 0 0 0">'
    )


def safe(text: str) -> str:
    return escape(printable(text))


def quietly(html: str) -> str:
    return f'<span style="{_QUIET}">{html}</span>'


def _block(block: Block) -> str:
    if isinstance(block, Grid):
        return _table(block)
    if isinstance(block, Headline):
        facts = quietly(safe("".join(SEPARATOR + fact for fact in block.facts)))
        return f'<div style="margin:8px 0 6px 0"><b>{safe(block.title)}</b>{facts}</div>'
    return _remarks(block) if block.sentences else ""


def _remarks(remarks: Remarks) -> str:
    if remarks.kind == "small print":
        style, spacing = f"font-size:11.5px;{_QUIET}", ""
    else:
        style = f"{_REMARK_STYLES[remarks.kind]};padding:0 0 0 10px"
        spacing = ' style="padding:1px 0"'
    lines = "".join(f"<div{spacing}>{_sentence(each)}</div>" for each in remarks.sentences)
    return (
        f'<div style="margin:8px 0;max-width:900px;overflow-wrap:break-word;{style}">{lines}</div>'
    )


def _sentence(text: str) -> str:
    html = "<br>".join(map(safe, text.split("\n")))
    html = re.sub(r"(?<=\d) (?=(?:[nµm]?s|MHz|GB/s)\b)", "&nbsp;", html)
    return re.sub("`([^`]+)`", rf'<code style="{CODE_STYLE}">\1</code>', html)


def _table(grid: Grid) -> str:
    columns = grid.columns
    header = "".join(_header(column) for column in columns)
    cells = [_cells(column) for column in columns]
    rows = "".join(
        f'<tr style="background:{_PICKED if number == grid.picked else "transparent"};'
        f'border-bottom:1px solid {_FAINT}">{"".join(row)}</tr>'
        for number, row in enumerate(zip(*cells, strict=True))
    )
    return (
        '<div style="overflow-x:auto;margin:0 0 10px 0"><table style="border-collapse:collapse;'
        'border:none;table-layout:auto;width:auto;margin:0;font-size:12.5px;color:inherit">'
        f'<thead style="border:none"><tr style="background:transparent;'
        f'border-bottom:1px solid {_RULE}">{header}</tr></thead><tbody>{rows}</tbody></table></div>'
    )


def _placement(column: Column, more_style: str = "") -> str:
    side = "right" if column.kind == "number" else "left"
    wrapping = "normal;min-width:128px;line-height:1.2" if column.kind == "words" else "nowrap"
    return (
        f'align="{side}" style="text-align:{side};padding:4px 6px;border:none;'
        f'white-space:{wrapping}{more_style}"'
    )


def _header(column: Column) -> str:
    placement = _placement(column, f";font-weight:500;font-size:11.5px;{_QUIET}")
    return f"<th {placement}{_title(column.tooltip)}>{safe(column.header)}</th>"


def _cells(column: Column) -> list[str]:
    placement = _placement(column)
    # Asides of one width keep the digits before them in line.
    aside_px = 7 * column.aside_width if column.kind == "number" else 0
    return [
        f"<td {placement}{_title(cell.tooltip)}>{_content(cell, column.kind, aside_px)}</td>"
        for cell in column.cells
    ]


def _content(cell: Cell, kind: str, aside_px: int) -> str:
    if kind == "bar":
        return _bar(cell.bar)
    html = safe(cell.text)
    if cell.quiet:
        html = quietly(html)
    elif kind == "source":
        html = f'<code style="{CODE_STYLE};white-space:pre">{html}</code>'
    elif kind == "code":
        # A long label wraps, so that it neither loses a part nor pushes the numbers out of view.
        wrapping = _WRAPPED if len(cell.text) > _LONGEST_UNWRAPPED else "white-space:pre"
        html = f'<code style="{CODE_STYLE};{wrapping}">{html}</code>'
    elif cell.color:
        html = f'<span style="color:{cell.color};font-weight:600">{html}</span>'
    if aside_px or cell.aside:
        box = f"display:inline-block;text-align:left;min-width:{aside_px}px;font-size:10.5px"
        html += f'<small style="{box};{_QUIET}">&nbsp;{safe(cell.aside)}</small>'
    return html


def _bar(bar: Bar) -> str:
    parts = "".join(
        f'<div style="width:{min(percent, 100):.1f}%;background:{color}"></div>'
        for percent, color in bar
        if percent > 0
    )
    track = f"display:flex;width:{_BAR_PX}px;height:8px;border-radius:2px;overflow:hidden"
    return f'<div style="{track};background:{_FAINT}">{parts}</div>' if bar else ""


def _title(tooltip: str) -> str:
    lines = (escape(shortened(line, _LONGEST_TOOLTIP_LINE)) for line in tooltip.split("\n"))
    return f' title="{"&#10;".join(lines)}"' if tooltip else ""
