"""Imports point one way."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from tests.support.simulator import CHECKOUT

PACKAGE = "ze_streamer_magic"
BASICS = {"errors", "options", "interruptions"}
# What each layer may import besides itself and the basics. The front ends may import anything.
BELOW = {
    "collect": {"backends", "tap", "recording"},
    "backends": {"tap", "recording"},
    "tap": {"recording"},
    "views": {"analysis", "recording"},
    "analysis": {"recording"},
    "recording": set(),
    **{name: set() for name in BASICS},
}
HEAVY = {"pandas", "scipy", "matplotlib", "IPython", "ipywidgets"}
BARRED = {
    **dict.fromkeys(["collect", "backends", "tap", *BASICS], HEAVY),
    **dict.fromkeys(["analysis", "recording"], frozenset({"cffi", *HEAVY} - {"pandas", "scipy"})),
    "views": {"cffi"},
}


def imports(path):
    """Those inside functions too."""
    package = ".".join(path.relative_to(CHECKOUT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_what_lies_below_it(layer):
    folder = CHECKOUT / PACKAGE / layer
    paths = list(folder.rglob("*.py")) or [folder.with_suffix(".py")]
    wrong = []
    for path in paths:
        for name in imports(path):
            top, _, rest = name.partition(".")
            if top == PACKAGE:
                is_allowed = rest.partition(".")[0] in {layer, *BASICS, *BELOW[layer]}
            else:
                is_allowed = top not in BARRED[layer]
            if not is_allowed:
                wrong.append(f"{path.name} imports {name}")

    assert wrong == []


@pytest.mark.parametrize("command", ["", "run", "show", "demo", "doctor", "info", "top"])
def test_help_loads_nothing_heavy(command):
    arguments = ["-X", "importtime", "-m", PACKAGE, *command.split(), "--help"]

    outcome = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)

    assert outcome.stdout.startswith("usage: gpumetrics")
    loaded = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert not loaded & {"numpy", *HEAVY}
