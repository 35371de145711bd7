"""Shares a device's counter windows out among its launches. docs/method.md explains how."""

from collections.abc import Iterator

import numpy as np

from ...recording.model import MEASURES, Stream, Table, take
from .columns import Column, bounded, columns_of, guides_among
from .offset import Offset, find_offset
from .result import Attribution, Floats, Launches, Mask, Spans, ratio, totals
from .rows import Rows
from .sizes import classify
from .threads import one_thread
from .unattributed import unattributed
from .unmixing import Unmixing

__all__ = ["Attribution", "Launches", "attribute", "launch_values"]

# In points. With a wider bar on the first guide, or twice it on another, a value is withheld.
_WIDEST_BAR = 30.0
_LEAST_BATCH, _BATCH_VALUES = 7, 200_000  # columns solved at once, which bounds the memory
_FEW_CALLS = 5  # below this, a bar rests on assumptions, and may be half as wide
_LEAST_OWN_SHARE = 0.5  # of a launch, that must lie in its own windows to give it values


def attribute(stream: Stream, launches: Launches) -> Attribution:
    launches = _lasting(launches)[1]
    merged = Attribution()
    for windows, columns in _complete_parts(stream):
        with one_thread():
            part = _attribute(windows, columns, launches, stream.per_launch or stream.shares_clock)
        if merged.groups:
            merged.groups = part.groups | merged.groups
            merged.unattributed = merged.unattributed and part.unattributed | merged.unattributed
        else:
            merged = part
    merged.groups, merged.unattributed = bounded(merged.groups), bounded(merged.unattributed)
    return merged


def launch_values(stream: Stream, launches: Launches, offset_ns: int) -> Table:
    """The measures of each launch that fills enough windows alone; NaN for the others."""
    count = len(launches.start)
    lasting, launches = _lasting(launches)
    table = {}
    for windows, columns in _complete_parts(stream, only_measures=True):
        rows = Rows(_spans(windows).shifted(-offset_ns), launches)
        length = (windows["end_ns"] - windows["start_ns"]).astype(float)
        own_ns = totals(rows.pure_launch, rows.length[rows.pure], len(launches.start))
        own_ns[own_ns < _LEAST_OWN_SHARE * (launches.end - launches.start)] = np.nan
        for column in columns:
            counters = rows.sums(column.counters(windows, length))[rows.pure]
            table[column.name] = np.full(count, np.nan)
            means = totals(rows.pure_launch, counters, len(own_ns)) / own_ns
            table[column.name][lasting] = column.clipped(means)
    return bounded(table)


def _attribute(
    windows: Table, columns: list[Column], launches: Launches, is_aligned: bool
) -> Attribution:
    """For windows in which all of `columns` have a value."""
    length = (windows["end_ns"] - windows["start_ns"]).astype(float)
    guides = guides_among(windows, columns)
    if not len(launches.start):
        rows = Rows(_spans(windows), launches)
        return Attribution(unattributed=unattributed(windows, columns, guides, rows))
    classes, classified = classify(launches)
    offset = Offset()
    if not is_aligned:
        offset = find_offset(_spans(windows), list(guides.values()), classified, classes)
    rows = Rows(_spans(windows).shifted(-offset.ns), classified)
    guiding = [rows.sums(values * length) for values in guides.values()]
    unmixing = Unmixing(rows, classes, launches.groups, guiding, offset)

    known = dict(zip(guides, guiding, strict=True))

    def counters(column: Column) -> Floats:
        if guides.get(column.name) is windows[column.name]:
            return known[column.name]
        return rows.sums(column.counters(windows, length))

    time_ns = totals(classes.group, classes.time_ns, launches.groups)
    sampled_ns = totals(classes.group, unmixing.sampled_ns, launches.groups)
    is_sampled = sampled_ns > 0
    bars = unmixing.bars()
    calls = totals(classes.group, classes.calls, launches.groups)
    widest = np.where(calls < _FEW_CALLS, _WIDEST_BAR / 2, _WIDEST_BAR)
    is_known = is_sampled & (bars[:, 0] <= widest) & (bars.max(1) <= 2 * widest)
    table = _coverage(rows, launches, time_ns, sampled_ns)
    for name, bar in zip(guides, bars.T, strict=True):
        if name in ("eu_active_pct", "eu_stall_pct"):
            table[name.replace("_pct", "_err")] = np.where(is_known, bar, np.nan)

    means = in_gaps = np.empty((0, 0))  # a part may hold nothing but the clock
    if additive := [column for column in columns if not column.is_level]:
        size = max(_LEAST_BATCH, _BATCH_VALUES // len(rows.length))
        batches = (additive[at : at + size] for at in range(0, len(additive), size))
        solved = [unmixing.means(unmixing.observe(map(counters, each))) for each in batches]
        means, in_gaps = map(np.hstack, zip(*solved, strict=True))
    mean_of = dict(zip(additive, means.T, strict=True))
    for column in columns:
        if column.is_level:
            values = np.where(is_sampled, unmixing.blends(counters(column)), np.nan)
        else:
            values = np.where(is_known, column.clipped(mean_of[column]), np.nan)
        table[column.name] = values * time_ns if column.is_sum else values
    scale = ratio(1, unmixing.fitted_share)
    gaps = {each.name: scale * own for each, own in zip(additive, in_gaps.T, strict=True)}
    strays = unattributed(
        windows, columns, guides, rows, gaps | {"time_ns": scale * unmixing.gap_ns}
    )
    return Attribution(table, is_sampled & ~is_known, strays, offset.ns)


def _coverage(rows: Rows, launches: Launches, time_ns: Floats, sampled_ns: Floats) -> Table:
    alone_ns = totals(launches.group[rows.lone_launch], rows.lone_ns, launches.groups)
    with np.errstate(invalid="ignore"):
        return {
            "sample_count": totals(launches.group, rows.window_count, launches.groups).astype(int),
            "coverage_pct": 100 * ratio(sampled_ns, time_ns),
            "shared_pct": 100 * (1 - alone_ns / sampled_ns),
        }


def _lasting(launches: Launches) -> tuple[Mask, Launches]:
    lasts = launches.end > launches.start
    return lasts, launches if lasts.all() else launches.take(lasts)


def _spans(windows: Table) -> Spans:
    return Spans(windows["start_ns"], windows["end_ns"])


def _complete_parts(
    stream: Stream, only_measures: bool = False
) -> Iterator[tuple[Table, list[Column]]]:
    """The columns that have values in the same windows, with those windows."""
    windows = stream.windows
    lasts = windows["end_ns"] > windows["start_ns"]
    parts: dict[bytes, tuple[Mask, list[Column]]] = {}
    for column in columns_of(stream):
        if column.name in MEASURES or not only_measures:
            is_valid = lasts & np.isfinite(windows[column.name])
            parts.setdefault(np.packbits(is_valid).tobytes(), (is_valid, []))[1].append(column)
    for is_valid, columns in parts.values():
        if is_valid.all():
            yield windows, columns
        elif is_valid.any():
            yield take(windows, is_valid), columns
