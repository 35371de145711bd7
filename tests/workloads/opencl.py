"""A pyopencl client with a few kernels, on the first device that the loader lists."""

import warnings

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void add(global uint *x, uint n) { x[get_global_id(0)] += n; }
kernel void times(global uint *x, uint n) { x[get_global_id(0)] *= n; }
kernel void spin(global uint *x, uint n)
{
    uint value = x[get_global_id(0)];
    for (uint i = 0; i < n; i++)
        value = value * value + i;
    x[get_global_id(0)] = value;
}
"""
GROUP, LENGTH = 16, 4096
PROFILING = cl.command_queue_properties.PROFILING_ENABLE
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class Client:
    def __init__(self, properties=0, names=(), device=0):
        """Each of `names` becomes one more kernel."""
        more = [f"kernel void {name}(global uint *x, uint n) {{ *x = n; }}" for name in names]
        devices = [each for platform in cl.get_platforms() for each in platform.get_devices()]
        self.context = cl.Context([devices[device]])
        self.queue = cl.CommandQueue(self.context, properties=properties)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            self.program = cl.Program(self.context, SOURCE + "\n".join(more)).build()
        self.kernels = {kernel.function_name: kernel for kernel in self.program.all_kernels()}
        for kernel in self.kernels.values():
            kernel.set_scalar_arg_dtypes([None, np.uint32])
        self.buffer = self.new_buffer()

    def new_buffer(self):
        zeros = np.zeros(LENGTH, np.uint32)
        return cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros)

    def launch(self, name, n=1, groups=1, buffer=None, queue=None, **options):
        size = (groups * GROUP,)
        queue, buffer = queue or self.queue, buffer or self.buffer
        return self.kernels[name](queue, size, (GROUP,), buffer, n, **options)

    def read(self):
        """The buffer's first value."""
        values = np.empty(LENGTH, np.uint32)
        cl.enqueue_copy(self.queue, values, self.buffer)
        return int(values[0])
