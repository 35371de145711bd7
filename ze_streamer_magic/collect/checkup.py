"""Tries each thing that profiling needs, in processes of its own, and lists what it finds."""

import json
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import asdict, dataclass, field

from ..backends import all_backends, backend_named
from ..backends.base import Backend, Finding
from ..errors import describe
from ..options import Options
from ..recording.merge import merge
from ..recording.model import Device, Metric, Recording
from .sampler import PYTHON_PATIENCE_S, Sampler, child_environment


@dataclass
class Checkup:
    devices: list[Device] = field(default_factory=list)
    groups: dict[str, dict[str, list[Metric]]] = field(default_factory=dict)  # by device UUID
    findings: list[Finding] = field(default_factory=list)
    absences: list[str] = field(default_factory=list)


def check_machine() -> Checkup:
    checkup = Checkup()
    for backend in all_backends():
        if absence := backend.absence():
            checkup.absences.append(absence)
            continue
        try:
            _check_counters(backend, checkup)
        except Exception as error:
            checkup.findings.append(Finding(f"{backend.title} counters", False, describe(error)))
        checkup.findings += _tracing_findings(backend)
    checkup.absences = list(dict.fromkeys(checkup.absences))
    if not checkup.findings:
        checkup.findings.append(Finding("Devices", False, "There is nothing here to profile."))
    return checkup


def _check_counters(backend: Backend, checkup: Checkup) -> None:
    variables = backend.sampler_environment(Options())
    if variables is None:
        return
    with closing(Sampler(backend, variables)) as sampler:
        parts = [Recording(devices=checkup.devices), Recording(devices=sampler.devices)]
        known = len(checkup.devices)
        checkup.devices = merge(parts).devices
        for device in checkup.devices[known:]:
            try:
                checkup.groups[device.uuid] = sampler.groups(device)
                problems = _try_streaming(sampler, device)
            except Exception as error:
                problems = [describe(error)]
            text = "\n".join(problems) or f"{device.name} delivers samples"
            checkup.findings.append(Finding(f"Counters of device {device.id}", not problems, text))


def _try_streaming(sampler: Sampler, device: Device) -> list[str]:
    with tempfile.TemporaryDirectory() as spool:
        started = sampler.ask("start", uuids=[device.uuid], options={}, spool=spool)
        return started["problems"] + sampler.ask("stop", until_ns=0)["failures"]


def _tracing_findings(backend: Backend) -> list[Finding]:
    with tempfile.NamedTemporaryFile("r") as answer:
        try:
            subprocess.run(
                [sys.executable, "-m", __name__, backend.name, answer.name],
                env=child_environment(),
                cwd="/",
                capture_output=True,
                timeout=PYTHON_PATIENCE_S,
                check=True,
            )
        except subprocess.SubprocessError as error:
            output = (getattr(error, "stderr", None) or b"").decode(errors="replace")
            text = "\n".join(
                ["Its libraries crashed or hung in a trial.", *output.splitlines()[-1:]]
            )
            return [Finding(f"{backend.title} tracing", False, text)]
        return [Finding(**finding) for finding in json.load(answer)]


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:  # noqa: PTH123
        json.dump(list(map(asdict, backend_named(sys.argv[1]).tracing_findings())), file)
