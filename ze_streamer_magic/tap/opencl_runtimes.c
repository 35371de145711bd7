/* Finds the runtimes that the process has loaded, and swaps the functions in their dispatch tables.
 * Every handle begins with a pointer to that table, so this reaches queues of any age.
 */
#include "opencl.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ENTRY_POINT "clGetExtensionFunctionAddress"
#define LISTING "clIcdGetPlatformIDsKHR"
#define ICD2_TAG 0x4F50454E434C3331
enum { MOST_RUNTIMES = 10, MOST_PLATFORMS = 16 };

static struct runtime runtimes[MOST_RUNTIMES];
static atomic_uint runtime_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

word opencl_call(const struct runtime *runtime, enum opencl_slot slot, const word *a)
{
    if (!runtime->real[slot])
        return CL_INVALID_VALUE;
    return runtime->real[slot](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10],
                               a[11], a[12], a[13]);
}

void *opencl_get_whole(const struct runtime *runtime, enum opencl_slot slot, word handle,
                       uint32_t name, size_t *size)
{
    word asking[OPENCL_ARGUMENTS] = {handle, name, 0, 0, (word)size};
    void *value = (int32_t)opencl_call(runtime, slot, asking) || !*size ? NULL : malloc(*size);
    word fetching[OPENCL_ARGUMENTS] = {handle, name, *size, (word)value};
    if (value && !(int32_t)opencl_call(runtime, slot, fetching))
        return value;
    free(value);
    return NULL;
}

/* In the second version of the protocol, the loader keeps a table of its own for each platform.
 * NULL in the first, or if the loader knows only that. */
static any_function **loaders_table(word handle)
{
    any_function ***tables = (any_function ***)handle;
    return (word)tables[0][0] == ICD2_TAG ? tables[1] : NULL;
}

static const struct runtime *runtime_with(any_function **table)
{
    for (unsigned i = 0; i < runtime_count; i++)
        if (runtimes[i].table == table)
            return &runtimes[i];
    return NULL;
}

/* The loader came here through this same handle, so it is valid. */
static word on_handle(enum opencl_slot slot, word *arguments)
{
    word handle = slot == clWaitForEvents_SLOT ? *(word *)arguments[1] : arguments[0];
    if (!handle)
        return CL_INVALID_VALUE;
    const struct runtime *runtime =
        runtime_with(loaders_table(handle)) ?: runtime_with(*(any_function ***)handle);
    return runtime ? opencl_intercept(runtime, slot, arguments) : (word)CL_INVALID_VALUE;
}

#define PARAMETERS                                                                                 \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,        \
        word l, word m, word n
#define ARGUMENTS (word[]){a, b, c, d, e, f, g, h, i, j, k, l, m, n}
#define TEN(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7) X(p##8) X(p##9)
#define EACH_SLOT(X)                                                                               \
    TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) TEN(X, 8)       \
    TEN(X, 9) TEN(X, 10) TEN(X, 11) TEN(X, 12) TEN(X, 13) TEN(X, 14)

#define DEFINE_HOOK(slot)                                                                          \
    static word hook_##slot(PARAMETERS)                                                            \
    {                                                                                              \
        return on_handle(slot, ARGUMENTS);                                                         \
    }
#define NAME_HOOK(slot) hook_##slot,
EACH_SLOT(DEFINE_HOOK)
static any_function *const hooks[] = {EACH_SLOT(NAME_HOOK)};

/* A context can be made without any handle, so each runtime has hooks of its own for that. */
#define DEFINE_CONTEXT_HOOKS(number)                                                               \
    static word context_##number(PARAMETERS)                                                       \
    {                                                                                              \
        return opencl_intercept(&runtimes[number], clCreateContext_SLOT, ARGUMENTS);               \
    }                                                                                              \
    static word context_from_type_##number(PARAMETERS)                                             \
    {                                                                                              \
        return opencl_intercept(&runtimes[number], clCreateContextFromType_SLOT, ARGUMENTS);       \
    }
#define NAME_CONTEXT_HOOKS(number) {context_##number, context_from_type_##number},
TEN(DEFINE_CONTEXT_HOOKS, )
static any_function *const context_hooks[MOST_RUNTIMES][2] = {TEN(NAME_CONTEXT_HOOKS, )};

void opencl_set_hooks(bool on)
{
    for (unsigned number = 0; number < runtime_count; number++)
        for (int slot = 0; slot < OPENCL_SLOTS; slot++) {
            bool makes_context =
                slot == clCreateContext_SLOT || slot == clCreateContextFromType_SLOT;
            any_function *hook =
                makes_context ? context_hooks[number][slot - clCreateContext_SLOT] : hooks[slot];
            any_function *real = runtimes[number].real[slot];
            any_function *expected = on ? real : hook; /* another tool's hook stays in place */
            if (real && opencl_settings.functions[slot].is_hooked)
                atomic_compare_exchange_strong(
                    (any_function *_Atomic *)&runtimes[number].table[slot], &expected,
                    on ? hook : real);
        }
}

unsigned opencl_runtime_count(void)
{
    return runtime_count;
}

/* A table ends with the functions of the runtime's version. */
static size_t slot_count(any_function **table, word platform)
{
    struct runtime probe = {.real[clGetPlatformInfo_SLOT] = table[clGetPlatformInfo_SLOT]};
    char text[1024] = "";
    int major = 0, minor = 0;
    if (OPENCL_GET(&probe, clGetPlatformInfo, platform, CL_PLATFORM_VERSION, text))
        sscanf(text, "OpenCL %d.%d", &major, &minor);
    int version = 10 * major + minor;
    return version >= 30   ? OPENCL_SLOTS
           : version >= 22 ? clSetProgramSpecializationConstant_SLOT + 1
           : version >= 21 ? clSetDefaultDeviceCommandQueue_SLOT + 1
           : version >= 20 ? clSetKernelExecInfo_SLOT + 1
           : version >= 12 ? clCreateFromGLTexture_SLOT + 1
                           : 0;
}

static bool make_writable(void *start, size_t size)
{
    word page = (word)start & -(word)sysconf(_SC_PAGESIZE);
    return !mprotect((void *)page, (word)start + size - page, PROT_READ | PROT_WRITE);
}

static void add_table(any_function **table, word platform)
{
    if (!table || runtime_with(table))
        return;
    size_t size = slot_count(table, platform) * sizeof *table;
    pthread_mutex_lock(&lock);
    if (!runtime_with(table) && size && runtime_count < MOST_RUNTIMES &&
        make_writable(table, size)) {
        struct runtime *runtime = &runtimes[runtime_count];
        *runtime = (struct runtime){.table = table};
        memcpy(runtime->real, table, size);
        runtime_count++;
    }
    pthread_mutex_unlock(&lock);
}

/* Beside a loader's table, the vendor's serves only older loaders, and may be empty. */
static void add_platform(word platform)
{
    any_function **vendors = *(any_function ***)platform, **loaders = loaders_table(platform);
    add_table(loaders, platform);
    add_table(vendors, platform);
    bool awaits_loader = (word)vendors[0] == ICD2_TAG && !loaders;
    if (!awaits_loader && !runtime_with(loaders ?: vendors))
        tap_log_problem(&opencl_log, "unsupported runtime");
}

/* Asking a loader would make it start every runtime. Loaders export the whole API, and of the
 * runtimes only those with "ocl" in their name do. */
static bool is_runtime(void *library, const char *path)
{
    const char *name = strrchr(path, '/') ?: path;
    return !strstr(name, "libOpenCL") &&
           (strstr(name, "ocl") || !tap_symbol(library, "clEnqueueNDRangeKernel"));
}

void opencl_add_runtime(void *get_extension_function)
{
    Dl_info place;
    void *library = NULL;
    if (dladdr(get_extension_function, &place))
        library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    if (!is_runtime(library, place.dli_fname)) {
        dlclose(library);
        return;
    }
    /* The library stays open, so that its table stays in memory. */
    int32_t (*list)(uint32_t, word *, uint32_t *) =
        ((void *(*)(const char *))get_extension_function)(LISTING)
            ?: tap_symbol(library, LISTING); /* which is enough for ocl-icd */
    word platforms[MOST_PLATFORMS] = {0};
    uint32_t count = 0;
    if (!list || list(0, NULL, &count) || !count)
        return;
    count = count < MOST_PLATFORMS ? count : MOST_PLATFORMS;
    if (list(count, platforms, NULL))
        return;
    for (uint32_t i = 0; i < count; i++)
        if (platforms[i] && *(word *)platforms[i]) /* Khronos's loader passes over such ones too */
            add_platform(platforms[i]);
}

struct libraries {
    char **paths;
    size_t count;
    unsigned long long loads;
};

static int note_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct libraries *all = data;
    if (!all->count && all->loads == library->dlpi_adds)
        return true; /* nothing new */
    all->loads = library->dlpi_adds;
    char **paths = realloc(all->paths, (all->count + 1) * sizeof *paths);
    if (paths)
        (all->paths = paths)[all->count++] = strdup(library->dlpi_name);
    return !paths;
}

void opencl_find_runtimes(void)
{
    static atomic_ullong loads_seen;
    struct libraries all = {.loads = loads_seen};
    dl_iterate_phdr(note_library, &all); /* holds a lock that dlopen must not be called under */
    for (size_t i = 0; i < all.count; i++) {
        void *library = all.paths[i] ? dlopen(all.paths[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *entry_point = library ? tap_symbol(library, ENTRY_POINT) : NULL;
        if (entry_point)
            opencl_add_runtime(entry_point);
        if (library)
            dlclose(library);
        free(all.paths[i]);
    }
    free(all.paths);
    dlerror(); /* or the program would take our failed look-ups for its own */
    loads_seen = all.loads;
}
