"""`gpumetrics show`: prints a recording, or a file from Intel's tools."""

import argparse
import sys
from pathlib import Path

from ..options import Options
from ..result import load
from ..views.export import check_destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a recording, or the output of ze_metric_streamer, cl_gpu_metrics, unitrace or the "
        "OpenCL intercept layer; several files, or a glob, are joined by rank",
    )
    Options.add_arguments(parser, omit=vars(Options()).keys() - {"top", "save"})


def main(arguments: argparse.Namespace) -> int:
    options = Options.from_arguments(arguments)
    if options.save is not None:
        check_destination(Path(options.save).expanduser())
    profile = load(arguments.files)
    # First, so that a reader who stops early, such as `head`, does not prevent it.
    if options.save is not None:
        profile.save(options.save)
    print(profile.to_text(options.top), flush=True)
    for note in profile.notes:
        print(f"Note: {note}", file=sys.stderr)
    return 0
