"""Joins the recordings of several ranks into one, with a `rank` column."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from .merge import merge
from .model import KernelCode, Recording, Table, row_count

_RANKED_TABLES = ("launches", "summaries", "api_calls", "regions")
_RANKS_NAMED = 8


def join(recordings: Sequence[Recording]) -> Recording:
    """Ranks on one host share its clock, and the stream of any device that they share."""
    ranked, notes = _ranked(recordings)
    notes += _missing_ranks(ranked) + _own_notes(ranked)
    by_host: dict[str, list[Recording]] = {}
    for index, part in enumerate(ranked):
        by_host.setdefault(part.host or f"file {index}", []).append(part)
    hosts = {host: merge(list(map(_with_own_cpu, parts))) for host, parts in by_host.items()}
    notes += [note for parts in by_host.values() for note in _sharing_notes(parts)]
    if len(hosts) == 1:
        (joined,) = hosts.values()
    else:
        start_ns = max(part.start_ns for part in hosts.values())
        joined = merge([_set_apart(part, host, start_ns) for host, part in hosts.items()])
        # No clock or UUID of the result compares with those of any other recording.
        joined.host = ""
        notes.append(
            "These ranks share no clock, so their timelines are lined up at their starts, and "
            "their devices are numbered one after another."
        )
    if joined.source and len(ranked) > 1:
        joined.lines, joined.source = {}, ""
        notes.append("Lines differ from rank to rank. For `lines`, open one rank's file alone.")
    joined.code = _most_sampled(joined.code)
    joined.notes = list(dict.fromkeys(notes))
    return joined


def _ranked(recordings: Sequence[Recording]) -> tuple[list[Recording], list[str]]:
    """The recordings in order of rank, each with the rank in its tables."""
    held = [_ranks_in(recording) for recording in recordings]
    claimed = {rank for ranks in held for rank in ranks}
    notes = []
    if len(claimed) < sum(map(len, held)):
        notes.append("Some of these files have the same rank, so ranks follow the files' order.")
        held, claimed = [set() for _ in recordings], set()
    free = (rank for rank in count() if rank not in claimed)
    ranked = []
    for recording, ranks in zip(recordings, held, strict=True):
        rank = min(ranks) if ranks else next(free)
        ranked.append((rank, recording if len(ranks) > 1 else _with_rank(recording, rank)))
    return [recording for _, recording in sorted(ranked, key=lambda pair: pair[0])], notes


def _ranks_in(recording: Recording) -> set[int]:
    """More than one if the recording was itself joined."""
    if recording.rank is not None:
        return {recording.rank}
    columns = [getattr(recording, name).get("rank", ()) for name in _RANKED_TABLES]
    return {int(rank) for column in columns for rank in np.unique(column) if rank >= 0}


def _with_rank(recording: Recording, rank: int) -> Recording:
    ranked = replace(recording, rank=rank)
    for name in _RANKED_TABLES:
        if table := getattr(recording, name):
            setattr(ranked, name, table | {"rank": np.full(row_count(table), rank, np.int32)})
    return ranked


def _missing_ranks(ranked: list[Recording]) -> list[str]:
    ranks = {rank for part in ranked for rank in _ranks_in(part)}
    missing = max(ranks) + 1 - len(ranks)
    first = next(rank for rank in count() if rank not in ranks)
    more = f" and {missing - 1} more" if missing > 1 else ""
    return [f"There is no file for rank {first}{more}."] if missing else []


def _own_notes(ranked: list[Recording]) -> list[str]:
    """Each note once, with its ranks unless all of them have it."""
    holders: dict[str, list[Recording]] = {}
    for part in ranked:
        for note in dict.fromkeys(part.notes):
            holders.setdefault(note, []).append(part)
    return [
        note if len(parts) == len(ranked) else f"{_rank_list(parts).capitalize()}: {note}"
        for note, parts in holders.items()
    ]


def _sharing_notes(parts: list[Recording]) -> list[str]:
    holders: dict[str, list[Recording]] = {}
    for part in parts:
        for stream in part.streams:
            if row_count(stream.windows):
                holders.setdefault(part.devices[stream.device].uuid, []).append(part)
    guests: dict[str, list[Recording]] = {}
    for part in parts:
        for device in (part.devices[index] for index in np.unique(part.launches["device"])):
            if device.id != "cpu" and all(
                part is not each for each in holders.get(device.uuid, [part])
            ):
                guests.setdefault(device.uuid, []).append(part)
    return [
        f"The counters of {_rank_list(guests[uuid])} come from the stream that "
        f"{_rank_list(holders[uuid])} held on the same GPU. Launches outside it have none."
        for uuid in guests
    ]


def _rank_list(parts: list[Recording]) -> str:
    ranks = sorted({rank for part in parts for rank in _ranks_in(part)})
    more = f" and {len(ranks) - _RANKS_NAMED} more" if len(ranks) > _RANKS_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_RANKS_NAMED]))}{more}"


def _most_sampled(code: list[KernelCode]) -> list[KernelCode]:
    """Every rank has the same kernels, but only one that held the stream has their stalls."""
    kept: dict[tuple[str, bytes], KernelCode] = {}
    for each in code:
        key = each.name, each.binary.tobytes()
        if key not in kept or row_count(each.stalls) > row_count(kept[key].stalls):
            kept[key] = each
    return list(kept.values())


def _with_own_cpu(recording: Recording) -> Recording:
    """A CPU's counters come from one process's threads, so ranks cannot share them."""
    suffix = f"{min(_ranks_in(recording)):08x}"
    devices = [
        replace(device, uuid=device.uuid + suffix) if device.id == "cpu" else device
        for device in recording.devices
    ]
    return replace(recording, devices=devices)


def _set_apart(recording: Recording, host: str, start_ns: int) -> Recording:
    """The recording on a clock that starts at `start_ns`, with UUIDs that no other host has."""
    shift_ns = start_ns - recording.start_ns

    def shifted(table: Table) -> Table:
        table = dict(table)
        for name in table.keys() & {"start_ns", "end_ns", "call_ns", "submit_ns"}:
            # 0 and UNKNOWN mark times that could not be read, unless the clock starts there.
            is_time = table[name] >= min(recording.start_ns, 1)
            table[name] = table[name] + np.where(is_time, shift_ns, 0)
        return table

    prefix = host.encode().hex()
    return replace(
        recording,
        start_ns=start_ns,
        end_ns=recording.end_ns + shift_ns,
        devices=[replace(device, uuid=prefix + device.uuid) for device in recording.devices],
        joules={prefix + uuid: joules for uuid, joules in recording.joules.items()},
        launches=shifted(recording.launches),
        streams=[replace(stream, windows=shifted(stream.windows)) for stream in recording.streams],
        api_calls=shifted(recording.api_calls),
        regions=shifted(recording.regions),
        lines=shifted(recording.lines),
    )
