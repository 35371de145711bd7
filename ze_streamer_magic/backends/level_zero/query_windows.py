"""Turns the raw reports of queries into windows that have exactly the times of their launches."""

import numpy as np
from numpy.typing import NDArray

from ...recording.intel_metrics import measures_of
from ...recording.merge import concatenate
from ...recording.model import KERNEL, UNKNOWN, Recording, Stream, Table, row_count, take
from .groups import Group

Rows = NDArray[np.intp]
HEADER = np.dtype([("after_ns", "i8"), ("before_ns", "i8"), ("thread", "u4"), ("is_in_turn", "u4")])
_CHUNK_REPORTS = 4096  # calculating makes copies
_FAULTS = ("ReportLost", "ReportInconsistent", "ReportWithoutWorkload", "ReportContextMismatch")
_GPU_BUSY = ("GpuBusy", "GPU_BUSY")
_TIMER_ERROR_NS = 1000
_MOST_BUSY_PCT = 110  # a short kernel's timestamps are off by some percent


def decode(entries: list[bytes], group: Group) -> tuple[NDArray[np.void], Table]:
    """The headers, and the group's columns. A report that a crash cut short is left out."""
    size = max(map(len, entries))
    layout = np.dtype([("header", HEADER), ("report", "u1", size - HEADER.itemsize)])
    whole = np.frombuffer(b"".join(entry for entry in entries if len(entry) == size), layout)
    chunks = [
        group.storable(group.calculate(whole["report"][at : at + _CHUNK_REPORTS].flatten()))
        for at in range(0, len(whole), _CHUNK_REPORTS)
    ]
    return whole["header"], concatenate(chunks)


def add_stream(
    recording: Recording,
    device: int,
    group: Group,
    headers: NDArray[np.void],
    columns: Table,
    has_ordered_queues: bool = True,
) -> dict[str, int]:
    """Returns, by reason, how many queried launches got no window."""
    launches = recording.launches
    here = np.flatnonzero((launches["device"] == device) & (launches["end_ns"] > 0))
    if not len(here):
        return {}
    kernels = here[launches["kind"][here] == KERNEL]
    rows, queries = pair(launches, kernels, headers)
    if not len(rows):
        return {}
    trim(launches, rows, take(columns, queries))
    in_turn = rows[headers["is_in_turn"][queries] > 0]
    separate(launches, here if has_ordered_queues else in_turn, rows, in_turn)
    order = np.argsort(launches["start_ns"][rows], kind="stable")
    rows, columns = rows[order], take(columns, queries[order])
    windows = {edge: launches[edge][rows] for edge in ("start_ns", "end_ns")}
    length_ns = windows["end_ns"] - windows["start_ns"]

    is_lost = (columns["GpuTime"] + _TIMER_ERROR_NS < 0.99 * length_ns) | (columns["GpuTime"] == 0)
    for fault in columns.keys() & _FAULTS:
        is_lost |= columns[fault] > 0
    is_lost |= length_ns <= 0
    columns = over_launch(columns, group.rates, length_ns)
    measures = measures_of(columns, length_ns)
    busy_pct = measures.get("eu_active_pct", 0) + measures.get("eu_stall_pct", 0)
    is_shared = _overlaps_another(launches, kernels, rows) | (busy_pct > _MOST_BUSY_PCT)
    windows |= measures | columns
    # A share of time, such as the GPU's being busy, also counts the query's own commands.
    shares = [metric.name for metric in group.metrics if metric.unit == "percent"]
    for name in windows.keys() & {*shares, *(name for name in measures if name.endswith("_pct"))}:
        windows[name] = np.minimum(windows[name], 100)
    if (kept := ~is_lost & ~is_shared).any():
        stream = Stream(device, take(windows, kept), group.metrics, group.name, per_launch=True)
        recording.streams.append(stream)
    return {
        "lost by the driver": int(is_lost.sum()),
        "ran beside other work": int((is_shared & ~is_lost).sum()),
    }


def pair(launches: Table, kernels: Rows, headers: NDArray[np.void]) -> tuple[Rows, Rows]:
    """Those of `kernels` that had a query, and the query of each."""
    # A list that runs again repeats the times of its calls, and its first run had the queries.
    kernels = kernels[np.argsort(launches["start_ns"][kernels], kind="stable")]
    call_ns, thread = launches["call_ns"][kernels], launches["thread"][kernels]
    query_of = np.full(len(kernels), UNKNOWN)
    for each in np.unique(headers["thread"]):
        own, is_its = np.flatnonzero(headers["thread"] == each), thread == each
        own = own[np.argsort(headers["before_ns"][own])]
        calls = call_ns[is_its]
        found = own[np.searchsorted(headers["before_ns"][own], calls).clip(max=len(own) - 1)]
        fits = (headers["after_ns"][found] < calls) & (calls <= headers["before_ns"][found])
        query_of[is_its] = np.where(fits, found, UNKNOWN)
    queries, first = np.unique(query_of, return_index=True)
    return kernels[first[queries != UNKNOWN]], queries[queries != UNKNOWN]


def trim(launches: Table, rows: Rows, columns: Table) -> None:
    """Cuts each launch to the time for which its query saw the GPU busy, if that is less.

    On integrated GPUs, timestamps also span the commands that take them.
    """
    for name in columns.keys() & _GPU_BUSY:
        busy_ns = np.rint(columns["GpuTime"] * columns[name].astype(np.float64) / 100)
        excess_ns = launches["end_ns"][rows] - launches["start_ns"][rows] - busy_ns
        # A larger gap is no error of the timestamps: that counter misses the kernel's engine.
        is_tighter = (busy_ns > 0) & (excess_ns > 0) & (excess_ns < _TIMER_ERROR_NS)
        launches["end_ns"][rows[is_tighter]] -= excess_ns[is_tighter].astype(np.int64)


def separate(launches: Table, here: Rows, queried: Rows, in_turn: Rows) -> None:
    """Delays launches that an error in their start makes overlap, although they cannot have."""
    is_queried = np.isin(np.arange(row_count(launches)), queried)
    for queue in np.unique(launches["queue"][queried]):
        _one_after_another(launches, here[launches["queue"][here] == queue], is_queried)
    _one_after_another(launches, in_turn, is_queried)


def over_launch(columns: Table, rates: set[str], length_ns: NDArray[np.int64]) -> Table:
    """A query outlasts its kernel, by up to half a millisecond in which the EUs idle.

    So its counts are the kernel's, but its rates are too low, and its time and clocks too high.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (length_ns / columns["GpuTime"]).astype(np.float32)
        corrected = {name: columns[name] / share for name in columns.keys() & rates}
        corrected |= {name: columns[name] * share for name in columns.keys() & {"GpuCoreClocks"}}
    return columns | corrected | {"GpuTime": length_ns.astype(np.float32)}


def _one_after_another(launches: Table, rows: Rows, is_queried: NDArray[np.bool_]) -> None:
    rows = rows[np.argsort(launches["start_ns"][rows], kind="stable")]
    start, end = launches["start_ns"][rows], launches["end_ns"][rows]
    # Two neighbours without a query may really have overlapped.
    room = (end - start)[:-1] * (is_queried[rows[:-1]] | is_queried[rows[1:]])
    earlier = np.concatenate([[0], np.cumsum(room)])[: len(rows)]
    delay = np.maximum.accumulate(start - earlier) + earlier - start
    launches["start_ns"][rows] += delay
    launches["end_ns"][rows] += delay


def _overlaps_another(launches: Table, kernels: Rows, rows: Rows) -> NDArray[np.bool_]:
    starts, ends = np.sort(launches["start_ns"][kernels]), np.sort(launches["end_ns"][kernels])
    begun = np.searchsorted(starts, launches["end_ns"][rows])
    return begun - np.searchsorted(ends, launches["start_ns"][rows], "right") > 1
