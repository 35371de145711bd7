"""Launches and counter windows with known truth, for tests and benchmarks alike."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ze_streamer_magic import Profile

PERIOD_NS = 53_333  # what Intel's driver makes of a request for 100 µs on a 19.2 MHz timer
CAPTURE = Path(__file__).parents[1] / "data/h100_capture"


@dataclass(frozen=True)
class Scene:
    launches: pd.DataFrame
    samples: pd.DataFrame
    truth: pd.Series  # each kernel's EU active
    by_time: bool = False  # weigh each kernel's error by its time, instead of equally

    def profile(self):
        return Profile.from_frames(self.launches, self.samples)

    def score(self):
        """Errors are in points, over the kernels that were given a number."""
        table = self.profile().kernels.reindex(self.truth.index)
        weight = table.time_ns if self.by_time else pd.Series(1.0, table.index)
        error = (table.eu_active_pct - self.truth).abs().dropna()
        bar = table.eu_active_err[error.index]
        return {
            "error": np.average(error, weights=weight[error.index]) if len(error) else np.nan,
            "worst": error.max(),
            "answered": table.time_ns[error.index].sum() / table.time_ns.sum(),
            "covered": (error <= bar).mean(),
            "median bar": bar.median(),
        }


def counted(start, end, rate, edges):
    """The mean, between each two edges, of the rates of whatever runs. Launches may overlap."""
    times, steps = np.r_[start, end], np.r_[rate, -np.asarray(rate, float)]
    order = np.argsort(times, kind="stable")
    total = np.r_[0, np.cumsum(np.cumsum(steps[order])[:-1] * np.diff(times[order]))]
    return (np.diff(np.interp(edges, times[order], total)) / np.diff(edges)).clip(0)


def observed(work, period_ns=PERIOD_NS, parts=None):
    """`work` has kernel, start_ns, end_ns and measures. `parts` is what the counters see of it."""
    parts = work if parts is None else parts
    edges = np.arange(0, parts.end_ns.max() + 1_000_000 + period_ns, period_ns)
    measures = [name for name in work if name.endswith(("_pct", "_gb_s"))]
    samples = pd.DataFrame({"start_ns": edges[:-1], "end_ns": edges[1:]})
    for name in measures:
        samples[name] = counted(parts.start_ns, parts.end_ns, parts[name], edges)
    return Scene(work.drop(columns=measures), samples, means(work, "eu_active_pct"))


def means(work, measure):
    duration = work.end_ns - work.start_ns
    sums = pd.DataFrame({"counted": work[measure] * duration, "time": duration})
    sums = sums.groupby(work.kernel.to_numpy()).sum()
    return sums.counted / sums.time


def in_turn(kernel, length, gap, **measures):
    """Work on one queue."""
    length = np.asarray(length).astype(np.int64)
    end = 1_000_000 + np.cumsum(length + np.asarray(gap).astype(np.int64))
    return pd.DataFrame({"kernel": kernel, "start_ns": end - length, "end_ns": end, **measures})


def loop(rng, *, kinds=30, steps=200, us=(5, 60), repeats=3, gap_ns=8e3):
    """Work that launches the same sequence of kernels `steps` times."""
    duration = 1e3 * np.exp(rng.uniform(*np.log(us), kinds))
    active = rng.uniform(5, 90, kinds)
    stall = rng.uniform(0, 1, kinds) * (95 - active)
    order = rng.permutation(np.r_[np.arange(kinds), rng.integers(0, kinds, (repeats - 1) * kinds)])
    kind = np.tile(order, steps)
    return in_turn(
        np.array([f"k{number}" for number in range(kinds)], object)[kind],
        duration[kind] * rng.normal(1, 0.03, kind.size),
        rng.exponential(gap_ns, kind.size),
        eu_active_pct=(active[kind] + rng.normal(0, 2, kind.size)).clip(0, 100 - stall[kind]),
        eu_stall_pct=stall[kind],
    )


def moved(scene, by_ns):
    """The launches' times are wrong by one amount, or by one each."""
    by_ns = np.asarray(by_ns).astype(np.int64)
    launches = scene.launches
    launches = launches.assign(start_ns=launches.start_ns + by_ns, end_ns=launches.end_ns + by_ns)
    return replace(scene, launches=launches)


def with_loss(scene, share):
    first = len(scene.samples) // 3
    lost = scene.samples.index[first : first + int(share * len(scene.samples))]
    return replace(scene, samples=scene.samples.drop(lost))


def as_traced(rng, scene):
    """Starts are 3 to 8 µs late, and one launch in 200 is shifted by up to 380 µs, as by PTI."""
    count = len(scene.launches)
    shift = (rng.random(count) < 0.005) * rng.uniform(20e3, 380e3, count)
    return moved(scene, rng.uniform(3e3, 8e3, count) + shift)


def ramped(rng, work, period_ns=PERIOD_NS):
    """Each launch does nothing for 1 µs, then ramps up, peaks and tails off. Its mean is kept."""
    duration = (work.end_ns - work.start_ns).to_numpy()
    codes, names = pd.factorize(work.kernel)
    lead = np.minimum(1000, duration // 2)
    tail = rng.uniform(0.05, 0.3, len(names))[codes]
    shares = np.column_stack([0 * tail, 0 * tail + 0.1, 1 - tail, 0 * tail + 1])
    knots = (work.start_ns.to_numpy() + lead)[:, None] + shares * (duration - lead)[:, None]
    parts = pd.DataFrame({"start_ns": knots[:, :-1].ravel(), "end_ns": knots[:, 1:].ravel()})
    for name in work.columns[work.columns.str.endswith("_pct")]:
        shape = rng.uniform([0.3, 1, 0.2], [1.1, 1, 0.9], (len(names), 3))[codes]
        shape /= (shape * np.diff(knots)).sum(1, keepdims=True) / duration[:, None]
        parts[name] = (shape * work[name].to_numpy()[:, None]).ravel()
    return observed(work, period_ns, parts.astype({"start_ns": int, "end_ns": int}))


def training(rng, steps, *, host_bound=True):
    """The H100's training step, repeated, at Nsight Compute's rates. Launches vary by 10%."""
    kernels = pd.read_csv(CAPTURE / "kernels.csv.xz")
    ncu = pd.read_csv(CAPTURE / "ncu_training.csv", index_col="name_id")
    kernels = kernels[kernels.name_id.isin(ncu.index)]
    gaps = (kernels.start_ns - kernels.end_ns.shift()).fillna(0).clip(1000)
    step = slice(-len(kernels) // 5, None)
    ids = kernels.name_id.to_numpy()[step]
    # Places in the step differ in their inputs, so their rates differ in every step alike.
    place = np.tile(rng.normal(1, 0.07, len(ids)), steps)
    slower = rng.normal(1, 0.04, len(place))
    ids, level = np.tile(ids, steps), place * rng.normal(1, 0.05, len(place)) / slower
    gap = np.tile(gaps.to_numpy()[step] if host_bound else 1500, steps if host_bound else len(ids))
    active, busy = ncu.issue_pct[ids].to_numpy(), ncu.sm_active_pct[ids].to_numpy()
    return in_turn(
        np.char.add("k", ids.astype(str)),
        np.tile((kernels.end_ns - kernels.start_ns).to_numpy()[step], steps) * slower,
        gap * rng.lognormal(0, 0.2, len(ids)),
        eu_active_pct=active * level,
        eu_stall_pct=(busy - active * level).clip(0) * 0.8,
    )


def h100(merged=1):
    """Real counters, with every `merged` windows as one. The reference is Nsight Compute."""
    raw = pd.read_csv(CAPTURE / "samples.csv.xz")
    windows = raw.groupby(raw.index // merged)
    raw = windows.sum().assign(start_ns=windows.start_ns.min(), end_ns=windows.end_ns.max())
    active = 100 * raw.inst_executed / 4 / raw.cycles_elapsed
    samples = raw[["start_ns", "end_ns"]].assign(
        eu_active_pct=active,
        eu_stall_pct=100 * raw.cycles_active / raw.cycles_elapsed - active,
        occupancy_pct=100 * raw.warps_active / 64 / raw.cycles_elapsed,
        matrix_pct=windows.tensor_pct.mean(),
    )
    kernels = pd.read_csv(CAPTURE / "kernels.csv.xz")
    launches = kernels[["start_ns", "end_ns"]].assign(kernel="k" + kernels.name_id.astype(str))
    ncu = pd.read_csv(CAPTURE / "ncu_training.csv")
    truth = pd.Series(ncu.issue_pct.to_numpy(), "k" + ncu.name_id.astype(str))
    return Scene(launches, samples, truth, by_time=True)


def _by_time(scene):
    return replace(scene, by_time=True)


def _skew(rng):
    return rng.choice([-1, 1]) * rng.uniform(6e3, 20e3)


# Each scene, and the most that its mean error may be. None: it has no target.
SCENES = {
    "long": (lambda rng: observed(loop(rng, steps=4, us=(5e3, 5e4))), 0.5),
    "mixed": (lambda rng: observed(loop(rng, steps=50, us=(5, 2000))), 0.5),
    "short": (lambda rng: observed(loop(rng)), 0.5),
    "few steps": (lambda rng: observed(loop(rng, steps=10)), 1.0),
    "clock skew": (lambda rng: moved(observed(loop(rng)), _skew(rng)), 0.5),
    "lost samples": (lambda rng: with_loss(observed(loop(rng)), 0.3), 0.5),
    "launched once": (lambda rng: observed(loop(rng, kinds=60, steps=1, repeats=1)), None),
    "back to back": (lambda rng: moved(observed(loop(rng, gap_ns=0)), _skew(rng)), None),
    "late and shifted": (lambda rng: as_traced(rng, observed(loop(rng))), None),
    "ramps, 100 µs": (lambda rng: _by_time(ramped(rng, training(rng, 50), 100_000)), None),
    "ramps, 1 ms": (lambda rng: _by_time(ramped(rng, training(rng, 100), 1_000_000)), None),
    "ramps, no gaps, 100 µs": (
        lambda rng: _by_time(ramped(rng, training(rng, 50, host_bound=False), 100_000)),
        None,
    ),
    "ramps, no gaps, 1 ms": (
        lambda rng: _by_time(ramped(rng, training(rng, 100, host_bound=False), 1_000_000)),
        None,
    ),
    "H100": (lambda rng: h100(), 2.5),
    "H100, 100 µs": (lambda rng: h100(2), None),
    "H100, 250 µs": (lambda rng: h100(5), None),
    "H100, 1 ms": (lambda rng: h100(20), None),
}
