"""Merges the parts of a recording that share a clock, pairing their devices by UUID."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from .model import UNKNOWN, Device, Recording, Stream, Table, no_launches, row_count, take


def merge(parts: Sequence[Recording]) -> Recording:
    """Where parts describe one device, the first description wins."""
    devices = _numbered([device for part in parts for device in part.devices])
    device_index = {device.uuid: index for index, device in enumerate(devices)}
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    name_index = {name: index for index, name in enumerate(names)}

    tables: dict[str, list[Table]] = {
        "launches": [],
        "summaries": [],
        "api_calls": [],
        "regions": [],
    }
    streams: dict[int, list[Stream]] = {}
    first_row = {"queue": 0, "api_call": 0}
    for part in parts:
        lookups = {
            "name": np.array([name_index[name] for name in part.names], np.int32),
            "device": np.array([device_index[device.uuid] for device in part.devices], np.int16),
        }
        for field, collected in tables.items():
            collected.append(_renumbered(getattr(part, field), lookups, first_row))
        for stream in part.streams:
            streams.setdefault(int(lookups["device"][stream.device]), []).append(stream)
        first_row["queue"] += int(part.launches["queue"].max(initial=-1)) + 1
        first_row["api_call"] += row_count(part.api_calls)

    timed = [part for part in parts if part.end_ns] or [Recording()]
    with_lines = next((part for part in parts if part.source), Recording())
    return Recording(
        start_ns=min(part.start_ns for part in timed),
        end_ns=max(part.end_ns for part in timed),
        devices=devices,
        names=names,
        launches=concatenate(tables["launches"]) or no_launches(),
        streams=[_joined(device, streams[device]) for device in sorted(streams)],
        summaries=concatenate(tables["summaries"]),
        api_calls=concatenate(tables["api_calls"]),
        regions=concatenate(tables["regions"]),
        lines=with_lines.lines,
        source=with_lines.source,
        code=[code for part in parts for code in part.code],
        joules={uuid: joules for part in parts for uuid, joules in part.joules.items()},
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        partial=any(part.partial for part in parts),
        setup_ns=max(part.setup_ns for part in timed),
        drain_ns=max(part.drain_ns for part in timed),
        host=timed[0].host,
    )


def concatenate(tables: Sequence[Table]) -> Table:
    """Stacks tables. Where one lacks a column, its rows count as not measured."""
    tables = [table for table in tables if row_count(table)]
    if len(tables) == 1:
        return tables[0]
    dtypes = {name: column.dtype for table in tables for name, column in table.items()}

    def column(table: Table, name: str) -> np.ndarray:
        if name in table:
            return table[name]
        missing = np.nan if dtypes[name].kind == "f" else UNKNOWN
        return np.full(row_count(table), missing, dtypes[name])

    return {name: np.concatenate([column(table, name) for table in tables]) for name in dtypes}


def _numbered(devices: list[Device]) -> list[Device]:
    """One device per UUID, each with an id of its own."""
    distinct: dict[str, Device] = {}
    for device in devices:
        distinct.setdefault(device.uuid, device)
    claimed = {device.id.partition(".")[0] for device in distinct.values()}
    free_ids = (str(number) for number in count() if str(number) not in claimed)
    by_id: dict[str, Device] = {}
    for device in distinct.values():
        own_id = device.id if device.id and device.id not in by_id else next(free_ids)
        by_id[own_id] = replace(device, id=own_id)
    return list(by_id.values())


def _renumbered(table: Table, lookups: Table, first_row: dict[str, int]) -> Table:
    table = dict(table)
    for name in table.keys() & lookups.keys():
        table[name] = lookups[name][table[name]]
    for name in table.keys() & first_row.keys():
        table[name] = np.where(table[name] == UNKNOWN, table[name], table[name] + first_row[name])
    return table


def _joined(device: int, streams: list[Stream]) -> Stream:
    if len(streams) == 1:
        return replace(streams[0], device=device)
    windows = concatenate([stream.windows for stream in streams]) or streams[0].windows
    windows = take(windows, np.argsort(windows["start_ns"], kind="stable"))
    # Two streams may have seen the same moment, which must count once.
    seen_until = np.maximum.accumulate(windows["end_ns"])
    is_new = np.ones(row_count(windows), bool)
    is_new[1:] = windows["start_ns"][1:] >= seen_until[:-1]
    metrics = {metric.name: metric for stream in streams for metric in stream.metrics}
    return replace(
        streams[0], device=device, windows=take(windows, is_new), metrics=list(metrics.values())
    )
