/* Catches each kernel's code and address at its first launch: nothing lists the kernels that were
 * built earlier, and PTI's records have no handles. A module's ELF, which has the source lines, is
 * logged once and without a name.
 */
#include "level_zero.h"

#include <stdlib.h>
#include <string.h>

static void *seen_handles, *loads;
static _Atomic bool is_catching;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A driver or a loader may lack any of these. */
static level_zero_getter *get_code, *get_elf;
static int (*get_address)(void *kernel, uint64_t *address);
static int (*get_module)(void *kernel, void **module);

static bool is_new_handle(void *handle)
{
    return handle && tap_set_add(&seen_handles, handle);
}

static void catch_module(void *module)
{
    static const char lines[] = ".debug_line";
    if (!is_new_handle(module))
        return;
    size_t size;
    void *elf = level_zero_fetch(get_elf, module, &size);
    if (elf && (!get_code || memmem(elf, size, lines, sizeof lines)))
        tap_log_code(&level_zero_log, "", 0, elf, size);
    free(elf);
}

static void catch_kernel(void *kernel)
{
    if (!is_new_handle(kernel))
        return;
    void *drivers_kernel = level_zero_unwrapped(KERNEL_HANDLE, kernel), *module;
    if (!drivers_kernel)
        return;
    if (get_module && drivers_kernel == kernel && !get_module(kernel, &module))
        catch_module(module);
    uint64_t address;
    if (!get_address || get_address(drivers_kernel, &address))
        address = 0;
    size_t size;
    char *name = level_zero_fetch(ze.zeKernelGetName, kernel, &size);
    void *code = level_zero_fetch(get_code, drivers_kernel, &size);
    if (name && tap_is_new_load(&loads, 0, name, address, code, size))
        tap_log_code(&level_zero_log, name, address, code, size);
    free(name);
    free(code);
}

static void forget(void *handle)
{
    tap_set_remove(&seen_handles, handle);
}

static void locked(void (*action)(void *), void *handle)
{
    if (!is_catching || !tap_log_is_ours(&level_zero_log) || level_zero_log.is_full)
        return;
    pthread_mutex_lock(&lock);
    action(handle);
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(before_launch)
{
    locked(catch_kernel, *arguments[1]);
}

static LEVEL_ZERO_CALLBACK(after_kernel_create)
{
    if (!result)
        locked(catch_module, *arguments[0]);
}

static LEVEL_ZERO_CALLBACK(before_destroy)
{
    locked(forget, *arguments[0]);
}

/* Between cells, handles are destroyed and used again unseen. */
void code_start_run(bool is_wanted)
{
    pthread_mutex_lock(&lock);
    is_catching = is_wanted;
    tap_set_clear(&seen_handles, NULL);
    tap_forget_loads(&loads);
    pthread_mutex_unlock(&lock);
}

void code_observe(void)
{
    get_elf = level_zero_function("zeModuleGetNativeBinary");
    get_address = level_zero_extension("zexKernelGetBaseAddress");
    get_code = level_zero_extension("zeIntelKernelGetBinaryExp");
    get_module = level_zero_extension("zeKernelGetModuleHandleExt");
    level_zero_observe(LAUNCH_FUNCTIONS, BEFORE, before_launch);
    level_zero_observe("KernelCreate", AFTER, after_kernel_create);
    level_zero_observe("KernelDestroy ModuleDestroy", BEFORE, before_destroy);
}
