"""Tracers and counter sources, one package per vendor interface."""

from functools import cache
from importlib import import_module

from .base import Backend

# Devices are numbered in this order.
NAMES = ("level_zero", "cuda", "opencl", "cpu")


@cache
def backend_named(name: str) -> Backend:
    return import_module(f".{name}", __name__).BACKEND


def all_backends() -> list[Backend]:
    return [backend_named(name) for name in NAMES]


def present_backends() -> list[Backend]:
    return [backend for backend in all_backends() if backend.absence() is None]
