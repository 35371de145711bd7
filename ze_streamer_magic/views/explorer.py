"""The explorer: sort and filter the kernels, pick one, zoom the timeline, choose a metric."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..analysis import Analysis
from ..errors import GpuMetricsError
from ..recording.model import Stream, row_count
from .closeup import UTILISATION, KernelLaunches, closeup_chart, launch_blocks, metric_choices
from .document import Block, Remarks
from .downsample import Span
from .figure import TimeAxis
from .markup import as_html
from .palette import CHART_WIDTH_PX
from .summary import words_of
from .tables import LONGEST_LABEL, kernel_grid, measured
from .timeline import whole_span
from .wording import Words, capitalized, shortened

try:
    import ipywidgets as widgets
except ImportError as error:
    raise GpuMetricsError(
        "The explorer needs ipywidgets, which cannot be imported. "
        "Run `%pip install ipywidgets`, and restart Jupyter."
    ) from error

_TABLE_ROWS, _MOST_CHOICES, _SLIDER_STEPS = 40, 500, 1000
_LEAST_SPAN_NS, _ZOOM_FACTOR = 1000, 4
_SORT_TITLES = {
    "time_ns": "time",
    "calls": "calls",
    "avg_ns": "average",
    "max_ns": "longest launch",
    "kernel": "name",
}


def explorer(analysis: Analysis) -> "Explorer":
    return Explorer(analysis)


class Explorer(widgets.VBox):
    """Its controls are attributes, so code can set them too."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._whole = self.span = whole_span(analysis)
        self._streams = {
            analysis.recording.devices[stream.device].id: stream
            for stream in analysis.recording.streams
            if row_count(stream.windows)
        }
        self._searched = [
            f"{label}\n{name}".casefold() for label, name in analysis.kernels["name"].items()
        ]
        self._listed = np.empty(0, np.intp)
        self._launches: KernelLaunches | None = None
        self._is_updating = False
        super().__init__(self._build(), layout={"max_width": "1200px"})
        with self._updating():
            self._list_kernels()
            self._take_kernel()
        self._show_table()
        self._show_span()

    def __repr__(self) -> str:
        return "<The explorer. It works in Jupyter, while the kernel runs.>"

    def zoom_to(self, span: Span) -> None:
        """Shows that span of the recording's clock, moved and cut to lie within the run."""
        first, last = self._whole
        length = min(max(span[1] - span[0], _LEAST_SPAN_NS), last - first)
        start = min(max((span[0] + span[1] - length) // 2, first), last - length)
        self.span = (start, start + length)
        with self._updating():
            self.range.value = [_SLIDER_STEPS * (ns - first) // (last - first) for ns in self.span]
        self._show_span()

    def _build(self) -> list[widgets.Widget]:
        self.filter = self._control(widgets.Text, "Filter", self._relist, 260)
        self.filter.placeholder = "words in a kernel's name"
        self.sort = self._control(widgets.Dropdown, "Sort by", self._relist, 260, self._sorts())
        orders = [("high to low", False), ("low to high", True)]
        self.ascending = self._control(widgets.Dropdown, "", self._relist, 120, orders)
        self.kernel = self._control(widgets.Dropdown, "Kernel", self._pick_kernel, 420)
        self.metric = self._control(widgets.Dropdown, "Metric", self._show_span, 320)
        devices = list(self._streams)
        self.device = self._control(widgets.Dropdown, "Device", self._pick_device, 130, devices)
        self.range = self._control(
            partial(widgets.IntRangeSlider, value=(0, _SLIDER_STEPS), max=_SLIDER_STEPS),
            *("Time", self._slide, 420),
        )
        self.range.readout = self.range.continuous_update = False
        self.buttons = {
            "Zoom in": self._button("Zoom in", partial(self._move, 0, 1 / _ZOOM_FACTOR)),
            "Zoom out": self._button("Zoom out", partial(self._move, 0, _ZOOM_FACTOR)),
            "Earlier": self._button("Earlier", partial(self._move, -0.5, 1)),
            "Later": self._button("Later", partial(self._move, 0.5, 1)),
            "Longest": self._button("Longest", self._zoom_to_longest),
            "All": self._button("All", partial(self.zoom_to, self._whole)),
        }
        self.table = widgets.HTML(layout={"max_height": "290px", "overflow": "auto"})
        self.chart = widgets.Image(layout={"width": f"{CHART_WIDTH_PX}px", "max_width": "100%"})
        self.details = widgets.HTML()
        pickers = [self.kernel, self.metric, self.device][: 3 if len(devices) > 1 else 2]
        row = partial(widgets.HBox, layout={"flex_flow": "row wrap", "margin": "6px 0 0 0"})
        return [
            row([self.filter, self.sort, self.ascending]),
            self.table,
            row(pickers),
            row([self.range, *self.buttons.values()]),
            self.chart,
            self.details,
        ]

    def _control(
        self, kind: Any, title: str, react: Callable[[], None], width_px: int, options: Any = None
    ) -> Any:
        control = kind(
            description=title,
            layout={"width": f"{width_px}px"},
            style={"description_width": "52px"},
            **({"options": options} if options else {}),
        )
        control.observe(lambda _: None if self._is_updating else react(), "value")
        return control

    @staticmethod
    def _button(title: str, react: Callable[[], None]) -> widgets.Button:
        button = widgets.Button(description=title, layout={"width": "auto"})
        button.on_click(lambda _: react())
        return button

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """One action sets several controls, and must draw once."""
        self._is_updating = True
        try:
            yield
        finally:
            self._is_updating = False

    def _sorts(self) -> list[tuple[str, str]]:
        kernels, words = self._analysis.kernels, words_of(self._analysis)
        titles = words.measures()
        for stream in self._streams.values():
            titles |= {metric.name: shortened(metric.name, 80) for metric in stream.metrics}
        known = {column: title for column, title in titles.items() if measured(kernels, column)}
        return [(capitalized(title), column) for column, title in (_SORT_TITLES | known).items()]

    def _relist(self) -> None:
        picked = self.kernel.value
        with self._updating():
            self._list_kernels()
        if self.kernel.value == picked:
            self._show_table()
        else:
            self._pick_kernel()

    def _list_kernels(self) -> None:
        kernels, words = self._analysis.kernels, self.filter.value.casefold().split()
        keys = (
            kernels.index.str.casefold()
            if self.sort.value == "kernel"
            else kernels[self.sort.value]
        )
        matches = np.array([all(word in text for word in words) for text in self._searched], bool)
        keys = keys.to_frame().reset_index(drop=True).iloc[matches, 0]
        self._listed = keys.sort_values(
            ascending=self.ascending.value, kind="stable"
        ).index.to_numpy()
        choices, picked = self._listed[:_MOST_CHOICES].tolist(), self.kernel.value
        labels = (shortened(label, LONGEST_LABEL) for label in kernels.index[choices])
        self.kernel.options = list(zip(labels, choices, strict=True))
        self.kernel.value = picked if picked in choices else next(iter(choices), None)

    def _pick_kernel(self) -> None:
        with self._updating():
            self._take_kernel()
        self._show_table()
        self._show_span()

    def _take_kernel(self) -> None:
        self._launches = None
        if (row := self.kernel.value) is not None:
            launches = KernelLaunches.of(self._analysis, row)
            self._launches = launches if len(launches.rows) else None
            device = self._analysis.kernels["device"].iloc[row]
            # No other device's counters may stand above this kernel's launches unasked.
            self.device.value = device if device in self._streams else None
        self.buttons["Longest"].disabled = self._launches is None
        self._list_metrics()

    def _pick_device(self) -> None:
        with self._updating():
            self._list_metrics()
        self._show_span()

    def _list_metrics(self) -> None:
        stream, chosen = self._stream(), self.metric.value
        choices = metric_choices(stream, self._words(stream)) if stream else {}
        self.metric.options = [(capitalized(title), name) for name, title in choices.items()]
        self.metric.value = chosen if chosen in choices else next(iter(choices), None)

    def _stream(self) -> Stream | None:
        return self._streams.get(self.device.value)

    def _words(self, stream: Stream | None) -> Words:
        return Words.of([self._analysis.recording.devices[stream.device]] if stream else [])

    def _slide(self) -> None:
        first, last = self._whole
        start, end = (first + (last - first) * step // _SLIDER_STEPS for step in self.range.value)
        self.zoom_to((start, end))

    def _move(self, shift: float, scale: float) -> None:
        length = self.span[1] - self.span[0]
        start = self.span[0] + round(length * (shift + (1 - scale) / 2))
        self.zoom_to((start, start + round(length * scale)))

    def _zoom_to_longest(self) -> None:
        if self._launches is not None:
            longest = self._launches.duration.argmax()
            start, length = (
                int(self._launches.start[longest]),
                int(self._launches.duration[longest]),
            )
            self.zoom_to((start - 2 * length, start + 3 * length))

    def _show_table(self) -> None:
        kernels = self._analysis.kernels
        block: Block = Remarks(
            "note", ["No kernel matches." if len(kernels) else "No kernels were recorded."]
        )
        if len(self._listed):
            picked = None if self.kernel.value is None else kernels.index[self.kernel.value]
            block = kernel_grid(
                kernels.iloc[self._listed],
                words_of(self._analysis),
                _TABLE_ROWS,
                picked=picked,
                also=self.sort.value,
            )
        self.table.value = as_html([block])

    def _show_span(self) -> None:
        stream = self._stream() if self.metric.value is not None else None
        launches = self._launches.within(self.span) if self._launches else None
        is_drawn = bool(stream or launches)
        if is_drawn:
            time, metric = TimeAxis(self._whole[0], self.span), self.metric.value or UTILISATION
            chart = closeup_chart(time, stream, metric, self._words(stream), launches)
            self.chart.value = chart.png()
        self.chart.layout.display = None if is_drawn else "none"
        label, origin = self.kernel.label, self._whole[0]
        blocks = launch_blocks(self._analysis, label, launches, origin) if launches else []
        self.details.value = as_html(blocks)
