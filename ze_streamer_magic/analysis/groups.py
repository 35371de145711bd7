"""Sorts launches into the rows of the kernel table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..recording.merge import concatenate
from ..recording.model import KERNEL, KINDS, UNKNOWN, Recording, Table, row_count, take
from .labels import numbered, short_labels

UNATTRIBUTED = "(unattributed)"
_CLOCK_SLACK_NS = 1_000_000


@dataclass(frozen=True)
class Groups:
    """One group per name, kind, device and rank, longest total time first.

    Groups whose every launch is left out come last, after the first `size`.
    """

    table: Table  # name, kind, device, calls, time_ns, min_ns, max_ns, maybe rank and MEASURES
    labels: list[str]
    size: int
    of_launch: NDArray[np.int32]
    counted: NDArray[np.bool_]  # per launch: whether its times can be true


def group_launches(recording: Recording) -> Groups:
    launches = recording.launches
    duration = launches["end_ns"] - launches["start_ns"]
    counted = _possible(recording, duration)
    identity = ["name", "kind", "device", "rank"]
    keys = {name: launches[name] for name in identity if name in launches}
    codes, examples = _factorize(keys)
    table = take(keys, examples) | _totals(codes[counted], duration[counted], len(examples))
    if row_count(recording.summaries):
        table = concatenate([table, _summary_rows(recording.summaries)])
    order = np.lexsort((table["name"], -table["time_ns"], table["calls"] == 0))
    table = take(table, order)
    return Groups(
        table=table,
        labels=_labels(recording, table),
        size=int(np.count_nonzero(table["calls"])),
        of_launch=np.argsort(order).astype(np.int32)[codes],
        counted=counted,
    )


def _possible(recording: Recording, duration: NDArray[np.int64]) -> NDArray[np.bool_]:
    possible = duration >= 0
    if recording.end_ns > recording.start_ns:
        possible &= duration <= recording.end_ns - recording.start_ns + _CLOCK_SLACK_NS
    if recording.start_ns > _CLOCK_SLACK_NS:
        # A driver leaves 0 where it failed to read a timestamp.
        possible &= recording.launches["start_ns"] > 0
    return possible


def _factorize(keys: Table) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A number for each row's combination of keys, and a row that has each number."""
    combined = np.zeros(row_count(keys), np.int64)
    for column in keys.values():
        low, high = int(column.min(initial=0)), int(column.max(initial=0))
        if high > low:
            combined *= high - low + 1
            combined += column
    codes, distinct = pd.factorize(combined)
    examples = np.empty(len(distinct), np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def _totals(codes: NDArray[np.intp], duration: NDArray[np.int64], size: int) -> Table:
    total, longest = np.zeros(size, np.int64), np.zeros(size, np.int64)
    shortest = np.full(size, np.iinfo(np.int64).max, np.int64)
    np.add.at(total, codes, duration)
    np.minimum.at(shortest, codes, duration)
    np.maximum.at(longest, codes, duration)
    calls = np.bincount(codes, minlength=size)
    return {"calls": calls, "time_ns": total, "min_ns": shortest, "max_ns": longest}


def _summary_rows(summaries: Table) -> Table:
    rows = row_count(summaries)
    unknown = np.full(rows, UNKNOWN, np.int64)
    kind = np.full(rows, KERNEL, np.int8)
    return {"kind": kind, "min_ns": unknown, "max_ns": unknown, **summaries}


def _labels(recording: Recording, table: Table) -> list[str]:
    names = [recording.names[index] for index in table["name"].tolist()]
    short = short_labels(names)
    traits = {
        "kind": lambda value: KINDS[value],
        "device": lambda value: f"device {recording.devices[value].id}",
        "rank": lambda value: f"rank {value}",
    }
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows_of.setdefault(name, []).append(row)
    labels = [short[name] for name in names]
    for rows in (rows for rows in rows_of.values() if len(rows) > 1):
        differing = [key for key in traits if key in table and len(set(table[key][rows])) > 1]
        if "rank" in differing and len(set(table["rank"][rows])) == len(rows):
            differing = ["rank"]
        for row in rows if differing else ():
            labels[row] += f" [{', '.join(traits[key](table[key][row]) for key in differing)}]"
    return numbered([UNATTRIBUTED, *labels])[1:]
