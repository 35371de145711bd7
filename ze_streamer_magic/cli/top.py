"""`gpumetrics top`: watches the GPUs live."""

import argparse
import sys
from contextlib import closing

from ..errors import GpuMetricsError
from ..options import add_monitor_arguments

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_monitor_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    from ..collect.monitor import Monitor
    from ..views.document import as_text
    from ..views.monitor import monitor_blocks

    clear = _CLEAR_SCREEN if sys.stdout.isatty() and not arguments.once else ""
    with closing(Monitor(arguments.interval)) as monitor:
        for readings, notes in monitor:
            if not readings:
                raise GpuMetricsError("\n".join(notes))
            print(f"{clear}{as_text(monitor_blocks(readings, notes))}", flush=True)
            if arguments.once:
                return 0
            print()
    raise GpuMetricsError("The process that reads the sensors ended. Run: gpumetrics doctor")
