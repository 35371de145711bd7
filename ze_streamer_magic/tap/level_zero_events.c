/* Lends an event to each launch that has none, and uses it again once PTI has read it.
 *
 * PTI would make a new one for every such launch, and keep its 1.4 kB until the process ends.
 *
 * To have PTI read is to wait: it asks about every launch, and on some GPUs the driver answers only
 * once that has ended. So events are taken back after a wait of the program's, if there is any.
 */
#include "level_zero.h"

#include <stdlib.h>
#include <sys/queue.h>

enum { BATCH_EVENTS = 256, BATCHES_AFTER_WAIT = 16, BATCHES_WITHOUT_WAIT = 128 };

struct batch {
    TAILQ_ENTRY(batch) link;
    void *context, *pool, *events[BATCH_EVENTS];
    void *shunned; /* a set of events that only keep others from their addresses */
    unsigned lent, signalled;
    _Atomic uint64_t known_ns;  /* since when PTI and the queues know of all launches, */
    _Atomic unsigned appending; /* but for these */
    _Atomic bool is_lost;       /* an event will never be signalled, or at any time */
};

/* Those with room come first, and then the full ones from the oldest. */
static TAILQ_HEAD(batches, batch) batches = TAILQ_HEAD_INITIALIZER(batches);
static _Atomic unsigned full_count, left_in_use;
static void *destroyed; /* PTI takes any later event at one of these addresses for signalled */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER; /* so that the latest time stays */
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
    TAILQ_INSERT_HEAD(&batches, batch, link);
    return batch;
}

static bool has_ended(struct batch *batch)
{
    while (batch->signalled < batch->lent && !ze.zeEventQueryStatus(batch->events[batch->signalled]))
        batch->signalled++;
    return batch->signalled == batch->lent;
}

static void ask_about(void *event)
{
    ze.zeEventQueryStatus(event);
}

/* Told of a signalled event, PTI looks for its launch, and reads all that have ended on the way. */
bool events_have_pti_read(void *context)
{
    struct description one = {EVENT_POOL_DESC, NULL, {HOST_VISIBLE, 1}}, first = {EVENT_DESC, NULL, {0}};
    void *pool, *event;
    bool has_read = false;
    if (ze.zeEventPoolCreate(context, &one, 0, NULL, &pool))
        return false;
    if (!ze.zeEventCreate(pool, &first, &event)) {
        has_read = !ze.zeEventHostSignal(event) && aside_call_traced(ask_about, event);
        ze.zeEventDestroy(event);
    }
    ze.zeEventPoolDestroy(pool);
    return has_read;
}

static bool is_known_by(const struct batch *batch, uint64_t time_ns)
{
    return !batch->appending && !batch->is_lost && batch->known_ns < time_ns;
}

static struct batch *batch_with_room(void *context)
{
    struct batch *batch;
    for (batch = TAILQ_FIRST(&batches); batch && batch->lent < BATCH_EVENTS; batch = TAILQ_NEXT(batch, link))
        if (batch->context == context)
            return batch;
    return NULL;
}

static void reuse_full_batches(void)
{
    struct batch *batch, *last_ended = NULL;
    uint64_t now = tap_now_ns();
    TAILQ_FOREACH(batch, &batches, link)
        if (batch->lent == BATCH_EVENTS && is_known_by(batch, now)) {
            if (!has_ended(batch))
                break;
            last_ended = batch;
        }
    if (last_ended && events_have_pti_read(last_ended->context))
        for (struct batch *next = TAILQ_FIRST(&batches); (batch = next);) {
            next = TAILQ_NEXT(batch, link);
            if (batch->signalled == BATCH_EVENTS) {
                batch->lent = batch->signalled = 0;
                full_count--;
                TAILQ_REMOVE(&batches, batch, link);
                TAILQ_INSERT_HEAD(&batches, batch, link);
            }
        }
    left_in_use = full_count;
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
    if (!batch && full_count >= left_in_use + BATCHES_WITHOUT_WAIT) {
        reuse_full_batches();
        batch = batch_with_room(context);
    }
    if (!batch && !(batch = new_batch(context)))
        return NULL;
    void **event = &batch->events[batch->lent];
    if (*event ? ze.zeEventHostReset(*event) : create_event(batch, event))
        return NULL;
    batch->appending++;
    if (++batch->lent == BATCH_EVENTS) {
        full_count++;
        TAILQ_REMOVE(&batches, batch, link);
        TAILQ_INSERT_TAIL(&batches, batch, link);
    }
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
    pthread_mutex_lock(&known_lock);
    appending_from->known_ns = tap_now_ns();
    appending_from->appending--;
    pthread_mutex_unlock(&known_lock);
    appending_from = NULL;
}

static LEVEL_ZERO_CALLBACK(after_wait)
{
    if (result || full_count < left_in_use + BATCHES_AFTER_WAIT || level_zero_is_forked ||
        pthread_mutex_trylock(&lock))
        return;
    reuse_full_batches();
    pthread_mutex_unlock(&lock);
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

/* Of one context, or of all. PTI has read the launches that were known by then; any other batch
 * must stay for good. */
static void give_up_batches(void *context, uint64_t read_ns)
{
    pthread_mutex_lock(&lock);
    for (struct batch *batch, *next = TAILQ_FIRST(&batches); (batch = next);) {
        next = TAILQ_NEXT(batch, link);
        if (context && batch->context != context)
            continue;
        TAILQ_REMOVE(&batches, batch, link);
        full_count -= batch->lent == BATCH_EVENTS;
        if (!batch->lent || (is_known_by(batch, read_ns) && has_ended(batch)))
            destroy(batch);
    }
    left_in_use = 0;
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(before_context_ends)
{
    uint64_t now = tap_now_ns();
    if (*arguments[0] && !level_zero_is_forked)
        give_up_batches(*arguments[0], is_lending && events_have_pti_read(*arguments[0]) ? now : 0);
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

static void give_up_all(void *read_ns)
{
    give_up_batches(NULL, *(uint64_t *)read_ns);
}

void events_take_back(uint64_t read_ns, bool goes_on_lending)
{
    is_lending = goes_on_lending;
    aside_call_untraced(give_up_all, &read_ns); /* PTI must not see an event destroyed */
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
    level_zero_observe(WAIT_FUNCTIONS, AFTER, after_wait);
}
