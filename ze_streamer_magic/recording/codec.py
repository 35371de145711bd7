"""Turns the model's dataclasses into JSON values and back, guided by their type annotations.

A field that is added to the model with a default needs no code here, and older files still open.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

_annotations = cache(get_type_hints)


def encode(value: Any, keep: Callable[[NDArray[Any]], str]) -> Any:
    """`keep` stores an array, and returns the name that stands for it."""
    if isinstance(value, np.ndarray):
        return keep(value)
    if isinstance(value, np.generic):
        value = value.item()
    if is_dataclass(value):
        return {field.name: encode(getattr(value, field.name), keep) for field in fields(value)}
    if isinstance(value, dict):
        return {key: encode(item, keep) for key, item in value.items()}
    if isinstance(value, list):
        return [encode(item, keep) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no NaN
    return value


def decode(value: Any, kind: Any, fetch: Callable[[str], NDArray[Any]], place: str) -> Any:
    """Raises ValueError, naming `place`, unless `value` is of type `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (optional,) = set(arguments) - {NoneType}
        return None if value is None else decode(value, optional, fetch, place)
    if origin is list and isinstance(value, list):
        return [decode(item, arguments[0], fetch, f"{place}[]") for item in value]
    if origin is dict and isinstance(value, dict):
        return {
            _printable(key): decode(item, arguments[1], fetch, f"{place}.{key:.40}")
            for key, item in value.items()
        }
    if origin is Literal and value in arguments:
        return value
    if _is_array(kind) and isinstance(value, str):
        return fetch(value)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return _instance(value, kind, fetch, place)
    return _scalar(value, kind, place)


def _is_array(kind: Any) -> bool:
    # NDArray is a plain alias in some versions of numpy, and a `type` statement in others.
    return get_origin(kind) is get_origin(NDArray[Any])


def _instance(value: dict[str, Any], kind: Any, fetch: Any, place: str) -> Any:
    given = {}
    for field in fields(kind):
        inner = f"{place}.{field.name}"
        if field.name in value:
            annotation = _annotations(kind)[field.name]
            given[field.name] = decode(value[field.name], annotation, fetch, inner)
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{inner} is missing")
    return kind(**given)


def _scalar(value: Any, kind: Any, place: str) -> Any:
    if kind is float and value is None:
        return math.nan
    if kind is float and type(value) in (int, float):
        return float(value)
    if type(value) is not kind:
        raise ValueError(f"{place} has the wrong type")
    if kind is int and abs(value) >= 2**62:
        raise ValueError(f"{place} is out of range")
    return _printable(value) if kind is str else value


def _printable(text: str) -> str:
    """JSON can spell half a surrogate pair, which no terminal or file accepts."""
    return text.encode(errors="replace").decode()
