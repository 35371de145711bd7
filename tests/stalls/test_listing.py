"""The listing, from recordings with known contents."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.views.runs import loop
from ze_streamer_magic import GpuMetricsError, Profile, load
from ze_streamer_magic.recording.model import UNKNOWN, KernelCode

BINARY = np.zeros(16, np.uint8)
TEXT = [
    "(W) mov (1|M0) r4.0<1>:d 0:w",
    "(W) mul (1|M0) r4.1<1>:d r4.0<0;1,0>:d r8.6<0;1,0>:d",
    "add (16|M0) r10.0<1>:d r20.0<8;8,1>:d r4.0<0;1,0>:d",
]


def table(**columns):
    return {name: np.int64(values) for name, values in columns.items()}


def gemm(name="gemm", **fields):
    usual = {
        "instructions": table(offset=[0x148, 0x158, 0x168], block=[0, 1, 1]),
        "text": TEXT,
        "stalls": table(
            offset=[0x148, 0x168], Active=[7000, 377], SbidStall=[0, 2000], PipeStall=[0, 623]
        ),
    }
    return KernelCode(name, BINARY, **usual | fields)


def profile(*code, name="gemm"):
    return Profile(loop({name: (400, 70, 20, 0), "other": (100, 5, 5, 0)}, code=list(code)))


def html(listing):
    return listing._repr_mimebundle_()["text/html"]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data + "\n"


def test_the_text_has_the_shape_of_intels_tool():
    assert str(profile(gemm()).assembly("gemm")).splitlines() == [
        "=== gemm (runs 4 times) ===",
        f"[  0.00%] 0x0148: {TEXT[0]}",
        f"[ 26.23%] 0x0158: {TEXT[1]}",
        f"[      -] 0x0168: {TEXT[2]}",
        "Total PM percentage: 26.23%",
    ]


def test_the_frame_has_shares_of_the_kernels_samples():
    assert profile(gemm()).assembly("gemm").frame.to_dict("list") == {
        "offset": [0x148, 0x158, 0x168],
        "block": [0, 1, 1],
        "instruction": TEXT,
        "samples": [7000, 0, 3000],
        "active_pct": [70, 0, 3.77],
        "stall_pct": [0, 0, 26.23],
        "SbidStall": [0, 0, 2000],
        "PipeStall": [0, 0, 623],
    }


def test_source_lines_show_in_every_form():
    instructions = gemm().instructions | table(line=[UNKNOWN, 7, 9], file=[UNKNOWN, 0, 0])
    listing = profile(gemm(instructions=instructions, files=["/src/gemm.cl"])).assembly("gemm")

    assert listing.frame["line"].fillna(0).tolist() == [0, 7, 9]
    assert listing.frame["file"].fillna("").tolist() == ["", "/src/gemm.cl", "/src/gemm.cl"]
    assert f"{TEXT[0]}\n" in str(listing) and f"{TEXT[2]}  // gemm.cl:9\n" in str(listing)
    assert "// gemm.cl:7" in html(listing)


@pytest.mark.parametrize("stalls", [{}, table(offset=[], Active=[], SbidStall=[])])
def test_without_samples_the_shares_are_not_measured(stalls):
    run = profile(gemm(stalls=stalls))
    listing = run.assembly("gemm")

    assert listing.frame[["active_pct", "stall_pct"]].isna().all(axis=None)
    assert listing.frame["samples"].isna().all() == (not stalls)
    assert run.kernels["main_stall"].isna().all()
    for text in str(listing), Page(html(listing)).text:
        assert TEXT[1] in text and "not measured" in text and "%" not in text


def test_without_disassembly_offsets_and_reasons_are_shown():
    listing = profile(gemm(instructions={}, text=[])).assembly("gemm")

    assert listing.frame["offset"].tolist() == [0x148, 0x168]
    assert "[ 26.23%] 0x0168: SbidStall 2,000, PipeStall 623" in str(listing)
    assert "0x0168: SbidStall 2,000, PipeStall 623" in html(listing)


def test_with_neither_the_listing_says_so():
    listing = profile(KernelCode("gemm", BINARY)).assembly("gemm")

    assert listing.frame.empty
    for text in str(listing), html(listing):
        assert "not measured" in text and "not disassembled" in text


def test_a_kernel_is_found_by_label_or_full_name():
    name = "void at::native::reduce_kernel<float, Sum>(float*)"
    run = profile(gemm(name), name=name)

    assert run.kernels.index[0] != name
    assert str(run.assembly(run.kernels.index[0])) == str(run.assembly(name))


@pytest.mark.parametrize(
    ("code", "arguments", "message"),
    [
        ([], ["gemm"], "--mode stalls"),
        ([gemm()], ["gem"], "no kernel 'gem'.*'gemm', 'other'"),
        ([gemm()], [0], "by a label"),
        ([gemm()], ["other"], "code of 'other' was not caught"),
        ([gemm()], ["gemm", 1], "builds 0 to 0, not 1"),
    ],
)
def test_a_listing_that_cannot_be_given_says_why(code, arguments, message):
    with pytest.raises(GpuMetricsError, match=message):
        profile(*code).assembly(*arguments)


def test_builds_of_one_name_stay_apart_and_share_a_main_stall():
    rare = gemm(stalls=table(offset=[0x158], PipeStall=[1500]))
    run = profile(rare, gemm(), gemm(stalls=table(offset=[0x158], SyncStall=[1])))

    assert [run.assembly("gemm", n).frame["samples"].sum() for n in range(3)] == [10000, 1500, 1]
    assert "3 different builds" in str(run.assembly("gemm"))
    assert run.kernels.loc["gemm", "main_stall"] == "PipeStall"


def test_names_instructions_reasons_and_files_stay_text():
    nasty = "<img src=x>\x1b[2J"
    code = gemm(
        nasty,
        instructions=gemm().instructions | table(line=[1, 1, 1], file=[0, 0, 0]),
        text=[nasty] * 3,
        files=[nasty],
        stalls=table(offset=[0x148], **{nasty: [5]}),
    )
    listing = profile(code, name=nasty).assembly(nasty)

    assert "img" not in Page(html(listing)).tags
    assert "<img src=x>" in Page(html(listing)).text
    assert "\x1b" not in html(listing) + str(listing)


def test_a_huge_kernel_shows_its_hottest_block_first_in_bounded_space():
    rows = np.arange(200_000)
    code = gemm(
        instructions=table(offset=16 * rows, block=rows // 500),
        text=[f"{TEXT[2]} row{row}." for row in rows],
        stalls=table(offset=[16 * 1234, 16 * 150_250], SbidStall=[2000, 8000]),
    )
    listing = profile(code).assembly("gemm")
    shown = html(listing)

    assert len(shown) < 400_000 and len(repr(listing)) < 250_000
    assert shown.index("row150250.") < shown.index("row1234.") < shown.index("row0.")
    assert "[ 80.00%]" in repr(listing) and "row150250." in repr(listing)
    assert len(listing.frame) == str(listing).count(" row") == len(rows)


def test_a_saved_recording_gives_the_same_listing(tmp_path):
    run = profile(gemm())
    run.save(tmp_path / "run.gpumetrics")

    assert html(load(tmp_path / "run.gpumetrics").assembly("gemm")) == html(run.assembly("gemm"))


@given(
    st.lists(st.integers(0, 3), max_size=12),
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 99), st.integers(1, 99)), min_size=1),
)
def test_no_sample_is_lost_wherever_it_falls(blocks, samples):
    """Samples may repeat an offset, or fall between instructions or past the last."""
    slot, active, stalled = np.transpose(samples)
    code = gemm(
        instructions=table(offset=16 * np.arange(len(blocks)), block=blocks),
        text=["nop"] * len(blocks),
        stalls=table(offset=8 * slot, Active=active, SbidStall=stalled),
    )
    listing = profile(code).assembly("gemm")
    share = 100 * stalled.sum() / (active + stalled).sum()
    of_blocks = [float(each) for each in re.findall(r"\[ *([\d.]+)%\]", str(listing))]

    assert listing.frame["samples"].sum() == (active + stalled).sum()
    assert listing.frame["stall_pct"].sum() == pytest.approx(share)
    assert sum(of_blocks) == pytest.approx(share, abs=0.005 * len(of_blocks) + 1e-9)
    assert "SbidStall" in html(listing)
