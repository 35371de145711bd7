"""`gpumetrics show`: prints a recording, or a file from Intel's tools."""

import argparse
import sys
from pathlib import Path

from ..errors import OptionError
from ..options import Options
from ..result import load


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
    # These import numpy and pandas, which --help should not wait for.
    from ..recording.loading import files_named
    from ..views.document import Remarks, as_text
    from ..views.export import check_destination
    from ..views.summary import PARTIAL

    options = Options.from_arguments(arguments)
    if options.save is not None:
        destination = Path(options.save).expanduser()
        check_destination(destination)
        if destination.resolve() in map(Path.resolve, files_named(arguments.files)):
            raise OptionError(f"{destination} is one of the files to show. Save to another.")
    profile = load(arguments.files)
    # First, so that a reader who stops early, such as `head`, does not prevent it.
    if options.save is not None:
        profile.save(options.save)
    print(profile.to_text(options.top), flush=True)
    if notes := [PARTIAL] * profile.partial + profile.notes:
        print(as_text([Remarks("note", notes)]), file=sys.stderr)
    return 0
