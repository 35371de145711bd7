"""`profile()` and `region()` in scripts."""

import subprocess
import sys
import textwrap

import pytest

from ze_streamer_magic import GpuMetricsError, last, profile, region


def script(code):
    code = "from ze_streamer_magic import *\nimport os, sys\n" + textwrap.dedent(code)
    return subprocess.check_output([sys.executable, "-uc", code], text=True)


def test_a_script_prints_its_report_without_ipython():
    shown = script("""
        with profile(): pass
        with profile(quiet=True): pass
        print({"IPython", "matplotlib"} & sys.modules.keys())
    """)
    assert shown.count("GPU metrics") == 1
    assert shown.endswith("set()\n")


def test_a_forked_child_leaves_the_block_without_a_report():
    shown = script("""
        with profile() as p:
            child = os.fork()
        if child:
            print(os.waitpid(child, 0)[1], p.partial)
    """)
    assert shown.count("GPU metrics") == 1
    assert shown.endswith("0 False\n")


def test_an_error_passes_through_and_marks_the_profile():
    with pytest.raises(KeyError), profile(quiet=True) as p:
        raise KeyError
    assert p.partial
    assert last() is p


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"repeat": 2}, "loop inside"), ({"perod": "1ms"}, "period"), ({"explore": True}, "Jupyter")],
)
def test_an_option_that_cannot_apply_says_why(options, cause):
    with pytest.raises(GpuMetricsError, match=cause), profile(**options):
        pytest.fail("the block ran")


def test_lines_without_source_become_a_note():
    shown = script("with profile(lines=True): print('ran')")
    assert shown.startswith("ran\n")
    assert "Lines were not followed" in shown


def test_regions_nest_and_decorate():
    @region("inner")
    def double(x):
        return 2 * x

    assert double(1) == 2
    with profile(quiet=True) as p, region("outer"):
        assert double(double(1)) == 4
    assert p.regions.entries.to_dict() == {"outer": 1, "outer/inner": 2}


def test_a_region_needs_a_name_and_an_ordinary_function():
    with pytest.raises(GpuMetricsError, match="needs a name"):
        region(len)
    with pytest.raises(GpuMetricsError, match="generator"):
        region("batches")(lambda: (yield))
