"""`gpumetrics info`: lists devices, metric groups and metrics."""

import argparse

from ..errors import OptionError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--group", metavar="NAME", help="list the metrics of this group")


def main(arguments: argparse.Namespace) -> int:
    from ..inventory import inventory

    found = inventory()
    if arguments.group is None:
        print(found)
        return 0
    metrics = found.metrics[found.metrics["group"].str.lower() == arguments.group.lower()]
    if metrics.empty:
        known = ", ".join(found.groups["group"].unique()) or "none. Run: gpumetrics doctor"
        raise OptionError(f"No device has a metric group {arguments.group!r}. There are: {known}")
    metrics = metrics.drop_duplicates("metric")
    width = metrics["metric"].str.len().max()
    for each in metrics.itertuples():
        print(f"{each.metric:{width}}  {each.unit:8}  {each.description}")
    return 0
