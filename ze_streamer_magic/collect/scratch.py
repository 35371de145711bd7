"""A run's private folder, which does not stay for good even if its process is killed."""

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

_PREFIX = "gpumetrics-"
# On a shared file system, one machine may not see another's locks.
_LOCK = f"in-use-on-{socket.gethostname()}"


class PrivateFolder:
    def __init__(self) -> None:
        _remove_abandoned_folders()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))  # only its owner may enter
        self._claim = (self.path / "claim").open("x")
        with suppress(OSError):  # Some file systems have no locks.
            _lock(self._claim)
            # Named only once it is held, so that no other process finds it free.
            Path(self._claim.name).rename(self.path / _LOCK)

    def close(self) -> None:
        with self._claim:
            shutil.rmtree(self.path, ignore_errors=True)


@cache
def _remove_abandoned_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+") as claim:
                    _lock(claim)
                    shutil.rmtree(folder)


def _lock(file: IO[str]) -> None:
    import fcntl  # not on Windows, which only opens recordings

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
