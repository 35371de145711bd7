"""A real JupyterLab on the loopback address, in Chromium."""

import json
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest

PATIENCE_S = 120
_NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_KERNEL_IS_READY = """() => {
    const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
    return kernel?.connectionStatus === "connected" && kernel.status === "idle";
}"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


class Lab:
    """One open notebook."""

    def __init__(self, page, path):
        self.page, self.path = page, path

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def start(self, index):
        self.cell(index).locator(".jp-InputPrompt").click()
        self.page.keyboard.press("Shift+Enter")

    def finish(self, index):
        self.cell(index).locator(".jp-InputPrompt").get_by_text(f"[{index + 1}]").wait_for()

    def run(self, index):
        self.start(index)
        self.finish(index)
        return self.cell(index)

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }",
            [name, arguments],
        )

    def save(self):
        self.command("docmanager:save")
        return nbformat.read(self.path, 4)


@contextmanager
def open_notebook(folder, cells, environment):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on PATH")
    path = folder / "tuning.ipynb"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(source) for source in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    with _server(folder, environment) as (address, token), playwright.sync_playwright() as api:
        browser = api.chromium.launch(executable_path=chromium, args=_NO_NETWORK)
        page = browser.new_page(viewport={"width": 1400, "height": 3600})
        page.context.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.set_default_timeout(1000 * PATIENCE_S)
        page.goto(f"{address}lab/tree/{path.name}?token={token}")
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        page.wait_for_function(_KERNEL_IS_READY)
        try:
            yield Lab(page, path)
        finally:
            page.screenshot(path=folder / "last.png")


@contextmanager
def _server(folder, environment):
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = environment | {name: str(folder / f".{name}") for name in homes}
    token = secrets.token_hex()
    options = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=folder,
        env=environment | {"JUPYTER_TOKEN": token},
    )

    def announcement():
        assert server.poll() is None, "JupyterLab did not start"
        files = (folder / ".JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        return "".join(each.read_text() for each in files)

    try:
        yield json.loads(wait_until(announcement))["url"], token
    finally:
        server.terminate()
        server.wait(PATIENCE_S)
