"""What the user should know about the numbers: a few sentences, never one per kernel."""

from collections.abc import Sequence

from pandas import DataFrame

from ..recording.model import Recording
from .devices import DeviceWork
from .groups import Groups


def analysis_notes(
    recording: Recording, groups: Groups, devices: Sequence[DeviceWork], kernels: DataFrame
) -> list[str]:
    return []
