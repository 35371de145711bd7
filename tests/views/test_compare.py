import pickle

import pytest
from pandas import DataFrame

from tests.views.runs import SHAPES, THREE, loop
from ze_streamer_magic import Profile, compare


def test_a_comparison_is_a_dataframe_that_shows_a_table_and_a_chart():
    tuned = {"gemm": (2000, 90, 5, 0), "softmax": THREE["softmax"], "<fused>": (500, 50, 20, 0)}
    frame = compare(Profile(loop()), Profile(loop(tuned, clock_mhz=1500, partial=True)))
    bundle = frame._repr_mimebundle_()
    rows = {line.split()[0]: line for line in bundle["text/plain"].splitlines() if line}
    expected = {"gemm": "−50.0%", "softmax": "+0.0% ≈", "gather": "gone", "<fused>": "new"}
    expected |= {"Before": "1,200 MHz", "After": "1,500 MHz", "!": "from 1,200 to 1,500 MHz"}
    assert [name for name, text in expected.items() if text not in rows[name]] == []
    assert "The run after is partial" in bundle["text/html"]
    assert "&lt;fused&gt;" in bundle["text/html"]
    assert bundle["image/png"] in bundle["text/html"]
    assert isinstance(frame, DataFrame)
    assert type(frame.query("status == 'new'")) is DataFrame
    assert pickle.loads(pickle.dumps(frame))._repr_mimebundle_() == bundle


def test_a_comparison_that_was_given_a_column_shows_as_any_frame():
    frame = compare(Profile(loop()), Profile(loop()))
    frame["mine"] = 1
    assert frame._repr_mimebundle_() == {}


def test_other_call_counts_bring_the_averages():
    text = compare(Profile(loop()), Profile(loop(steps=8)))._repr_mimebundle_()["text/plain"]
    assert all(part in text for part in ("4 → 8", "+100%", "Average", "4.00 ms"))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_run_can_be_compared(shape):
    profile = Profile(SHAPES[shape]())
    same = compare(profile, profile)
    assert same["within_noise"].all()
    for frame in (same, compare(Profile(loop()), profile)):
        assert "nan" not in frame._repr_mimebundle_()["text/plain"]
