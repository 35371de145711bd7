"""`Profile`: a recording with its tables, and every way to show or save them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import GpuMetricsError

if TYPE_CHECKING:
    from ipywidgets import Widget
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from .analysis import Analysis
    from .recording.model import Recording
    from .views.comparison import Comparison
    from .views.listing import Listing

FilePath = str | os.PathLike[str]


# Methods import what they need: matplotlib alone takes longer to load than a table to compute.
class Profile:
    """What one profiled run measured. Its frames are computed on first use."""

    def __init__(self, recording: Recording | None = None, *, top: int | None = None) -> None:
        self._top = top
        self._analysed: Analysis | None = None
        if recording is not None:
            self._finish(recording)

    @classmethod
    def from_frames(cls, launches: DataFrame, samples: DataFrame) -> Profile:
        """Analyses launches and counter windows that were collected some other way.

        `launches` needs `kernel`, `start_ns` and `end_ns`. `samples` needs `start_ns`, `end_ns`
        and any measures, such as `eu_active_pct`.
        """
        from .recording.frames import recording_from_frames

        return cls(recording_from_frames(launches, samples))

    def _finish(self, recording: Recording) -> None:
        from .analysis import Analysis

        self._analysed = Analysis(recording)

    @property
    def _analysis(self) -> Analysis:
        if self._analysed is None:
            raise GpuMetricsError("This profile is still running. Read it after the `with` block.")
        return self._analysed

    @property
    def kernels(self) -> DataFrame:
        """One row per kernel and device, longest total time first."""
        return self._analysis.kernels

    @property
    def launches(self) -> DataFrame:
        """One row per kernel launch, copy or fill."""
        return self._analysis.launches

    @property
    def samples(self) -> DataFrame:
        """One row per counter window."""
        return self._analysis.samples

    @property
    def notes(self) -> list[str]:
        """Everything that you should know about this run."""
        return self._analysis.notes

    @property
    def partial(self) -> bool:
        """Whether the code failed or was interrupted, or collection ended early."""
        return self._analysis.recording.partial

    @property
    def setup_ns(self) -> int:
        """The profiler's own time before the code began."""
        return self._analysis.recording.setup_ns

    @property
    def drain_ns(self) -> int:
        """The profiler's own time after the code's last kernel."""
        return self._analysis.recording.drain_ns

    @property
    def joules(self) -> float:
        """The energy that the GPUs used meanwhile. NaN without an energy counter."""
        by_device = self._analysis.recording.joules
        return sum(by_device.values()) if by_device else float("nan")

    @property
    def api_calls(self) -> DataFrame:
        """One row per driver function that the host called. Needs `--api`."""
        from .analysis.api_calls import api_call_table

        return api_call_table(self._analysis)

    @property
    def regions(self) -> DataFrame:
        """One row per `region()`, with the GPU work that was launched inside it."""
        from .analysis.origins import region_table

        return region_table(self._analysis)

    @property
    def lines(self) -> DataFrame:
        """The cell's source, with the GPU work that each line launched. Needs `--lines`."""
        from .analysis.origins import line_table

        return line_table(self._analysis)

    def assembly(self, kernel: str, build: int = 0) -> Listing:
        """A kernel's instructions, with where it stalls. Needs `--mode stalls`.

        Where several binaries ran under one name, `build` counts them from the most sampled.
        """
        from .views.listing import Listing

        return Listing(self._analysis, kernel, build)

    def to_text(self, top: int | None = None) -> str:
        """The kernel table in the shape that Intel's ze_metric_streamer prints."""
        from .views.text import intel_table

        return intel_table(self._analysis, top)

    def plot(self, top: int | None = None) -> Figure:
        """Active, stall and idle for each kernel, and the device's timeline."""
        from .views.charts import overview

        return overview(self._analysis, top or self._top)

    def explore(self) -> Widget:
        """An interactive view of the kernels, their launches and the timeline."""
        from .views.explorer import explorer

        return explorer(self._analysis)

    def to_trace(self, path: FilePath) -> None:
        """Writes a trace that Perfetto opens."""
        from .views.trace import write_trace

        write_trace(self._analysis, Path(path).expanduser())

    def save(self, path: FilePath) -> None:
        """Writes `.csv` (the kernels), `.json` (a trace), `.html` (a report), or a recording."""
        from .views.export import save

        save(self._analysis, Path(path).expanduser())

    def __repr__(self) -> str:
        if self._analysed is None:
            return "<Profile, still running>"
        from .views.text import report_text

        return report_text(self._analysis, self._top)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if self._analysed is None:
            return {}
        from .views.report import report_bundle

        return report_bundle(self._analysis, self._top)


def load(path: FilePath | Iterable[FilePath], *more: FilePath) -> Profile:
    """Opens a recording, or a file from Intel's tools. Several, or a glob, are joined by rank."""
    from .recording.loading import load_recording

    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    return Profile(load_recording([*paths, *more]))


def compare(before: Profile, after: Profile) -> Comparison:
    """The change in each kernel from one run to another, as a DataFrame that shows a chart."""
    from .views.comparison import comparison

    return comparison(before._analysis, after._analysis)
