"""Every feature through the magic, Python and the shell, on a small and a large workload.

The workloads are drawn anew each time, unless a seed is given. Each figure is the seconds that the
profiler adds to the workload, until its result is there. Collection runs on the simulated GPU.
"""

import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.notebook import Kernel
from tests.support.simulator import SimulatedGpu

SIZES = {"small": (5, 200), "large": (60, 60_000)}  # kernels, launches
COLLECTING = {
    "default": {},
    "--api": {"api": True},
    "--lines": {"lines": True},
    "--mode stalls": {"mode": "stalls"},
    "--mode query": {"mode": "query"},
    "--save": {"save": "run.gpumetrics"},
}
# What follows a run: as Python, and where there is one as a command.
AFTERWARDS = {
    "load and print": ("z.load('run.gpumetrics').to_text()", "show run.gpumetrics"),
    **{
        f"export .{kind}": (f"p.save('out.{kind}')", f"show run.gpumetrics --save out.{kind}")
        for kind in ("csv", "json", "html")
    },
    "launches and samples": ("p.launches, p.samples", None),
    "plot": ("p.plot()", None),
    "explore": ("p.explore()", None),
    "compare": ("z.compare(p, p)", None),
}
MACHINE = {
    "--help": (None, "--help"),
    "info": ("%gpuinfo", "info"),
    "top": ("%gputop --once", "top --once"),
}
WORKLOAD = """
from tests.workloads.level_zero import Client
import random
client, draw = Client(), random.Random({seed})
steps = [(f"op_{{kind}}", 1 + kind % 12) for kind in draw.choices(range({kernels}), k=100)]
for name, _ in steps: client.kernel(name)
def work():
    for _ in range({launches} // 100):
        for step in steps: client.launch(*step)
        client.synchronize()
"""


def timed(action, *arguments, **options):
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def row(title, *seconds):
    cells = [f"{each:10.2f}" if each is not None else f"{'':10}" for each in seconds]
    print(f"{title:24}{''.join(cells)}", flush=True)


class Bench:
    def __init__(self, folder, device, kernel):
        self._folder, self._device, self._kernel = folder, device, kernel

    def cell(self, code, less=0.0):
        return code and timed(self._run_cell, code) - less

    def shell(self, arguments, less=0.0):
        if arguments:
            return self.program("-m", "ze_streamer_magic", *arguments.split()) - less
        return None

    def program(self, *arguments):
        return timed(self._device.run, [sys.executable, *arguments], cwd=self._folder, check=True)

    def _run_cell(self, code):
        reply = self._kernel.run(code)
        assert reply.status == "ok", reply.tracebacks


def measure_size(bench, folder, workload):
    (folder / "work.py").write_text(f"{workload}work()")
    bench.cell(f"{workload}work()")
    bare_cell_s, bare_program_s = bench.cell("work()"), bench.program("work.py")
    row("the workload itself", bare_cell_s, bare_cell_s, bare_program_s)
    for title, options in COLLECTING.items():
        flags = " ".join(f"--{k}" if v is True else f"--{k} {v}" for k, v in options.items())
        command = None if "lines" in options else f"run {flags} {sys.executable} work.py"
        row(
            title,
            bench.cell(f"%%gpumetrics {flags}\nwork()", bare_cell_s),
            bench.cell(
                f"with z.profile(quiet=True, **{options}) as p: work()\np.kernels;", bare_cell_s
            ),
            bench.shell(command, bare_program_s),
        )
    for title, (code, command) in AFTERWARDS.items():
        row(title, None, bench.cell(code), bench.shell(command))


def main(folder, seed):
    draw = random.Random(seed)
    rules = ",".join(
        f"{groups}:{draw.randint(5, 120)}:{draw.randint(5, 60)}:{draw.randint(5, 35)}:10"
        for groups in range(1, 13)
    )
    device = SimulatedGpu(folder, "bmg", kernels=rules, truth="/dev/null")
    folder = folder / "notebook"
    folder.mkdir()
    with closing(Kernel(folder, device.environment)) as kernel:
        bench = Bench(folder, device, kernel)
        bench.cell("import ze_streamer_magic as z\n%load_ext ze_streamer_magic")
        bench.cell("%%gpumetrics\npass")
        print(f"{f'Seed {seed}':24}{'magic':>10}{'Python':>10}{'shell':>10}")
        for title, (code, command) in MACHINE.items():
            row(title, bench.cell(code), None, bench.shell(command))
        for size, (kernels, launches) in SIZES.items():
            print(f"-- {size}: {launches:,} launches of up to {kernels} kernels")
            workload = WORKLOAD.format(seed=seed, kernels=kernels, launches=launches)
            measure_size(bench, folder, workload)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else random.randrange(10**6))
