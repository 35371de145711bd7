"""Opens recordings and the files of Intel's tools, whatever they are called."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import GpuMetricsError
from .file import SIGNATURE, open_for_reading, recording_in
from .join import join
from .model import Recording

FilePath = str | os.PathLike[str]


def load_recording(paths: Iterable[FilePath]) -> Recording:
    """One file as it is, or several joined by rank. A path may be a glob."""
    files = _files(paths)
    if not files:
        raise GpuMetricsError("No file to open. Give the path of a recording.")
    recordings, are_ours = zip(*map(_read, files), strict=True)
    if len(recordings) == 1:
        return recordings[0]
    if len(recordings) == 2 and not any(are_ours):
        from .readers import as_one_run

        return as_one_run(*recordings) or join(recordings)
    return join(recordings)


def _files(paths: Iterable[FilePath]) -> list[Path]:
    """Each file once, so that none is counted twice."""
    matches = [match for path in paths for match in _matches(os.path.expanduser(path))]  # noqa: PTH111
    return list({os.path.realpath(match): Path(match) for match in matches}.values())


def _matches(pattern: str) -> list[str]:
    if os.path.lexists(pattern):
        return [pattern]
    # The name that was given to --save finds the files that it made.
    wildcards = pattern.replace("{rank}", "[0-9]*")
    if wildcards == glob.escape(pattern):
        return [pattern]
    matches = list(filter(os.path.isfile, glob.glob(wildcards, recursive=True)))  # noqa: PTH207
    if not matches:
        raise GpuMetricsError(f"No file matches {pattern}.")
    return sorted(matches, key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name))


def _read(path: Path) -> tuple[Recording, bool]:
    """What the file holds, and whether it is in our own format."""
    with open_for_reading(path) as file:
        if file.peek(len(SIGNATURE)).startswith(SIGNATURE):
            return recording_in(file, path), True
        # Only these readers need pandas.
        from .readers import read_text_file

        return read_text_file(file, path), False
