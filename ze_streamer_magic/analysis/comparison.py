"""The change in each kernel from one run to another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, Index, Series, array
from scipy.special import stdtrit

from . import Analysis
from .labels import numbered, short_labels

Floats = NDArray[np.float64]

# The launches of a run share its clock, its temperature and its neighbours, so their spread
# understates how much two runs of the same code differ.
LEAST_NOISE_PCT = 2
_LEAST_NOISE_POINTS = 0.5
_PAIRED = ("calls", "time_ns", "avg_ns")
_MEASURES = ("eu_active_pct", "eu_stall_pct", "busy_pct", "matrix_pct", "clock_mhz")


def comparison_table(before: Analysis, after: Analysis) -> DataFrame:
    """One row per kernel of either run, largest change in total time first."""
    pairs = _match(before.kernels, after.kernels)
    rows = {side: pairs[f"row_{side}"].fillna(-1).to_numpy(np.intp) for side in ("before", "after")}
    runs = {"before": before, "after": after}

    def values(side: str, column: str, absent: float = np.nan) -> Floats:
        return np.append(runs[side].kernels[column].to_numpy(float), absent)[rows[side]]

    table: dict[str, Any] = {
        "name": pairs["name"].to_numpy(),
        "kind": pairs["kind"].to_numpy(),
        "status": np.select([rows["before"] < 0, rows["after"] < 0], ["new", "gone"], "both"),
    }
    for column in _PAIRED:
        for side in runs:
            is_count = column != "avg_ns"
            found = values(side, column, 0 if is_count else np.nan)
            table[f"{side}_{column}"] = found.astype(np.int64) if is_count else found
    old, new = table["before_time_ns"], table["after_time_ns"]
    noise = _time_noise(before, after, rows["before"], rows["after"])
    floor = LEAST_NOISE_PCT / 100 * old
    both = table["status"] == "both"
    table |= {
        "change_ns": new - old,
        "change_pct": 100 * (new - old) / np.where(old > 0, old, np.nan),
        "noise_ns": np.maximum(noise, floor),
        "speedup": old / np.where(both & (new > 0), new, np.nan),
        "within_noise": _within(new - old, np.where(both, noise, 0), np.where(both, floor, -1)),
    }
    for column in _MEASURES:
        table |= {f"{side}_{column}": values(side, column) for side in runs}
    for measure in ("eu_active", "eu_stall"):
        change = table[f"after_{measure}_pct"] - table[f"before_{measure}_pct"]
        error = np.hypot(*(values(side, f"{measure}_err") for side in runs))
        table[f"{measure}_within_noise"] = _within(change, error, _LEAST_NOISE_POINTS)
    frame = DataFrame(table, Index(_labels(pairs), name="kernel", dtype=str))
    return frame.iloc[np.argsort(-np.abs(new - old), kind="stable")]


def _match(before: DataFrame, after: DataFrame) -> DataFrame:
    """Pairs rows by name, and by device or rank only where a run has that name more than once."""
    sides = []
    for kernels in (before, after):
        side = DataFrame({column: kernels[column].to_numpy(object) for column in ("name", "kind")})
        side["place"] = Series([f"device {each}" for each in kernels["device"]], dtype=object)
        if "rank" in kernels:
            side["place"] += [f", rank {each:g}" for each in kernels["rank"]]
        side["row"] = np.arange(len(side))
        sides.append(side[side["kind"] != "unattributed"])
    repeated = {name for side in sides for name in side["name"][side["name"].duplicated()]}
    old, new = (
        side.assign(place=side["place"].where(side["name"].isin(repeated), "")) for side in sides
    )
    keys = ["name", "kind", "place"]
    # Another tool's table may list one kernel in several rows.
    old, new = (side.assign(turn=side.groupby(keys).cumcount()) for side in (old, new))
    return old.merge(new, "outer", [*keys, "turn"], suffixes=("_before", "_after"))


def _labels(pairs: DataFrame) -> list[str]:
    short = short_labels(pairs["name"].tolist())
    return numbered(
        [
            f"{short[name]} [{place}]" if place else short[name]
            for name, place in zip(pairs["name"], pairs["place"], strict=True)
        ]
    )


def _within(change: Any, noise: Floats, floor: Any) -> Any:
    """Missing where the noise is unknown, unless the change is too small to count anyway."""
    size = np.abs(change)
    within = array(size <= np.fmax(noise, floor), "boolean")
    within[np.isnan(size + noise) & ~(size <= floor)] = None
    return within


def _time_noise(
    before: Analysis, after: Analysis, rows_before: NDArray[np.intp], rows_after: NDArray[np.intp]
) -> Floats:
    """The half-width of a 95% interval for the change in each kernel's total time."""
    old, new = _durations(before), _durations(after)
    variance, freedom = np.full((2, len(rows_before)), np.nan)
    for pair in np.flatnonzero((rows_before >= 0) & (rows_after >= 0)):
        first, second = old[rows_before[pair]], new[rows_after[pair]]
        if min(len(first), len(second)) < 2:
            continue
        freedom[pair] = min(len(first), len(second)) - 1
        if len(first) == len(second):
            # A kernel that serves several shapes meets them in the same order in both runs.
            variance[pair] = len(first) * (second - first).var(ddof=1)
        else:
            variance[pair] = len(first) * first.var(ddof=1) + len(second) * second.var(ddof=1)
    return stdtrit(freedom, 0.975) * np.sqrt(variance)


def _durations(analysis: Analysis) -> list[NDArray[np.int64]]:
    """For each row of the kernel table, its launches' durations in order of their start."""
    launches, rows = analysis.recording.launches, analysis.kernel_rows
    order = np.lexsort((launches["start_ns"], rows))
    firsts = np.searchsorted(rows[order], np.arange(len(analysis.kernels)))
    return np.split((launches["end_ns"] - launches["start_ns"])[order], firsts)[1:]
