"""The notebooks run, and are stored with their outputs."""

import os
import shutil
import sys

import nbformat
import pytest

from tests.opencl.support import CpuRuntime
from tests.support.simulator import CHECKOUT

NOTEBOOKS = CHECKOUT / "notebooks"


def code_cells(name):
    cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
    return [cell for cell in cells if cell.cell_type == "code"]


@pytest.fixture
def run(notebook):
    def run(name, environment=None):
        kernel = notebook(environment)
        shutil.copytree(NOTEBOOKS / "data", kernel.folder / "data")
        for cell in code_cells(name):
            reply = kernel.run(cell.source)
            assert (reply.status, reply.stderr) == ("ok", ""), [cell.source, *reply.tracebacks]
        return kernel

    return run


@pytest.fixture
def without_gpu():
    return CpuRuntime().environment | {"CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("name", [path.stem for path in sorted(NOTEBOOKS.glob("*.ipynb"))])
def test_it_is_stored_with_a_chart_and_nothing_of_the_machine(name):
    outputs = [output for cell in code_cells(name) for output in cell.outputs]

    assert all(cell.execution_count for cell in code_cells(name))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(each.output_type == "error" or each.get("name") == "stderr" for each in outputs)
    assert not any(f"{folder}{os.sep}" in str(outputs) for folder in (CHECKOUT, sys.prefix))


@pytest.mark.opencl
def test_the_quick_start_without_a_gpu(run, without_gpu):
    kernel = run("quick_start", without_gpu)

    assert kernel.value("p.kernels['calls'].to_dict()") == {"gemm": 10, "triad": 10, "row_sums": 10}
    assert kernel.value("bool((p.kernels['busy_pct'] > 0).all())")


@pytest.mark.simulator
def test_the_quick_start_on_an_intel_gpu(run, gpu):
    kernel = run("quick_start", gpu("bmg", kernels="1:3000:2:3,0:2000:60:30").environment)

    active = kernel.value("p.kernels['eu_active_pct'].to_dict()")
    assert active == pytest.approx({"gemm": 60, "triad": 60, "row_sums": 2}, abs=0.5)


@pytest.mark.opencl
def test_the_tuning_story(run, without_gpu):
    kernel = run("tuning", without_gpu)

    calls = kernel.value("compare(before, after)['after_calls'].to_dict()")
    assert calls == {"gemm": 20, "triad": 20, "row_sums": 20}
    assert kernel.value("before.regions['calls'].to_dict()") == {"project": 40, "reduce": 20}


def test_the_saved_recording(run):
    kernel = run("saved_recording")

    assert "H100" in kernel.value("repr(mixed)")
    assert kernel.value("float(full.regions.loc['forward', 'matrix_pct'])") < 10
    assert kernel.value("float(mixed.regions.loc['forward', 'matrix_pct'])") > 20
    assert kernel.value("len(streaming)") > 0


@pytest.mark.gpu
def test_the_training_loop(run):
    pytest.importorskip("torch")
    kernel = run("pytorch_training")

    assert (
        kernel.value("float(__import__('ze_streamer_magic').last().kernels['matrix_pct'].max())")
        > 50
    )
