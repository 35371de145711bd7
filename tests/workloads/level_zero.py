"""A small raw Level Zero client. Its kernels are empty: the simulated GPU tells them apart by
their number of work-groups.

    from tests.workloads.level_zero import Client

    gpu = Client()
    gpu.launch("gemm", groups=64)
    gpu.synchronize()

A `Client` is an in-order immediate command list. `gpu.immediate_list()` and `gpu.regular_list()`
give further lists with the same methods.
"""

import ctypes
import functools
import struct
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

ENTRY_POINTS = ("plain", "arguments", "parameters", "cooperative", "indirect")
GROUP_SIZE = 32
FOREVER = c_uint64(2**64 - 1)

# Values of ze_structure_type_t, then of flags.
CONTEXT, QUEUE, LIST, POOL, EVENT = 0xD, 0xE, 0xF, 0x10, 0x11
DEVICE_MEMORY, HOST_MEMORY, MODULE, KERNEL = 0x15, 0x16, 0x1B, 0x1D
GPU_ONLY, ASYNCHRONOUS, QUEUE_IN_ORDER, LIST_IN_ORDER = 1, 2, 2, 8
HOST_VISIBLE, KERNEL_TIMESTAMP, HOST_SCOPE = 1, 4, 4


@functools.cache
def loader():
    return ctypes.CDLL("libze_loader.so.1")


def call(name, *arguments):
    result = getattr(loader(), name)(*arguments)
    if result:
        raise RuntimeError(f"{name} returned {result:#x}")


def create(name, *arguments):
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def handles(name, *arguments):
    count = c_uint32()
    call(name, *arguments, byref(count), None)
    found = (c_void_p * count.value)()
    call(name, *arguments, byref(count), found)
    return [c_void_p(handle) for handle in found]


def descriptor(structure_type, layout="", *fields):
    return struct.pack(f"IP{layout}0P", structure_type, 0, *fields)


def spirv(name):
    """A module with one empty kernel, so that no compiler front end is needed."""
    text = name.encode()
    words = struct.unpack(f"{len(text) // 4 + 1}I", text.ljust(len(text) // 4 * 4 + 4, b"\0"))
    void, signature, function, label, bound = range(1, 6)
    instructions = [
        (17, 4),  # OpCapability Addresses
        (17, 6),  # OpCapability Kernel
        (14, 2, 2),  # OpMemoryModel Physical64 OpenCL
        (15, 6, function, *words),  # OpEntryPoint Kernel
        (19, void),  # OpTypeVoid
        (33, signature, void),  # OpTypeFunction
        (54, void, function, 0, signature),  # OpFunction
        (248, label),  # OpLabel
        (253,),  # OpReturn
        (56,),  # OpFunctionEnd
    ]
    module = [0x07230203, 0x00010000, 0, bound, 0]
    for opcode, *operands in instructions:
        module += [(len(operands) + 1) << 16 | opcode, *operands]
    return struct.pack(f"{len(module)}I", *module)


class Event:
    """Pass it as `signal`, or as `wait` to hold a launch back until the host signals it."""

    def __init__(self, client, timestamps):
        flags = HOST_VISIBLE | (KERNEL_TIMESTAMP if timestamps else 0)
        pool = descriptor(POOL, "II", flags, 1)
        self._pool = create("zeEventPoolCreate", client.context, pool, 1, byref(client.device))
        event = descriptor(EVENT, "III", 0, HOST_SCOPE, HOST_SCOPE)
        self.handle = create("zeEventCreate", self._pool, event)

    def signal(self):
        call("zeEventHostSignal", self.handle)

    def synchronize(self):
        call("zeEventHostSynchronize", self.handle, FOREVER)

    def reset(self):
        call("zeEventHostReset", self.handle)

    def destroy(self):
        call("zeEventDestroy", self.handle)
        call("zeEventPoolDestroy", self._pool)


def _events(signal, wait):
    waits = (1, byref(wait.handle)) if wait else (0, None)
    return signal.handle if signal else None, *waits


class CommandList:
    def __init__(self, client, handle):
        self.client, self.handle = client, handle

    def launch(self, name, groups=64, *, via="plain", signal=None, wait=None):
        """Appends the kernel `name`, built on first use, through one of ENTRY_POINTS."""
        counts = (c_uint32 * 3)(groups, 1, 1)
        if via == "plain":
            function, shape = "Kernel", [counts]
        elif via == "cooperative":
            function, shape = "CooperativeKernel", [counts]
        elif via == "parameters":
            function, shape = "KernelWithParameters", [counts, None]
        elif via == "arguments":
            by_value = _Triple(groups, 1, 1), _Triple(GROUP_SIZE, 1, 1)
            function, shape = "KernelWithArguments", [*by_value, (c_void_p * 1)(), None]
        elif via == "indirect":
            memory = self.client.allocate(ctypes.sizeof(counts), on="host")
            ctypes.memmove(memory, counts, ctypes.sizeof(counts))
            function, shape = "KernelIndirect", [memory]
        else:
            raise ValueError(f"via must be one of {ENTRY_POINTS}")
        self._append(f"Launch{function}", self.client.kernel(name), *shape, *_events(signal, wait))

    def copy(self, size=4096, *, source="host", target="device", signal=None, wait=None):
        buffers = self.client.allocate(size, on=target), self.client.allocate(size, on=source)
        self._append("MemoryCopy", *buffers, c_size_t(size), *_events(signal, wait))

    def fill(self, size=4096, *, signal=None, wait=None):
        memory, pattern = self.client.allocate(size), (b"\0\0\0\0", c_size_t(4))
        self._append("MemoryFill", memory, *pattern, c_size_t(size), *_events(signal, wait))

    def destroy(self):
        call("zeCommandListDestroy", self.handle)

    def _append(self, command, *arguments):
        call(f"zeCommandListAppend{command}", self.handle, *arguments)


class _Triple(ctypes.Structure):
    _fields_ = [(axis, c_uint32) for axis in "xyz"]


def _queue_descriptor(flags=0):
    return descriptor(QUEUE, "IIIII", 0, 0, flags, ASYNCHRONOUS, 0)


class ImmediateList(CommandList):
    def __init__(self, client, in_order=True):
        queue = _queue_descriptor(QUEUE_IN_ORDER if in_order else 0)
        handle = create("zeCommandListCreateImmediate", client.context, client.device, queue)
        super().__init__(client, handle)

    def synchronize(self):
        call("zeCommandListHostSynchronize", self.handle, FOREVER)


class RegularList(CommandList):
    """Records commands, which each `execute` submits to the list's own queue."""

    def __init__(self, client, in_order=True):
        place = client.context, client.device
        commands = descriptor(LIST, "II", 0, LIST_IN_ORDER if in_order else 0)
        super().__init__(client, create("zeCommandListCreate", *place, commands))
        self.queue = create("zeCommandQueueCreate", *place, _queue_descriptor())
        self._closed = False

    def execute(self):
        if not self._closed:
            call("zeCommandListClose", self.handle)
            self._closed = True
        call("zeCommandQueueExecuteCommandLists", self.queue, 1, byref(self.handle), None)

    def synchronize(self):
        call("zeCommandQueueSynchronize", self.queue, FOREVER)

    def destroy(self):
        super().destroy()
        call("zeCommandQueueDestroy", self.queue)


class Client(ImmediateList):
    """A context on the GPU with the given index."""

    def __init__(self, device=0):
        call("zeInit", GPU_ONLY)
        gpus = [(d, gpu) for d in handles("zeDriverGet") for gpu in handles("zeDeviceGet", d)]
        self.driver, self.device = gpus[device]
        self.context = create("zeContextCreate", self.driver, descriptor(CONTEXT, "I", 0))
        self._kernels = {}
        super().__init__(self)

    def immediate_list(self, in_order=True):
        return ImmediateList(self, in_order)

    def regular_list(self, in_order=True):
        return RegularList(self, in_order)

    def event(self, timestamps=False):
        return Event(self, timestamps)

    def kernel(self, name):
        """The kernel's handle. Call it beforehand to keep compilation out of a measurement."""
        if name not in self._kernels:
            code = ctypes.create_string_buffer(spirv(name))
            text = ctypes.create_string_buffer(name.encode())
            source = descriptor(MODULE, "INPPP", 0, len(code) - 1, ctypes.addressof(code), 0, 0)
            module = c_void_p()
            call("zeModuleCreate", self.context, self.device, source, byref(module), None)
            entry = descriptor(KERNEL, "IP", 0, ctypes.addressof(text))
            kernel = create("zeKernelCreate", module, entry)
            call("zeKernelSetGroupSize", kernel, GROUP_SIZE, 1, 1)
            self._kernels[name] = kernel, module
        return self._kernels[name][0]

    def destroy_kernel(self, name):
        kernel, module = self._kernels.pop(name)
        call("zeKernelDestroy", kernel)
        call("zeModuleDestroy", module)

    def allocate(self, size, on="device"):
        """Memory on the "device" or the "host", kept until the process ends."""
        extent = c_size_t(size), c_size_t(64)
        if on == "host":
            return create("zeMemAllocHost", self.context, descriptor(HOST_MEMORY, "I", 0), *extent)
        memory = descriptor(DEVICE_MEMORY, "II", 0, 0)
        return create("zeMemAllocDevice", self.context, memory, *extent, self.device)
