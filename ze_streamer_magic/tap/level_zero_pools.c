/* Makes and destroys pools of queries. While a GPU has one, nobody else can read its counters. */
#include "level_zero_pools.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_POOLS = 64, MOST_GROUPS = 1024 };

void *pools_find_group(void *device, const char *name)
{
    if (ze.zetDeviceEnableMetricsExp) /* for a program; in a cell, Python has done it */
        ze.zetDeviceEnableMetricsExp(device);
    void *groups[MOST_GROUPS];
    uint32_t count = 0;
    if (ze.zetMetricGroupGet(device, &count, NULL) || count > MOST_GROUPS ||
        ze.zetMetricGroupGet(device, &count, groups))
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct group_properties group = {.stype = GROUP_PROPERTIES};
        if (!ze.zetMetricGroupGetProperties(groups[i], &group) &&
            group.samplingType & EVENT_BASED && !strcmp(group.name, name))
            return groups[i];
    }
    return NULL;
}

static void destroy(struct pool *pool)
{
    for (struct slot *slot = pool->slots; slot < pool->slots + POOL_SLOTS; slot++) {
        if (slot->event)
            ze.zeEventDestroy(slot->event);
        if (slot->query)
            ze.zetMetricQueryDestroy(slot->query);
    }
    if (pool->events)
        ze.zeEventPoolDestroy(pool->events);
    if (pool->queries)
        ze.zetMetricQueryPoolDestroy(pool->queries);
    free(pool);
}

static struct pool *create(struct gpu *gpu, void *context)
{
    struct description queries = {QUERY_POOL_DESC, NULL, {PERFORMANCE_POOL, POOL_SLOTS}};
    struct description events = {EVENT_POOL_DESC, NULL, {HOST_VISIBLE, POOL_SLOTS}};
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->context = context;
    if (!ze.zetMetricQueryPoolCreate(context, gpu->handle, gpu->group, &queries, &pool->queries) &&
        !ze.zeEventPoolCreate(context, &events, 1, &gpu->handle, &pool->events))
        return pool;
    destroy(pool);
    return NULL;
}

static struct slot *prepare(struct gpu *gpu, struct pool *pool, struct slot *slot)
{
    uint32_t index = slot - pool->slots;
    struct description event = {EVENT_DESC, NULL, {index, HOST_SCOPE, HOST_SCOPE}};
    if (!gpu->is_active)
        gpu->is_active =
            !ze.zetContextActivateMetricGroups(pool->context, gpu->handle, 1, &gpu->group);
    if (!gpu->is_active ||
        (slot->query ? ze.zetMetricQueryReset(slot->query)
                     : ze.zetMetricQueryCreate(pool->queries, index, &slot->query)) ||
        (slot->event ? ze.zeEventHostReset(slot->event)
                     : ze.zeEventCreate(pool->events, &event, &slot->event)))
        return NULL;
    *slot = (struct slot){.gpu = gpu, .query = slot->query, .event = slot->event};
    return slot;
}

struct slot *pools_take(struct gpu *gpu, void *context)
{
    struct pool **link = &gpu->pools;
    for (unsigned count = 0; count < MOST_POOLS; count++, link = &(*link)->next) {
        struct pool *pool = *link ?: (*link = create(gpu, context));
        if (!pool)
            break;
        for (unsigned i = 0; pool->context == context && i < POOL_SLOTS; i++)
            if (!pool->slots[i].list)
                return prepare(gpu, pool, &pool->slots[i]);
    }
    return NULL;
}

static bool is_unused(const struct pool *pool)
{
    for (unsigned i = 0; i < POOL_SLOTS; i++)
        if (pool->slots[i].list)
            return false;
    return true;
}

void pools_release(struct gpu *gpu, void *context)
{
    for (struct pool **link = &gpu->pools, *pool; (pool = *link);) {
        if ((context && pool->context != context) || !is_unused(pool)) {
            link = &pool->next;
            continue;
        }
        *link = pool->next;
        if (!gpu->pools) {
            ze.zetContextActivateMetricGroups(pool->context, gpu->handle, 0, NULL);
            gpu->is_active = false;
        }
        destroy(pool);
    }
    if (!gpu->pools)
        queries_end_claim(&gpu->claim);
}
