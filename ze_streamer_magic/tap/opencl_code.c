/* Catches each kernel's code and address at its first launch on an Intel GPU. */
#include "opencl.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CL_KERNEL_BINARY_GPU_ADDRESS_INTEL = 0x10010 }; /* in no Khronos header */

static void *seen;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Not by handle: clients make a new one for each launch, and addresses are used again. */
static bool is_new(uint64_t address, const char *name)
{
    char *key;
    if (asprintf(&key, "%llx %s", (unsigned long long)address, name) < 0)
        return false;
    pthread_mutex_lock(&lock);
    char **found = tsearch(key, &seen, (int (*)(const void *, const void *))strcmp);
    bool was_added = found && *found == key;
    pthread_mutex_unlock(&lock);
    if (!was_added)
        free(key);
    return was_added;
}

void opencl_forget_code(void)
{
    pthread_mutex_lock(&lock);
    tdestroy(seen, free);
    seen = NULL;
    pthread_mutex_unlock(&lock);
}

void opencl_catch_code(const struct device *device, word kernel, const char *name)
{
    const struct runtime *runtime = device->runtime;
    uint64_t address = 0;
    word program = 0;
    if (!OPENCL_GET(runtime, clGetKernelInfo, kernel, CL_KERNEL_BINARY_GPU_ADDRESS_INTEL, address) ||
        !is_new(address, name) ||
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
