"""Pure functions of a recording, which know no vendor."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, Series

from ..recording.model import Recording
from .devices import DeviceWork, analyse_devices
from .event_tables import launch_table, sample_table
from .groups import Groups, group_launches
from .kernel_table import kernel_table
from .notes import analysis_notes
from .readings import kernel_readings, run_readings


class Analysis:
    """A recording and the frames that follow from it, each computed once."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @cached_property
    def kernels(self) -> DataFrame:
        kernels = kernel_table(self.recording, self._groups, self._devices)
        kernels["reading"] = Series(kernel_readings(self.recording, kernels), kernels.index, str)
        return kernels

    @cached_property
    def readings(self) -> list[str]:
        """What most likely held the run back, in a few sentences."""
        return run_readings(self.recording, self.kernels, self._devices)

    @cached_property
    def kernel_rows(self) -> NDArray[np.int32]:
        """For each of the recording's launches, its row in `kernels`; -1 if it is left out."""
        return np.where(self._groups.counted, self._groups.of_launch, np.int32(-1))

    @cached_property
    def launches(self) -> DataFrame:
        """Row for row the recording's launches."""
        return launch_table(self.recording, self._groups, self._devices)

    @cached_property
    def samples(self) -> DataFrame:
        return sample_table(self.recording)

    @cached_property
    def notes(self) -> list[str]:
        """The recording's notes, then what the analysis found."""
        found = analysis_notes(self.recording, self._groups, self._devices, self.kernels)
        return [*self.recording.notes, *found]

    @cached_property
    def _groups(self) -> Groups:
        return group_launches(self.recording)

    @cached_property
    def _devices(self) -> list[DeviceWork]:
        return analyse_devices(self.recording, self._groups)
