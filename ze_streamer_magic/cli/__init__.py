"""The `gpumetrics` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import GpuMetricsError, OptionError

COMMANDS = {
    "demo": "profile three example kernels on the best device here",
    "run": "profile a whole program",
    "show": "print a recording, or a file from Intel's tools",
    "info": "list devices, metric groups and metrics",
    "doctor": "check what stands in the way of profiling",
    "top": "watch the GPUs live",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal without "µ"
    parser = argparse.ArgumentParser(
        prog="gpumetrics", description="Each GPU kernel's time and hardware counters."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary.capitalize())
        # Only the chosen command is imported, which keeps --help quick.
        if name in argv[:1]:
            command = import_module(f".{name}", __name__)
            command.add_arguments(subparser)
    arguments = parser.parse_args(argv)
    try:
        return int(command.main(arguments))
    except GpuMetricsError as error:
        print(f"gpumetrics: {error}", file=sys.stderr)
        return 2 if isinstance(error, OptionError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
