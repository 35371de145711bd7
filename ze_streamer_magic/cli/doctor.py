"""`gpumetrics doctor`: says what stands in the way of profiling, and how to fix it."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hardware",
        action="store_true",
        help="also run kernels on an Intel GPU, and report whether it behaves as the simulated "
        "one on which this package is tested",
    )
    parser.epilog = "The exit status is 1 if there is a problem."


def main(arguments: argparse.Namespace) -> int:
    from ..collect.checkup import check_machine
    from ..inventory import checkup_text, finding_text

    checkup = check_machine()
    print(checkup_text(checkup), flush=True)
    findings = list(checkup.findings)
    if arguments.hardware:
        from ..hardware_check import check_hardware

        for finding in check_hardware():
            print(finding_text(finding), flush=True)
            findings.append(finding)
    return 0 if all(finding.ok for finding in findings) else 1
