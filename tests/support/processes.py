"""Watches processes that are not our children."""

import time

import psutil


def assert_ends(process):
    deadline = time.monotonic() + 60
    try:
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, f"{process} is still running"
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass
