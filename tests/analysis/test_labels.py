"""Short labels for long kernel names."""

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from ze_streamer_magic import Profile
from ze_streamer_magic.analysis.labels import MAX_WIDTH, short_labels

ELEMENTWISE = (
    "void at::native::xpu::VectorizedElementwiseKernel<4, at::native::xpu::BinaryFunctor<float, "
    "float, float, at::native::xpu::{}<float> >, at::detail::Array<char*, 3>, "
    "TrivialOffsetCalculator<2, {}> >(int)"
)


def table_of(names):
    starts = [10 * number for number in range(len(names))]
    launches = pd.DataFrame({"kernel": names, "start_ns": starts}).eval("end_ns = start_ns + 5")
    return Profile.from_frames(launches, pd.DataFrame()).kernels


def test_a_label_keeps_the_operation():
    name = ELEMENTWISE.format("MulFunctor", "int")
    assert short_labels([name])[name] == "VectorizedElementwiseKernel<MulFunctor>"


def test_names_that_differ_in_a_late_argument_show_it():
    names = [ELEMENTWISE.format("AddFunctor", index) for index in ("int", "long")]
    kernels = table_of(names)
    assert kernels.name.tolist() == names
    assert [label.rpartition(", ")[2] for label in kernels.index] == ["int>", "long>"]


def test_a_short_name_is_its_own_label():
    names = ["gemm", "triton_poi_fused_add_0", "a<b, $c$>"]
    assert table_of(names).index.tolist() == names


def test_generated_names_that_differ_only_in_the_middle_show_where():
    name = "sm80_xmma_gemm_f32f32_f32f32_f32_{}_n_tilesize{}_stage3_ffma_execute_kernel__5x_cublas"
    names = [
        name.format("tn", "128x128x8"),
        name.format("tn", "256x64x8"),
        name.format("nn", "8x8"),
    ]

    marks = [label.partition("<")[2] for label in table_of(names).sort_values("name").index]

    assert marks == ["nn>", "tn, tilesize128x128x8>", "tn, tilesize256x64x8>"]


@given(st.lists(st.text("ab<>(),: #2", max_size=90) | st.just("(unattributed)"), unique=True))
def test_labels_are_unique_and_short(names):
    labels = table_of(names).index
    assert len(set(labels) - {"(unattributed)"}) == len(names)
    assert all(0 < len(label) <= MAX_WIDTH + 8 for label in labels)
