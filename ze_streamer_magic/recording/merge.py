"""Merges the parts of a recording that share a clock, pairing their devices by UUID."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count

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
        lookups: Table = {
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
        joules=_longest_readings(parts),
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

    def stacked(name: str) -> np.ndarray:
        dtype = np.result_type(*{table[name].dtype for table in tables if name in table})
        if dtype.kind in "bu" and not all(name in table for table in tables):
            dtype = np.result_type(dtype, np.int8)  # room for UNKNOWN
        missing = {"f": np.nan, "U": ""}.get(dtype.kind, UNKNOWN)
        return np.concatenate(
            [
                table[name] if name in table else np.full(row_count(table), missing, dtype)
                for table in tables
            ]
        )

    return {name: stacked(name) for name in dict.fromkeys(chain.from_iterable(tables))}


def _longest_readings(parts: Sequence[Recording]) -> dict[str, float]:
    """An energy counter covers its whole device, so readings of one device must not add up."""
    joules: dict[str, float] = {}
    for part in parts:
        for uuid, reading in part.joules.items():
            joules[uuid] = float(np.fmax(reading, joules.get(uuid, np.nan)))
    return joules


def _numbered(devices: list[Device]) -> list[Device]:
    """One device per UUID, each with an id of its own."""
    distinct: dict[str, Device] = {}
    for device in devices:
        distinct.setdefault(device.uuid, device)
    claimed = {device.id.partition(".")[0] for device in distinct.values()}
    free_ids = (str(number) for number in count() if str(number) not in claimed)
    by_id: dict[str, Device] = {}
    for device in distinct.values():
        own_id = device.id
        if own_id in by_id and not own_id[0].isdigit():
            numbered = (f"{device.id}-{number}" for number in count(2))
            own_id = next(each for each in numbered if each not in by_id)
        elif own_id in by_id or not own_id:
            own_id = next(free_ids)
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
    """Two streams may have seen the same moment, which counts once: the earlier part wins."""
    if len(streams) == 1:
        return replace(streams[0], device=device)
    streams = [stream for stream in streams if row_count(stream.windows)] or streams[:1]
    windows = streams[0].windows
    for later in (stream.windows for stream in streams[1:]):
        ended_before = np.searchsorted(windows["end_ns"], later["start_ns"], "right")
        is_new = ended_before >= np.searchsorted(windows["start_ns"], later["end_ns"])
        windows = concatenate([windows, take(later, is_new)])
        windows = take(windows, np.lexsort((windows["end_ns"], windows["start_ns"])))
    metrics = {metric.name: metric for stream in streams for metric in stream.metrics}
    return replace(
        streams[0],
        device=device,
        windows=windows,
        metrics=[metric for name, metric in metrics.items() if name in windows],
        per_launch=all(stream.per_launch for stream in streams),
    )
