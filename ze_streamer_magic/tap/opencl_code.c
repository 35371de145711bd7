/* Catches each kernel's code and address at its first launch on an Intel GPU. */
#include "opencl.h"

#include <stdlib.h>

/* In no Khronos header. */
enum { CL_KERNEL_BINARY_PROGRAM_INTEL = 0x407D, CL_KERNEL_BINARY_GPU_ADDRESS_INTEL = 0x10010 };

static void *loads;

static bool is_new(const struct device *device, word kernel, const char *name, uint64_t address)
{
    size_t size = 0;
    void *code = opencl_get_whole(device->runtime, clGetKernelInfo_SLOT, kernel,
                                  CL_KERNEL_BINARY_PROGRAM_INTEL, &size);
    bool answer = tap_is_new_load(&loads, device->handle, name, address, code, code ? size : 0);
    free(code);
    return answer;
}

void opencl_forget_code(void)
{
    tap_forget_loads(&loads);
}

void opencl_catch_code(const struct device *device, word kernel, const char *name)
{
    const struct runtime *runtime = device->runtime;
    uint64_t address = 0;
    word program = 0;
    if (!OPENCL_GET(runtime, clGetKernelInfo, kernel, CL_KERNEL_BINARY_GPU_ADDRESS_INTEL, address) ||
        !is_new(device, kernel, name, address) ||
        !OPENCL_GET(runtime, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM, program))
        return;
    /* Each of the three lists has a word for each of the program's devices. */
    size_t list_bytes = 0, own = 0;
    word *devices =
        opencl_get_whole(runtime, clGetProgramInfo_SLOT, program, CL_PROGRAM_DEVICES, &list_bytes);
    size_t *sizes = opencl_get_whole(runtime, clGetProgramInfo_SLOT, program,
                                     CL_PROGRAM_BINARY_SIZES, &list_bytes);
    void **binaries = devices && sizes ? calloc(1, list_bytes) : NULL;
    if (binaries) {
        for (size_t i = 0; i < list_bytes / sizeof(word); i++)
            own = devices[i] == device->handle ? i : own; /* a tile has its parent's code */
        if ((binaries[own] = malloc(sizes[own])) &&
            !(int32_t)OPENCL_CALL(runtime, clGetProgramInfo, program, CL_PROGRAM_BINARIES,
                                  list_bytes, (word)binaries))
            tap_log_code(&opencl_log, name, address, binaries[own], sizes[own]);
        free(binaries[own]);
    }
    free(binaries);
    free(sizes);
    free(devices);
}
