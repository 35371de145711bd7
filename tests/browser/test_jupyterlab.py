"""The whole way from a cell to an exported page, on the simulated GPU.

The screenshots stay in pytest's temporary folder, to be looked at.
"""

import pytest
from nbconvert import HTMLExporter

from tests.browser.lab import open_notebook, wait_until

pytestmark = [pytest.mark.browser, pytest.mark.simulator]

CELLS = [
    """%load_ext ze_streamer_magic
import pathlib
from tests.workloads.level_zero import Client
gpu = Client()
def step(**kernels):
    for name, groups in kernels.items():
        gpu.launch(name, groups)
    gpu.synchronize()
step(gemm=64, softmax=32, gather=16)""",
    """%%gpumetrics -o before
for _ in range(8):
    step(gemm=64, softmax=32, gather=16)""",
    "before.explore()",
    """%%gpumetrics -o after
print("my own output")
while not pathlib.Path("seen").exists():
    step(gemm=64, softmax=32)""",
    "from ze_streamer_magic import compare\ncompare(before, after)",
    """from tests.views.runs import loop, many
from ze_streamer_magic import Profile
Profile(loop(many(300), 20, jitter=0.03))""",
]


def test_a_user_profiles_explores_saves_and_exports(gpu, tmp_path):
    device = gpu(model="bmg", kernels="64:4000:70:20:3,32:2000:40:50:10,16:1000:5:15:3")
    with open_notebook(tmp_path, CELLS, device.environment) as lab:
        lab.run(0)
        see_the_report(lab.run(1))
        use_the_explorer(lab.run(2))
        watch_the_live_line(lab, 3)
        lab.run(4).get_by_text("gone", exact=True).wait_for()
        lab.run(5).get_by_text("288 more kernels").wait_for()
        take_screenshots(lab)
        saved = lab.save()

    report, live = saved.cells[1].outputs, saved.cells[3].outputs
    assert [sorted(each.data) for each in report] == [["text/html", "text/plain"], ["image/png"]]
    kept = [each.get("text") or sorted(each.data) for each in live]
    assert kept == ["my own output\n", ["text/html", "text/plain"], ["image/png"]]
    assert "widgets" not in saved.metadata

    page, _ = HTMLExporter().from_notebook_node(saved)
    assert "has too few threads" in page
    assert report[1].data["image/png"].strip() in page


def kernels_listed(cell):
    return cell.locator("table").first.locator("tbody code").all_inner_texts()


def see_the_report(cell):
    chart = cell.locator("img")
    wait_until(lambda: chart.evaluate("image => image.naturalWidth"))
    assert kernels_listed(cell) == ["gemm", "softmax", "gather"]
    texts = cell.locator("tbody tr").first.locator("td").all_inner_texts()
    calls, active = texts[1], texts[6].split()[0]
    assert (calls, float(active)) == ("8", pytest.approx(70, abs=0.5))
    assert "gather has too few threads" in cell.inner_text()


def use_the_explorer(cell):
    def redraws(action):
        old = cell.locator("img").get_attribute("src")
        action()
        wait_until(lambda: cell.locator("img").get_attribute("src") != old)

    cell.get_by_text("8 launches in view").wait_for()
    cell.get_by_label("Sort by").select_option(label="EU stall")
    wait_until(lambda: kernels_listed(cell) == ["softmax", "gemm", "gather"])
    redraws(lambda: cell.get_by_label("Filter").fill("soft"))
    assert kernels_listed(cell) == ["softmax"]
    cell.get_by_label("Filter").fill("")
    redraws(lambda: cell.get_by_label("Kernel", exact=True).select_option(label="gather"))
    redraws(cell.get_by_role("button", name="Longest").click)
    cell.get_by_text("1 launch in view").wait_for()
    redraws(cell.get_by_role("button", name="All").click)
    handle, table = cell.locator(".noUi-handle-upper"), cell.locator("table").first
    redraws(lambda: handle.drag_to(table, target_position={"x": 300, "y": 5}))
    for metric in ("Occupancy (%)", "Utilisation"):
        redraws(lambda name=metric: cell.get_by_label("Metric").select_option(label=name))


def watch_the_live_line(lab, index):
    lab.start(index)
    line = lab.cell(index).get_by_text("% · EU stall")
    line.wait_for()
    lab.cell(index).screenshot(path=lab.path.with_name("live.png"))
    lab.path.with_name("seen").touch()
    lab.finish(index)
    lab.cell(index).locator("img").wait_for()
    assert line.count() == 0


def take_screenshots(lab):
    for theme in ("Light", "Dark"):
        lab.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        lab.page.locator(f'body[data-jp-theme-name="JupyterLab {theme}"]').wait_for(
            state="attached"
        )
        lab.page.locator("#jupyterlab-splash").wait_for(state="detached")
        lab.page.locator(".jp-Notebook").screenshot(path=lab.path.with_name(f"{theme}.png"))
