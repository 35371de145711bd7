"""The options of a profiled run, defined once for the magic, `profile()` and the shell."""

import argparse
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any

from .errors import OptionError

MODES = ("stream", "query", "stalls")
_NS_PER_UNIT = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_PERIOD_RANGE_NS = (10**3, 10**9)


def _option(default: Any, text: str, **argument: Any) -> Any:
    return field(default=default, metadata={"help": text, **argument})


def _switch(text: str) -> Any:
    return _option(False, text, action="store_true")


@dataclass(frozen=True)
class Options:
    device: str | int | None = _option(
        None,
        "sample only this GPU or tile (default: PTI_DEVICE_ID and PTI_SUB_DEVICE_ID, else all)",
        metavar="ID[.TILE]",
    )
    period: str | None = _option(
        None, "time between counter samples, such as 100us or 1ms", metavar="TIME"
    )
    group: str | None = _option(
        None, "the metric group to sample (default: ComputeBasic)", metavar="NAME"
    )
    mode: str = _option(
        "stream",
        "stream: sample by the clock; query: read counters around each launch; "
        "stalls: also sample where kernels stall",
        choices=MODES,
    )
    api: bool = _switch("also record the host's driver calls")
    lines: bool = _switch("attribute GPU time to the lines of the cell")
    repeat: int = _option(1, "run the cell N times", type=int, metavar="N")
    top: int | None = _option(None, "show only the N longest kernels", type=int, metavar="N")
    save: str | os.PathLike[str] | None = _option(
        None, "write FILE: .csv, .json (a trace), .html, or else a recording", metavar="FILE"
    )
    explore: bool = _switch("open the interactive explorer")
    quiet: bool = _switch("show no report")

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise OptionError(f"mode must be one of {', '.join(MODES)}, not {self.mode!r}.")
        for name in ("repeat", "top"):
            count = getattr(self, name)
            if count is not None and not (hasattr(count, "__index__") and count >= 1):
                raise OptionError(f"{name} must be a whole number of 1 or more, not {count!r}.")
        _ = self.period_ns, self.device_id

    @property
    def period_ns(self) -> int | None:
        """The period asked for. None leaves the choice to each back end."""
        if self.period is None:
            return None
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(\w+)", str(self.period).strip().lower())
        if not match or match[2] not in _NS_PER_UNIT:
            raise OptionError(f"period needs a number and a unit, as in 100us: {self.period!r}.")
        period_ns = float(match[1]) * _NS_PER_UNIT[match[2]]
        if not _PERIOD_RANGE_NS[0] <= period_ns <= _PERIOD_RANGE_NS[1]:
            raise OptionError(f"period must lie between 1us and 1s, not {self.period}.")
        return round(period_ns)

    @property
    def device_id(self) -> str | None:
        """The device asked for, here or by Intel's variables. None stands for all."""
        if self.device is not None:
            origin, text = "device", str(self.device)
        else:
            origin = "PTI_DEVICE_ID[.PTI_SUB_DEVICE_ID]"
            gpu, tile = os.environ.get("PTI_DEVICE_ID"), os.environ.get("PTI_SUB_DEVICE_ID")
            if not gpu and not tile:
                return None
            text = f"{gpu or 0}.{tile}" if tile else str(gpu)
        if not re.fullmatch(r"cpu|[0-9]{1,4}(\.[0-9]{1,4})?", text):
            raise OptionError(f"{origin} must look like 0, 0.1 or cpu, not {text!r}.")
        return text if text == "cpu" else ".".join(str(int(part)) for part in text.split("."))

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser, omit: Collection[str] = ()) -> None:
        for option in fields(cls):
            if option.name not in omit:
                parser.add_argument(f"--{option.name}", default=option.default, **option.metadata)

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> "Options":
        given = vars(arguments)
        return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})


def add_monitor_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `%gputop` and `gpumetrics top`."""

    def seconds(text: str) -> float:
        if not 0.1 <= float(text) <= 3600:
            raise argparse.ArgumentTypeError(f"must lie between 0.1 and 3600 seconds, not {text}")
        return float(text)

    parser.add_argument(
        "--interval", type=seconds, default=1.0, metavar="SECONDS", help="time between readings"
    )
    parser.add_argument("--once", action="store_true", help="show one reading, and end")
