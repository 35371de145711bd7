"""What `%gpuinfo`, `gpumetrics info` and `gpumetrics doctor` show."""

import textwrap
from html import escape
from typing import Any

from pandas import DataFrame

from .backends.base import Finding
from .collect.checkup import Checkup, check_machine


class Inventory:
    """This machine's `devices`, their metric `groups` and `metrics`, and the `findings`."""

    def __init__(self, checkup: Checkup) -> None:
        self._checkup = checkup
        groups = [
            (device.id, group, metrics)
            for device in checkup.devices
            for group, metrics in checkup.groups.get(device.uuid, {}).items()
        ]
        self.devices = DataFrame(
            [(device.id, device.name, device.uuid) for device in checkup.devices],
            columns=["device", "name", "uuid"],
        ).set_index("device")
        self.groups = DataFrame(
            [(device, group, len(metrics)) for device, group, metrics in groups],
            columns=["device", "group", "metrics"],
        )
        self.metrics = DataFrame(
            [
                (device, group, metric.name, metric.unit, metric.combine, metric.description)
                for device, group, metrics in groups
                for metric in metrics
            ],
            columns=["device", "group", "metric", "unit", "combine", "description"],
        )
        self.findings = DataFrame(
            [(finding.subject, finding.ok, finding.text) for finding in checkup.findings],
            columns=["subject", "ok", "text"],
        )

    def __repr__(self) -> str:
        tables = [frame.to_string(index=False) for frame in self._shown_frames()]
        return "\n\n".join([*tables, checkup_text(self._checkup)])

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        tables = "".join(frame.to_html(index=False) for frame in self._shown_frames())
        findings = f'<pre style="white-space:pre-wrap">{escape(checkup_text(self._checkup))}</pre>'
        hint = (
            "<p>For each metric: <code>info = %gpuinfo</code>, then <code>info.metrics</code></p>"
        )
        return {"text/plain": repr(self), "text/html": tables + findings + hint * bool(tables)}

    def _shown_frames(self) -> list[DataFrame]:
        return [frame for frame in (self.devices.reset_index(), self.groups) if len(frame)]


def inventory() -> Inventory:
    return Inventory(check_machine())


def checkup_text(checkup: Checkup) -> str:
    absences = [f"[absent]  {text}" for text in checkup.absences]
    return "\n".join([*map(finding_text, checkup.findings), *absences])


def finding_text(finding: Finding) -> str:
    text = textwrap.indent(f"{finding.subject}: {finding.text}", " " * 10).lstrip()
    return f"{'[ok]' if finding.ok else '[problem]':10}{text}"
