"""The package as users get it: installed outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.simulator import CHECKOUT

pytestmark = pytest.mark.simulator
DPNP_CELL = "%%gpumetrics -o p\nfor _ in range(10): y = x * x"


@pytest.fixture
def source(tmp_path):
    """What a clone would hold, with nothing that was built here."""
    built = shutil.ignore_patterns("*.so", "*_cdef.py", "__pycache__")
    folder = tmp_path / "source"
    shutil.copytree(CHECKOUT / "ze_streamer_magic", folder / "ze_streamer_magic", ignore=built)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def run(*command, **options):
    outcome = subprocess.run(command, capture_output=True, text=True, **options)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def install(requirement, target, **options):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--no-cache-dir", "--target", target, requirement, **options)


def wheel(source):
    """Built from the source distribution, which must therefore be complete."""
    run(sys.executable, "-m", "build", "--no-isolation", source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", "-C", source, *step)
    return f"git+file://{source}"


def run_dpnp_cell(gpu, notebook, target):
    kernel = notebook(gpu(kernels="0:2000:70:20").environment | {"PYTHONPATH": str(target)})
    kernel.run("import dpnp; x = dpnp.ones(64, dtype='i4'); y = x * x; x.sycl_queue.wait()")
    kernel.run("%load_ext ze_streamer_magic\nimport ze_streamer_magic")
    assert kernel.value("ze_streamer_magic.__file__").startswith(str(target))
    assert kernel.run(DPNP_CELL).status == "ok"
    return kernel


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_profiles_a_dpnp_cell(gpu, notebook, source, tmp_path, package):
    target = tmp_path / "installed here"
    install(package(source), target)
    shutil.rmtree(source)

    kernel = run_dpnp_cell(gpu, notebook, target)

    assert kernel.value("p.kernels['calls'].tolist()") == [10]
    assert kernel.value("p.kernels['eu_active_pct'].tolist()") == pytest.approx([70], abs=0.5)
    program = [sys.executable, "-c", "import dpnp; dpnp.ones(64).asnumpy()"]
    command = [sys.executable, target / "bin/gpumetrics", "run", *program]
    outcome = gpu().run(command, env={"PYTHONPATH": str(target)}, cwd=tmp_path)
    assert "fill" in outcome.stderr.lower()


def test_without_a_compiler_it_installs_and_says_what_is_missing(gpu, notebook, source, tmp_path):
    target = tmp_path / "installed"
    install(source, target, env=os.environ | {"CC": "false"})

    kernel = run_dpnp_cell(gpu, notebook, target)

    assert "libtap.so was not built" in kernel.value("p.notes[0]")
    assert kernel.value("float(p.samples['eu_active_pct'].max())") == pytest.approx(70, abs=0.5)
    kernel.run("p.save('run.gpumetrics')")
    assert kernel.value("len(ze_streamer_magic.load('run.gpumetrics').samples)") > 100
