"""`gpumetrics demo`: profiles three example kernels on the best device here."""

import argparse
import sys
from dataclasses import asdict, replace
from pathlib import Path

from ..errors import OptionError
from ..options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if a kernel's result is wrong."
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument(
        "--chart",
        default="gpumetrics-demo.png",
        metavar="FILE",
        help="where to save the chart: .png, .svg or .pdf (default: %(default)s)",
    )
    parser.add_argument(
        "--no-check", action="store_true", help="do not compare the kernels' results with numpy's"
    )
    Options.add_arguments(parser, omit=vars(Options()).keys() - {"period", "group", "save"})


def main(arguments: argparse.Namespace) -> int:
    # These import numpy, which --help should not wait for.
    from ..demo import RECORDING, NoDevice, example_kernels
    from ..profiler import profile
    from ..result import load
    from ..views.export import check_destination

    options, chart = Options.from_arguments(arguments), Path(arguments.chart).expanduser()
    if chart.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(f"The chart's name must end in .png, .svg or .pdf, unlike {chart}.")
    for path in filter(None, [chart, options.save]):
        check_destination(Path(path).expanduser())

    try:
        kernels = example_kernels(cpu=arguments.cpu)
    except NoDevice as error:
        print(error, end="\n\n", file=sys.stderr, flush=True)
        recorded = load(RECORDING)
        print("Nothing was measured here. This is a bundled recording from another machine:\n")
        print(recorded)
        recorded.save(chart)
        print(f"\nSaved the chart of that recording to {chart}")
        return 0

    print(f"Running a GEMM, a memory-bound kernel and an under-filled one on {kernels.device}\n")
    device = "cpu" if kernels.is_cpu else None
    with profile(**asdict(replace(options, device=device, save=None))) as measured:
        kernels.run()
    print()
    for file, what in ((chart, "chart"), (options.save, "profile")):
        if file:
            measured.save(file)
            print(f"Saved the {what} to {file}", flush=True)
    if arguments.no_check:
        print("The kernels' results were not checked.")
    else:
        kernels.check()
        print("All three results equal numpy's.")
    return 0
