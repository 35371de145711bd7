"""The report as a notebook shows it, and as a page of its own. All of it is static."""

import base64
from collections.abc import Sequence
from typing import Any

from ..analysis import Analysis
from .document import Block, as_text
from .markup import as_html, image, safe
from .palette import CHART_WIDTH_PX
from .summary import DEFAULT_ROWS, headline, report_blocks

# The chart has two pixels for each of the page's, to be sharp on a dense screen.
CHART_METADATA = {"image/png": {"width": CHART_WIDTH_PX}}
_CHART_DESCRIPTION = "Each kernel's utilisation, and the device's timeline"
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font-family: system-ui, sans-serif; font-variant-numeric: tabular-nums;
       max-width: 1200px; margin: 32px auto; padding: 0 24px; }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


def table_bundle(analysis: Analysis, top: int | None = None) -> dict[str, Any]:
    """The report without its chart, and without the wait for matplotlib to load."""
    return blocks_bundle(report_blocks(analysis, top or DEFAULT_ROWS))


def blocks_bundle(blocks: Sequence[Block]) -> dict[str, Any]:
    return {"text/plain": as_text(blocks), "text/html": as_html(blocks)}


def chart_bundle(analysis: Analysis, top: int | None = None) -> dict[str, Any]:
    """Empty if there is nothing to draw. Display it with `metadata=CHART_METADATA`."""
    png = _chart_png(analysis, top)
    return {"image/png": base64.b64encode(png).decode()} if png else {}


def report_bundle(analysis: Analysis, top: int | None = None) -> dict[str, Any]:
    return with_chart(table_bundle(analysis, top), _chart_png(analysis, top), _CHART_DESCRIPTION)


def with_chart(bundle: dict[str, Any], png: bytes, description: str) -> dict[str, Any]:
    """A front end shows one form out of a bundle, so the HTML holds the chart too."""
    if not png:
        return bundle
    return bundle | {
        "text/html": bundle["text/html"] + image(png, CHART_WIDTH_PX, description),
        "image/png": base64.b64encode(png).decode(),
    }


def report_page(analysis: Analysis) -> str:
    """One file with every row. The chart comes first, since the tables can be long."""
    heading, *rest = report_blocks(analysis, None)
    png = _chart_png(analysis, None)
    chart = image(png, CHART_WIDTH_PX, _CHART_DESCRIPTION) if png else ""
    body = as_html([heading]) + chart + as_html(rest)
    return _PAGE.format(title=safe(headline(analysis).title), body=body)


def _chart_png(analysis: Analysis, top: int | None) -> bytes:
    if not (len(analysis.kernels) or analysis.recording.streams):
        return b""
    from .charts import overview

    chart = overview(analysis, top)
    return chart.png() if chart.axes else b""
