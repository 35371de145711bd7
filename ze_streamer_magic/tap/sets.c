/* Sets of handles. */
#include "tap.h"

#include <search.h>

static int by_address(const void *left, const void *right)
{
    return (left > right) - (left < right);
}

bool tap_set_has(void *const *set, void *handle)
{
    return tfind(handle, set, by_address);
}

bool tap_set_add(void **set, void *handle)
{
    return !tap_set_has(set, handle) && tsearch(handle, set, by_address);
}

void tap_set_remove(void **set, void *handle)
{
    tdelete(handle, set, by_address);
}

static void keep(void *handle)
{
    (void)handle;
}

void tap_set_clear(void **set, void (*release)(void *handle))
{
    tdestroy(*set, release ?: keep);
    *set = NULL;
}
