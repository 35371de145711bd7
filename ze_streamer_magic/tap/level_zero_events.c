/* Lends an event to each launch that has none, and uses it again once PTI has read it.
 *
 * PTI would make a new one for every such launch, and keep its 1.4 kB until the process ends.
 */
#include "level_zero.h"

#include <stdlib.h>

enum { BATCH_EVENTS = 256, BATCHES_BEFORE_REUSE = 16 };

struct batch {
    struct batch *next;
    void *context, *pool, *events[BATCH_EVENTS];
    void *shunned; /* a set of events that only keep others from their addresses */
    unsigned lent, signalled;
    _Atomic unsigned appending; /* PTI may not know of these launches yet */
    _Atomic bool is_lost;       /* an event will never be signalled, or at any time */
    bool is_over;
};

static struct batch *batches;
static unsigned batch_count;
static void *destroyed; /* PTI takes any later event at one of these addresses for signalled */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_lending;
static _Thread_local struct batch *appending_from;

/* PTI takes an event as it is only if it has seen its pool made. */
static void create_pool(void *argument)
{
    struct batch *batch = argument;
    struct description pool = {EVENT_POOL_DESC, NULL, {HOST_VISIBLE | TIMESTAMPS, BATCH_EVENTS}};
    if (ze.zeEventPoolCreate(batch->context, &pool, 0, NULL, &batch->pool))
        batch->pool = NULL;
}

static struct batch *new_batch(void *context)
{
    struct batch *batch = calloc(1, sizeof *batch);
    if (batch) {
        batch->context = context;
        aside_call_traced(create_pool, batch);
    }
    if (!batch || !batch->pool) {
        free(batch);
        return NULL;
    }
    batch->next = batches;
    batch_count++;
    return batches = batch;
}

static bool has_ended(struct batch *batch)
{
    if (batch->appending || batch->is_lost)
        return false;
    while (batch->signalled < batch->lent && !ze.zeEventQueryStatus(batch->events[batch->signalled]))
        batch->signalled++;
    return batch->signalled == batch->lent;
}

/* PTI reads the launches that have ended up to this one, and the second time all the others. */
static void have_pti_read(void *event)
{
    ze.zeEventQueryStatus(event);
    ze.zeEventQueryStatus(event);
}

/* Marks the batches that neither the GPU nor PTI will use again. */
static void find_those_over(void)
{
    void *witness = NULL;
    for (struct batch *batch = batches; batch; batch = batch->next)
        if ((batch->is_over = has_ended(batch)) && batch->lent)
            witness = batch->events[0];
    if (witness)
        aside_call_traced(have_pti_read, witness);
}

static struct batch *batch_with_room(void *context)
{
    struct batch *batch = batches;
    while (batch && (batch->context != context || batch->lent == BATCH_EVENTS))
        batch = batch->next;
    return batch;
}

static int create_event(struct batch *batch, void **event)
{
    struct description description = {EVENT_DESC, NULL, {batch->lent, HOST_SCOPE, HOST_SCOPE}};
    void *made;
    int error;
    while (!(error = ze.zeEventCreate(batch->pool, &description, &made)) && tap_set_has(&destroyed, made))
        tap_set_add(&batch->shunned, made);
    *event = error ? NULL : made;
    return error;
}

static void *take_event(void *context)
{
    struct batch *batch = batch_with_room(context);
    if (!batch && batch_count >= BATCHES_BEFORE_REUSE) {
        find_those_over();
        for (batch = batches; batch; batch = batch->next)
            if (batch->is_over)
                batch->lent = batch->signalled = 0;
        batch = batch_with_room(context);
    }
    if (!batch && !(batch = new_batch(context)))
        return NULL;
    void **event = &batch->events[batch->lent];
    if (*event ? ze.zeEventHostReset(*event) : create_event(batch, event))
        return NULL;
    batch->lent++, batch->appending++;
    appending_from = batch;
    return *event;
}

/* A recorded launch may run again, and PTI resets only events of its own. */
static void lend(void *list, void **event)
{
    void *context;
    uint8_t is_immediate;
    if (*event || !list || level_zero_is_forked)
        return;
    level_zero_precedes_pti = true; /* or there would be an event by now */
    if (!is_lending || ze.zeCommandListIsImmediate(list, &is_immediate) || !is_immediate ||
        level_zero_is_capturing(list) || ze.zeCommandListGetContextHandle(list, &context))
        return;
    pthread_mutex_lock(&lock);
    *event = is_lending ? take_event(context) : NULL;
    pthread_mutex_unlock(&lock);
}

#define LENDING_CALLBACK(name, event_at)                                                           \
    static LEVEL_ZERO_CALLBACK(before_##name)                                                      \
    {                                                                                              \
        lend(*arguments[0], arguments[event_at]);                                                  \
    }
WORK_FUNCTIONS(LENDING_CALLBACK)

/* A list also joins a capture by waiting for one of its events. */
static LEVEL_ZERO_CALLBACK(after_work)
{
    if (!appending_from)
        return;
    if (result || level_zero_is_capturing(*arguments[0]))
        appending_from->is_lost = true;
    appending_from->appending--;
    appending_from = NULL;
}

static void destroy_event(void *event)
{
    ze.zeEventDestroy(event);
}

static void destroy(struct batch *batch)
{
    for (unsigned i = 0; i < BATCH_EVENTS && batch->events[i]; i++)
        destroy_event(batch->events[i]);
    tap_set_clear(&batch->shunned, destroy_event);
    ze.zeEventPoolDestroy(batch->pool);
    free(batch);
}

/* Of one context, or of all. PTI must not see this. */
static void give_up_batches(void *context)
{
    pthread_mutex_lock(&lock);
    find_those_over();
    for (struct batch **link = &batches, *batch; (batch = *link);) {
        if (context && batch->context != context) {
            link = &batch->next;
            continue;
        }
        *link = batch->next;
        batch_count--;
        if (batch->is_over) /* any other must stay for good */
            destroy(batch);
    }
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(before_context_ends)
{
    if (*arguments[0] && !level_zero_is_forked)
        give_up_batches(*arguments[0]);
}

static LEVEL_ZERO_CALLBACK(before_event_ends)
{
    if (level_zero_is_forked)
        return;
    pthread_mutex_lock(&lock);
    tap_set_add(&destroyed, *arguments[0]);
    pthread_mutex_unlock(&lock);
}

void events_start(void)
{
    is_lending = true;
}

void events_take_back(bool goes_on_lending)
{
    is_lending = goes_on_lending;
    aside_call_untraced(give_up_batches, NULL);
}

void events_observe_early(void)
{
#define OBSERVE(name, event_at) level_zero_observe("CommandListAppend" #name, BEFORE, before_##name);
    WORK_FUNCTIONS(OBSERVE)
    level_zero_observe("EventDestroy", BEFORE, before_event_ends);
    level_zero_observe("ContextDestroy", BEFORE, before_context_ends);
}

void events_observe_late(void)
{
    level_zero_observe(WORK_FUNCTIONS(APPEND_NAME), AFTER, after_work);
}
