/* Lets a preloaded tap start only in those processes that use a GPU, and only once they do.
 * Starting a driver any earlier would break programs that fork their workers first.
 */
#include "tap.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HIDDEN __attribute__((visibility("hidden")))
extern const struct tap_lookup __start_tap_lookups[] HIDDEN, __stop_tap_lookups[] HIDDEN;

bool tap_program_settings(const char *source, void *settings, size_t size)
{
    const char *folder = getenv("GPUMETRICS_SPOOL");
    if (!folder)
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.settings", folder, source);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    bool is_whole = fread(settings, size, 1, file) == 1;
    fclose(file);
    return is_whole;
}

typedef void *lookup_function(void *, const char *);

static lookup_function *real_dlsym(void)
{
    /* Since glibc 2.34; the first on x86-64; the first on 64-bit Arm. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static lookup_function *function;
    for (size_t i = 0; !function && i < TAP_COUNT(versions); i++)
        function = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return function;
}

void *tap_symbol(void *library, const char *name)
{
    return real_dlsym()(library, name);
}

TAP_EXPORT void *dlsym(void *library, const char *name)
{
    for (const struct tap_lookup *each = __start_tap_lookups; each < __stop_tap_lookups; each++)
        if (library != RTLD_NEXT && !strcmp(name, each->symbol)) {
            void *found = tap_symbol(library, name);
            return found ? each->substitute(found) : NULL;
        }
    /* This must stay a tail call: the real one finds its caller's library by the return address. */
    return real_dlsym()(library, name);
}
