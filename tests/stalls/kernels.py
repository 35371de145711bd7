"""Kernels with real code, and the means to plant their stalls, for a process on a simulated GPU."""

import ctypes
import os
import subprocess
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

from tests.workloads import level_zero as raw

SOURCE = """\
__kernel void waves(__global float *x) {
    float sum = 0;
    for (int k = 0; k < x[0]; k++)
        sum += native_sin(x[k + get_global_id(0)]);
    x[get_global_id(0)] = sum;
}
__kernel void r(__global float *x) {
    float root = native_sqrt(x[get_global_id(0)]);
    x[get_global_id(0)] = root;
}
"""
# For each kernel, an instruction that only one line accounts for.
TELLTALES = {"waves": ("math.sin", 4), "r": ("math.sqt", 8)}
NATIVE = 1  # a ze_module_format_t


def plant(**spots):
    """For the launches from here on: `SbidStall=(offset, share)`."""
    rules = (f"0:{offset}:{reason}:{share}" for reason, (offset, share) in spots.items())
    os.environ["FAKE_I915_STALLS"] = ",".join(rules)


def compiled(device, folder, source=SOURCE, options="", model="bmg"):
    """The path of a module that ocloc built."""
    folder.mkdir(exist_ok=True)
    (folder / "kernels.cl").write_text(source)
    command = ["ocloc", "-q", "-file", "kernels.cl", "-device", model]
    command += ["-options", options] * bool(options)
    subprocess.run(command, cwd=folder, env=device.environment, check=True)
    return folder / f"kernels_{model}.bin"


class Kernel:
    """From a module of its own, on a raw Level Zero client."""

    def __init__(self, client, path, name):
        self.client, self.module = client, c_void_p()
        elf = ctypes.create_string_buffer(Path(path).read_bytes())
        self._name = ctypes.create_string_buffer(name.encode())
        module = raw.descriptor(
            raw.MODULE, "INPPP", NATIVE, len(elf) - 1, ctypes.addressof(elf), 0, 0
        )
        raw.call("zeModuleCreate", client.context, client.device, module, byref(self.module), None)
        self._create()

    def _create(self):
        entry = raw.descriptor(raw.KERNEL, "IP", 0, ctypes.addressof(self._name))
        self.handle = raw.create("zeKernelCreate", self.module, entry)
        raw.call("zeKernelSetGroupSize", self.handle, raw.GROUP_SIZE, 1, 1)
        raw.call("zeKernelSetArgumentValue", self.handle, 0, c_size_t(8), None)

    @property
    def address(self):
        name, address = b"zexKernelGetBaseAddress", c_uint64()
        function = raw.create("zeDriverGetExtensionFunctionAddress", self.client.driver, name)
        ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p)(function.value)(
            self.handle, byref(address)
        )
        return address.value

    def run(self):
        groups = (ctypes.c_uint32 * 3)(64, 1, 1)
        raw.call(
            "zeCommandListAppendLaunchKernel",
            self.client.handle,
            self.handle,
            groups,
            None,
            0,
            None,
        )
        self.client.synchronize()

    def renew_handle(self):
        raw.call("zeKernelDestroy", self.handle)
        self._create()

    def destroy(self):
        raw.call("zeKernelDestroy", self.handle)
        raw.call("zeModuleDestroy", self.module)


def address_of(kernel):
    """Of a pyopencl kernel, which refuses to pass on a vendor's own query."""
    get_info = ctypes.cast(kernel.int_ptr, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0][39]
    signature = ctypes.CFUNCTYPE(
        ctypes.c_int, c_void_p, ctypes.c_uint, c_size_t, c_void_p, c_void_p
    )
    address = c_uint64()
    assert not signature(get_info)(kernel.int_ptr, 0x10010, 8, byref(address), None)
    return address.value


def hot_spots(listing):
    """Each sampled offset and reason, with its share of the kernel's samples."""
    frame = listing.frame.set_index("offset")
    shares = 100 * frame.filter(like="Stall") / frame["samples"].sum()
    shares = shares.assign(Active=frame["active_pct"]).stack()
    return shares[shares > 0].to_dict()


def planted(launch, entry):
    """The same for a row of the truth log, of a kernel that was entered at the offset `entry`."""
    return {(entry + spot["offset"], spot["reason"]): spot["share"] for spot in launch["stalls"]}
