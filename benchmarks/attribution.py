"""Scores attribution against known truth, beside the method of Intel's ze_metric_streamer.

    python -m benchmarks.attribution [SEEDS [SCENE ...]]

Errors are in points of EU active, over the kernels that were given a number. `answered` is the
share of kernel time that was given one, and `covered` the share of those kernels whose truth lies
within the bar. Each figure is the mean over the seeds; `max` and `min` are for the worst seed.
"""

import sys

import numpy as np
import pandas as pd

from tests.analysis.scenes import SCENES


def point_sampled_error(scene):
    """Intel's method: the mean of the samples stamped inside a launch, and 0 if there is none."""
    stamps = scene.samples.end_ns.to_numpy()
    total = np.r_[0, scene.samples.eu_active_pct.cumsum()]
    launches = scene.launches
    first = np.searchsorted(stamps, launches.start_ns)
    last = np.searchsorted(stamps, launches.end_ns, "right")
    means = pd.Series((total[last] - total[first]) / np.maximum(last - first, 1))
    error = (means.groupby(launches.kernel.to_numpy()).mean() - scene.truth).abs().dropna()
    time = (launches.end_ns - launches.start_ns).groupby(launches.kernel).sum()
    return np.average(error, weights=time[error.index] if scene.by_time else None)


def summary(name, seeds):
    make, target = SCENES[name]
    scenes = (make(np.random.default_rng(seed)) for seed in range(1 if "H100" in name else seeds))
    runs = pd.DataFrame({"Intel": point_sampled_error(each), **each.score()} for each in scenes)
    return {
        **runs.mean(),
        "max error": runs.error.max(),
        "target": target,
        "min answered": runs.answered.min(),
        "min covered": runs.covered.min(),
    }


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    table = pd.DataFrame({name: summary(name, seeds) for name in sys.argv[2:] or SCENES}).T
    print(table.astype(float).round(2).to_string(na_rep=""))
