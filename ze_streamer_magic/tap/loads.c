/* Remembers which code lies where, so that a kernel is logged once, and again after other code has
 * had its place. Handles do not tell: some clients make a new one for every launch.
 */
#include "tap.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct load {
    uint64_t space, start, end, checksum;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Loads that overlap count as equal. */
static int compare(const void *left, const void *right)
{
    const struct load *one = left, *other = right;
    if (one->space != other->space)
        return one->space > other->space ? 1 : -1;
    return (one->start >= other->end) - (one->end <= other->start);
}

static bool add(void **loads, const struct load *load)
{
    for (struct load **found; (found = tfind(load, loads, compare));) {
        struct load *old = *found;
        if (!memcmp(old, load, sizeof *load))
            return false;
        tdelete(old, loads, compare);
        free(old);
    }
    struct load *kept = malloc(sizeof *load);
    if (kept && !tsearch(memcpy(kept, load, sizeof *load), loads, compare))
        free(kept);
    return true;
}

bool tap_is_new_load(void **loads, uint64_t space, const char *name, uint64_t address,
                     const void *code, size_t size)
{
    uint64_t checksum = (uint64_t)tap_hash(name, strlen(name)) << 32 | tap_hash(code, size);
    pthread_mutex_lock(&lock);
    bool is_new = add(loads, &(struct load){space, address, address + (size ?: 1), checksum});
    pthread_mutex_unlock(&lock);
    return is_new;
}

void tap_forget_loads(void **loads)
{
    pthread_mutex_lock(&lock);
    tdestroy(*loads, free);
    *loads = NULL;
    pthread_mutex_unlock(&lock);
}
