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
    patterns = [os.path.expanduser(path) for path in paths]  # noqa: PTH111
    files = files_named(patterns)
    if not files:
        raise GpuMetricsError("No file to open. Give the path of a recording.")
    recordings, are_ours = zip(*map(_read, files), strict=True)
    # A job's table has its rank column however few ranks it had.
    is_job = recordings[0].rank is not None and any(map(_is_glob, patterns))
    if len(recordings) == 1 and not is_job:
        return recordings[0]
    if len(recordings) == 2 and not any(are_ours):
        from .readers import as_one_run

        return as_one_run(*recordings) or join(recordings)
    return join(recordings)


def files_named(patterns: list[str]) -> list[Path]:
    """Each file once, so that none is counted twice."""
    matches = [match for pattern in patterns for match in _matches(pattern)]
    return list({os.path.realpath(match): Path(match) for match in matches}.values())


def _is_glob(pattern: str) -> bool:
    return bool(re.search(r"[*?[]|\{rank\}", pattern)) and not os.path.lexists(pattern)


def _matches(pattern: str) -> list[str]:
    if not _is_glob(pattern):
        return [pattern]
    # The name that was given to --save finds the files that it made.
    wildcards = pattern.replace("{rank}", "[0-9]*")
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
