"""The recording file: a zip of one JSON index and a `.npy` for each column. No pickle."""

import json
import zlib
from io import BufferedReader
from math import prod
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib.format import read_array, read_array_header_1_0, read_magic, write_array
from numpy.typing import NDArray

from ..errors import GpuMetricsError
from .atomic import atomic_write
from .codec import decode, encode
from .model import Recording
from .validation import validate

SIGNATURE = b"PK\x03\x04"
FORMAT = "ze_streamer_magic recording"
VERSION = 1

MAX_BYTES = 8 * 2**30
MAX_INDEX_BYTES = 256 * 2**20

_INDEX = "recording.json"
_HEADER_BYTES = 2**9  # more than zip and .npy together put around a column
_NPY_VERSION = (1, 0)
_SMALL_COLUMN_BYTES = 2**17


def write_recording(recording: Recording, path: Path) -> None:
    columns: dict[str, NDArray[Any]] = {}

    def keep(column: NDArray[Any]) -> str:
        name = f"{len(columns)}.npy"
        columns[name] = column.astype(str) if column.dtype == object else column
        return name

    contents = encode(recording, keep)
    try:
        # A file that cannot be opened must not pass for saved work.
        validate(decode(contents, Recording, columns.__getitem__, "recording"))
    except ValueError as error:
        raise GpuMetricsError(
            f"Cannot write {path}: the recording is inconsistent ({error}). Save it as .csv."
        ) from error
    index = json.dumps({"format": FORMAT, "version": VERSION, "recording": contents})
    total = len(index) + sum(column.nbytes + _HEADER_BYTES for column in columns.values())
    _check_size(f"Cannot write {path}", total, len(index))
    with atomic_write(path) as file, ZipFile(file, "w", compresslevel=1) as archive:
        # Stored as it is, so that parsing it takes memory in proportion to the file.
        archive.writestr(ZipInfo(_INDEX), index)
        packed = unpacked = len(index)
        for name, column in columns.items():
            # What is written must never look like a zip bomb.
            may_shrink = unpacked + column.nbytes + _HEADER_BYTES <= _expansion_limit(packed)
            archive.compression = ZIP_DEFLATED if may_shrink and _shrinks(column) else ZIP_STORED
            with archive.open(name, "w", force_zip64=column.nbytes > 2**30) as member:
                write_array(member, column, version=_NPY_VERSION, allow_pickle=False)
            packed += archive.getinfo(name).compress_size
            unpacked += archive.getinfo(name).file_size


def read_recording(path: Path) -> Recording:
    with open_for_reading(path) as file:
        return recording_in(file, path)


def open_for_reading(path: Path) -> BufferedReader:
    try:
        return path.open("rb")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise GpuMetricsError(f"Cannot open {path}: {cause}.") from error


def recording_in(file: BinaryIO, path: Path) -> Recording:
    failure = f"Cannot open {path}"
    if not file.seekable():
        raise GpuMetricsError(f"{failure}: a recording cannot come from a pipe. Give its file.")
    try:
        file_bytes = file.seek(0, 2)
        _check_size(failure, file_bytes)
        with _archive(file, failure) as archive:
            _check_members(archive, file_bytes, failure)
            recording = _decoded(archive, failure)
        validate(recording)
    except GpuMetricsError:
        raise
    except MemoryError as error:
        raise GpuMetricsError(f"{failure}: it asks for more memory than is free.") from error
    # zipfile, zlib, json and numpy each have several ways to report bytes that make no sense.
    except Exception as error:
        raise GpuMetricsError(
            f"{failure}: the recording is damaged ({error!s:.200}). Copy or save it again."
        ) from error
    return recording


def _expansion_limit(file_bytes: int) -> int:
    return 128 * 2**20 + 32 * file_bytes


def _shrinks(column: NDArray[Any]) -> bool:
    """Deflate crawls through noisy counters and gains little, so long columns get a trial."""
    if column.nbytes <= _SMALL_COLUMN_BYTES:
        return True
    trial = b"".join(piece[:512].tobytes() for piece in np.array_split(column, 8))
    return len(zlib.compress(trial, 1)) * 8 <= len(trial)


def _check_size(failure: str, total_bytes: int, index_bytes: int = 0) -> None:
    for size, limit, content in (
        (total_bytes, MAX_BYTES, "data"),
        (index_bytes, MAX_INDEX_BYTES, "names and other text"),
    ):
        if size > limit:
            raise GpuMetricsError(
                f"{failure}: it is too large, with {size >> 20:,} MiB of {content} where the limit "
                f"is {limit >> 20:,} MiB. Profile a shorter run, or use a longer --period."
            )


def _archive(file: BinaryIO, failure: str) -> ZipFile:
    try:
        return ZipFile(file)
    except BadZipFile as error:
        raise GpuMetricsError(
            f"{failure}: it is truncated, or damaged at its end. Copy or save it again."
        ) from error


def _check_members(archive: ZipFile, file_bytes: int, failure: str) -> None:
    """Settles how much the archive can unpack to, before any of it is unpacked."""
    if _INDEX not in archive.namelist():
        raise GpuMetricsError(
            f"{failure}: it is a zip archive with no recording in it. "
            "Unpack it, or if it is a spreadsheet, save it as CSV."
        )
    members, index = archive.infolist(), archive.getinfo(_INDEX)
    unpacked = sum(member.file_size for member in members)
    _check_size(failure, unpacked, index.file_size)
    if unpacked > _expansion_limit(file_bytes):
        raise ValueError(f"{file_bytes:,} bytes claim to unpack to {unpacked:,}")
    methods = {member.compress_type for member in members}
    if index.compress_type != ZIP_STORED or not methods <= {ZIP_STORED, ZIP_DEFLATED}:
        raise ValueError("another program has repacked it")


def _decoded(archive: ZipFile, failure: str) -> Recording:
    index = json.loads(archive.read(_INDEX))
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise ValueError(f"{_INDEX} is not the index of a recording")
    version = index.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("it has no format version")
    if version > VERSION:
        raise GpuMetricsError(
            f"{failure}: a newer release wrote it, in format version {version}, and this one reads "
            f"up to version {VERSION}. Run: pip install --upgrade ze_streamer_magic"
        )
    unread = set(archive.namelist())

    def fetch(name: str) -> NDArray[Any]:
        # A column that could be named twice could fill any amount of memory.
        if name not in unread:
            raise ValueError(f"column {name} is missing")
        unread.remove(name)
        return _column(archive, name)

    return decode(index.get("recording"), Recording, fetch, "recording")


def _column(archive: ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as member:
        if read_magic(member) != _NPY_VERSION:
            raise ValueError(f"column {name} has an unknown layout")
        shape, _, dtype = read_array_header_1_0(member)
        # numpy would set aside whatever the header asks for.
        surplus = archive.getinfo(name).file_size - member.tell() - prod(shape) * dtype.itemsize
        if surplus:
            raise ValueError(
                f"column {name} is {'longer' if surplus > 0 else 'shorter'} than it says"
            )
    # zipfile compares the checksum on reaching the end, unless there was a seek.
    with archive.open(name) as member:
        column = read_array(member, allow_pickle=False)
    return column.astype(column.dtype.newbyteorder("="), copy=False)
