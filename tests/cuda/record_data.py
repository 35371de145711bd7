"""Records tests/data/cuda on an NVIDIA GPU: python -m tests.cuda.record_data FOLDER"""

import ctypes
import sys
import time
from pathlib import Path

import cupy
import numpy as np

from tests.cuda import workloads
from ze_streamer_magic.backends.cuda.binding import ffi
from ze_streamer_magic.backends.cuda.files import find_cupti
from ze_streamer_magic.backends.cuda.source import CudaCounters
from ze_streamer_magic.backends.cuda.tracer import CudaTracer
from ze_streamer_magic.options import Options

KINDS, KERNEL_KIND, NAME_AT = (10, 1, 2, 4, 5), 10, 104
POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t


def record(folder):
    step, host = workloads.known_kernels(), np.ones(1000, "u1")
    device = cupy.empty(1000, "u1")
    step()
    cupy.cuda.Device().synchronize()
    source = CudaCounters()
    stream = source.open(source.devices[0], Options(period="500us"), folder)
    cupti, buffer, used = ctypes.CDLL(find_cupti()), np.zeros(2**16, "u1"), []

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(POINTER), ctypes.POINTER(SIZE), ctypes.POINTER(SIZE))
    def lend(address, size, most):
        address[0], size[0], most[0] = buffer.ctypes.data, len(buffer), 0

    @ctypes.CFUNCTYPE(None, POINTER, ctypes.c_uint32, POINTER, SIZE, SIZE)
    def take_back(context, queue, address, size, valid):
        used.append(valid)

    cupti.cuptiActivityRegisterCallbacks(lend, take_back)
    for kind in KINDS:
        cupti.cuptiActivityEnable(kind)
    stream.read()
    device.data.memset(0, 1000)
    device.set(host)
    step()
    device.get()
    for kind in KINDS:
        cupti.cuptiActivityDisable(kind)
    cupti.cuptiActivityFlushAll(1)
    time.sleep(0.002)
    samples = stream._decode()

    (valid,) = used
    place, offsets, names = POINTER(), [], []
    while not cupti.cuptiActivityGetNextRecord(
        POINTER(buffer.ctypes.data), SIZE(valid), ctypes.byref(place)
    ):
        offsets.append(place.value - buffer.ctypes.data)
        if ctypes.c_uint32.from_address(place.value).value == KERNEL_KIND:
            names.append(ctypes.c_char_p.from_address(place.value + NAME_AT).value)
    np.savez_compressed(
        folder / "activity.npz", buffer=buffer[:valid], offsets=offsets, names=names
    )
    np.savez_compressed(
        folder / "samples.npz",
        image=np.frombuffer(ffi.buffer(stream._image), "u1"),
        samples=samples,
        edges=stream._edges(samples),
    )
    stream.close()
    stream.wait_until_released()


def record_stalls(folder):
    step = workloads.known_kernels()
    cupy.cuda.Device().synchronize()
    tracer = CudaTracer(Options(mode="stalls"), folder)
    tracer.start()
    step()
    cupy.cuda.Device().synchronize()
    tracer.stop()
    for path in list(folder.glob("cuda-*-*")):
        path.replace(path.with_stem("cuda-stalls"))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
    record_stalls(Path(sys.argv[1]))
