"""The cost of showing a run: `python -m benchmarks.views`.

Times are the least CPU time of several turns. The kernel table is computed beforehand, since
`benchmarks.attribution` measures that; the readings, the report and the chart are not.
"""

import json
import time

from tests.views.runs import loop, many
from ze_streamer_magic.analysis import Analysis
from ze_streamer_magic.recording.model import Recording, row_count
from ze_streamer_magic.views.explorer import explorer
from ze_streamer_magic.views.report import chart_bundle, table_bundle

TURNS = 7
KERNELS = 20


def cpu_ms(action):
    start = time.process_time()
    action()
    return 1000 * (time.process_time() - start)


def best_ms(actions):
    """The actions take turns, so that a busy moment hits them all alike."""
    turns = [[cpu_ms(action) for action in actions.values()] for _ in range(TURNS)]
    return dict(zip(actions, map(min, zip(*turns, strict=True)), strict=True))


def analysed(launches, kernels=KERNELS):
    analysis = Analysis(loop(many(kernels), launches // kernels, jitter=0.05))
    _ = analysis.kernels, analysis.notes
    return analysis


def default_output(analysis):
    vars(analysis).pop("readings", None)
    return table_bundle(analysis), chart_bundle(analysis)


def show(what, figure, unit, target):
    verdict = "met" if figure <= target else "MISSED"
    print(f"{what:<44}{figure:>8.2f} {unit:<3} at most {target:>7.2f}  {verdict}")


def explorer_actions(analysis):
    view = explorer(analysis)

    def next_choice(control):
        return lambda: setattr(control, "index", (control.index + 1) % len(control.options))

    return {
        "pick a kernel": next_choice(view.kernel),
        "choose a metric": next_choice(view.metric),
        "sort": next_choice(view.sort),
        "filter": lambda: setattr(view.filter, "value", "" if view.filter.value else "kernel"),
        **{name.lower(): view.buttons[name].click for name in ("Zoom in", "Later", "All")},
    }


def main():
    small, large = analysed(10**3), analysed(10**6)
    windows = row_count(large.recording.streams[0].windows)
    print(f"{KERNELS} kernels; the million launches have {windows:,} counter windows")
    times = best_ms({each: lambda each=each: default_output(each) for each in (small, large)})
    print(f"Default output: {times[small]:.0f} ms for a thousand, {times[large]:.0f} for a million")
    show("Time, a million over a thousand", times[large] / times[small], "×", 1.5)
    show("Size, a million launches", len(json.dumps(default_output(large))) / 1000, "kB", 300)

    empty = Recording(start_ns=1, end_ns=10**6, devices=large.recording.devices)
    times = best_ms({"table": lambda: table_bundle(Analysis(empty))})
    show("An empty cell's table", times["table"], "ms", 10)
    show("A thousand launches' chart", best_ms({0: lambda: chart_bundle(small)})[0], "ms", 400)

    for kernels, analysis in ((KERNELS, large), (2, analysed(10**6, 2))):
        times = best_ms({"chart": lambda a=analysis: chart_bundle(a), **explorer_actions(analysis)})
        limit = times.pop("chart")
        for action, ms in times.items():
            show(f"Explorer, {kernels} kernels: {action}", ms, "ms", limit)


if __name__ == "__main__":
    main()
