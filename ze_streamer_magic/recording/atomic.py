"""Writes a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import GpuMetricsError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    try:
        if _is_stream(path):
            with path.open("wb") as file:
                yield file
        else:
            with _replacing(Path(os.path.realpath(path))) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GpuMetricsError(
            f"Cannot write {path}: {error.strerror or error}. Save it somewhere else."
        ) from error


def write_obstacle(path: Path) -> str | None:
    """Why `path` cannot be written, as far as that shows without trying."""
    try:
        target = Path(os.path.realpath(path))
        if target.is_dir():
            return "it is a folder"
        if path.exists() and not os.access(path, os.W_OK):
            return "it is read-only"
        if _is_stream(path):
            return None
        if not target.parent.is_dir():
            return f"there is no folder {target.parent}"
        if not os.access(target.parent, os.W_OK | os.X_OK):
            return f"you may not create files in {target.parent}"
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, must be written to and never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    if obstacle := write_obstacle(target):
        raise OSError(obstacle)
    kept_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    # A private file's next version is private from its first byte.
    mode = 0o666 if kept_mode is None else 0o600
    draft = target.with_name(f".gpumetrics-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            # Some file systems report a full disk only now.
            os.fsync(file.fileno())
        if kept_mode is not None:
            draft.chmod(kept_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
