"""`gpumetrics doctor`: says what stands in the way of profiling, and how to fix it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if there is a problem."


def main(arguments: argparse.Namespace) -> int:
    from ..collect.checkup import check_machine
    from ..inventory import checkup_text

    checkup = check_machine()
    print(checkup_text(checkup))
    return 0 if all(finding.ok for finding in checkup.findings) else 1
