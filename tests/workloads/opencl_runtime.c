/* As much of an OpenCL runtime as it takes to be found and hooked, in the forms that no runtime on
 * this machine has. It also plays the loader's part in the second version of the ICD protocol.
 *
 * Build with -DVERSION='"2.0"', and any of -DICD2, -DEXPORTS_LISTING and -DLISTS_NULL.
 */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdio.h>
#include <string.h>

enum { SLOTS = sizeof(cl_icd_dispatch) / sizeof(void *) };
#define SLOT(name) (offsetof(cl_icd_dispatch, name) / sizeof(void *))

/* Every function of the first platform returns 1, and of the second 2. */
void *tables[2][SLOTS];
struct _cl_platform_id {
    void **vendors_table, **loaders_table;
} platforms[2];

static cl_int one(void)
{
    return 1;
}

static cl_int two(void)
{
    return 2;
}

static cl_int get_version(cl_platform_id platform, cl_uint name, size_t size, void *value)
{
    snprintf(value, size, "OpenCL " VERSION " of the tests");
    return CL_SUCCESS;
}

__attribute__((constructor)) static void start(void)
{
    for (int number = 0; number < 2; number++) {
        for (int slot = 0; slot < SLOTS; slot++)
            tables[number][slot] = number ? two : one;
        tables[number][SLOT(clGetPlatformInfo)] = get_version;
#ifdef ICD2
        static void *only_tags[SLOTS] = {[SLOT(clGetPlatformIDs)] = (void *)0x4F50454E434C3331,
                                         [SLOT(clUnloadCompiler)] = (void *)0x4F50454E434C3331};
        platforms[number] = (struct _cl_platform_id){only_tags, tables[number]};
#else
        platforms[number].vendors_table = tables[number];
#endif
    }
}

#ifndef EXPORTS_LISTING
#define clIcdGetPlatformIDsKHR list_platforms
static
#endif
cl_int clIcdGetPlatformIDsKHR(cl_uint room, cl_platform_id *listed, cl_uint *count)
{
#ifdef LISTS_NULL
    cl_platform_id all[] = {NULL, &platforms[0], &platforms[1]};
#else
    cl_platform_id all[] = {&platforms[0], &platforms[1]};
#endif
    if (listed)
        memcpy(listed, all, room * sizeof *all);
    if (count)
        *count = sizeof all / sizeof *all;
    return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name)
{
#ifdef EXPORTS_LISTING
    return NULL;
#else
    return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : list_platforms;
#endif
}
