/* The queries that level_zero_queries.c puts around launches. Callers hold its lock. */
#ifndef TAP_LEVEL_ZERO_POOLS_H
#define TAP_LEVEL_ZERO_POOLS_H

#include "level_zero.h"
#include "queries.h"

#include <sys/queue.h>

enum { POOL_SLOTS = 256 };

/* A query, and the event that says that it has ended. */
struct slot {
    struct gpu *gpu;
    void *query, *event;
    void *list;  /* that has its commands; NULL while it is free */
    void *queue; /* that runs them; NULL until then */
    unsigned cell;
    bool is_immediate, is_running, is_overdue;
    _Atomic bool is_appended;
    struct tap_query header;
    TAILQ_ENTRY(slot) link;
};

struct pool {
    struct pool *next;
    void *context, *queries, *events;
    struct slot slots[POOL_SLOTS];
};

struct gpu {
    struct gpu *next;
    void *handle;
    unsigned cell;   /* for which the next three hold */
    unsigned number; /* in the settings */
    void *group;     /* NULL if its launches are left alone */
    bool is_active;
    struct pool *pools;
    struct claim claim; /* for as long as it has pools */
    TAILQ_HEAD(slots, slot) running; /* oldest first */
    unsigned running_count;
};

#define FOR_EACH_SLOT(slot, gpu)                                                                   \
    for (struct pool *pool = (gpu)->pools; pool; pool = pool->next)                                \
        for (struct slot *slot = pool->slots; slot < pool->slots + POOL_SLOTS; slot++)

void *pools_find_group(void *device, const char *name);
/* A free slot, ready for use, or NULL. */
struct slot *pools_take(struct gpu *gpu, void *context);
/* Destroys the unused pools of one context, or of all. The last one frees the counters. */
void pools_release(struct gpu *gpu, void *context);

#endif
