from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.views.runs import CPU, THREE, devices, loop, many
from ze_streamer_magic.analysis import Analysis
from ze_streamer_magic.analysis.comparison import comparison_table


def table(before, after):
    return comparison_table(Analysis(before), Analysis(after))


def timed(kernels=THREE, steps=4, **settings):
    return replace(loop(kernels, steps, **settings), streams=[])


def test_kernels_that_changed_came_and_went():
    tuned = {"gemm": (2000, 90, 5, 0), "softmax": THREE["softmax"], "fused": (500, 50, 20, 0)}
    rows = table(loop(), loop(tuned, clock_mhz=1500))
    assert rows["status"].to_dict() == {
        "gemm": "both",
        "gather": "gone",
        "fused": "new",
        "softmax": "both",
    }
    assert list(rows["change_ns"]) == [-8_000_000, -4_000_000, 2_000_000, 0]
    assert list(rows["within_noise"]) == [False, False, False, True]
    gemm = rows.loc["gemm"]
    assert (gemm["change_pct"], gemm["speedup"]) == (-50, 2)
    assert gemm["after_eu_active_pct"] - gemm["before_eu_active_pct"] == pytest.approx(20, abs=0.5)
    assert list(gemm[["before_clock_mhz", "after_clock_mhz"]]) == pytest.approx([1200, 1500])
    assert list(rows.loc[["gemm", "softmax"], "eu_active_within_noise"]) == [False, True]
    assert rows.loc["fused", ["before_avg_ns", "change_pct", "before_eu_active_pct"]].isna().all()


def test_noise_is_seldom_taken_for_a_change_and_a_change_seldom_for_noise():
    kernels = many(200)
    slower = {name: (1.3 * us, *rest) for name, (us, *rest) in kernels.items()}
    before = timed(kernels, 10, jitter=0.1)
    assert table(before, timed(kernels, 10, jitter=0.1, seed=1))["within_noise"].mean() > 0.9
    assert table(before, timed(slower, 10, jitter=0.1, seed=1))["within_noise"].mean() < 0.05


def test_many_launches_do_not_make_a_tiny_change_real():
    rows = table(timed({"k": (100, 1, 1, 0)}, 5000), timed({"k": (101, 1, 1, 0)}, 5000))
    assert rows["within_noise"].item()


def test_a_kernel_with_several_shapes_is_not_noisy():
    def shapes(scale):
        recording = timed({"a": (100 * scale, 1, 1, 0), "b": (5000 * scale, 1, 1, 0)}, 6)
        recording.launches["name"][:] = 0
        return recording

    assert not table(shapes(1), shapes(0.8))["within_noise"].item()


def test_one_launch_has_no_known_noise():
    rows = table(timed({"k": (100, 1, 1, 0)}, 1), timed({"k": (50, 1, 1, 0)}, 1))
    assert rows["within_noise"].item() is pd.NA
    assert np.isnan(rows["noise_ns"].item())


def test_kernels_pair_by_their_full_names_and_then_by_device():
    rows = table(*(timed({f"void ns::add<{t}>(int)": (9, 1, 1, 0)}) for t in ("float", "short")))
    assert rows["status"].to_dict() == {"add<float>": "gone", "add<short>": "new"}
    assert set(table(loop(device=CPU), loop())["status"]) == {"both"}
    rows = table(devices(1), devices(2))
    assert list(rows.loc[["gemm [device 0]", "gemm [device 1]"], "status"]) == ["both", "new"]


runs = st.builds(
    timed,
    st.dictionaries(st.sampled_from("abcd"), st.tuples(*[st.integers(1, 40)] * 4), min_size=1),
    st.integers(1, 4),
)


@given(runs, runs)
def test_the_changes_add_up_and_swapping_the_runs_negates_them(before, after):
    forth, back = table(before, after), table(after, before)
    old, new = (Analysis(each).kernels["time_ns"].sum() for each in (before, after))
    assert forth["change_ns"].sum() == new - old
    assert forth["change_ns"].to_dict() == (-back["change_ns"]).to_dict()
