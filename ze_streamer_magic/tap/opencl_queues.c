/* Keeps each queue's launches until they have ended. Sweeps, mostly by the launching threads, then
 * log them and let their events go, so a long run holds little more than the work in flight.
 */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

enum { BATCH = 128, USUAL_MISSES = 16 };
#define ANCHOR_LIFE_NS 20000000 /* over which a drift of 50 ppm comes to a microsecond */
#define QUEUE_LIFE_NS 200000000
#define SWEEP_PATIENCE_NS 200000000

/* `lock` guards the list, and each queue's `users`, `anchor`, `used_ns` and `arrived`. The rest,
 * and taking a queue off the list, belong to whoever holds `sweeping`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t sweeping = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_sweeper;
static struct queue *queues;
static _Atomic unsigned run_number;
static _Atomic size_t in_flight, sweep_at = BATCH;

static void move_all(struct launches *from, struct launches *to)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (struct launches){0};
}

static void discard(const struct queue *queue, struct launch *launch)
{
    if (launch->event)
        OPENCL_CALL(queue->device.runtime, clReleaseEvent, launch->event);
    free(launch);
    in_flight--;
}

static void destroy(struct queue *queue)
{
    const struct runtime *runtime = queue->device.runtime;
    move_all(&queue->arrived, &queue->pending);
    /* Releasing a queue may wait for its work, so one with work that never ended is left. */
    if (!queue->pending.first) {
        if (queue->shadow)
            OPENCL_CALL(runtime, clReleaseCommandQueue, queue->shadow);
        OPENCL_CALL(runtime, clReleaseCommandQueue, queue->handle);
    }
    if (queue->counting_twin) /* each of its unfinished queries has a reference */
        OPENCL_CALL(runtime, clReleaseCommandQueue, queue->counting_twin);
    if (queue->token)
        OPENCL_CALL(runtime, clReleaseMemObject, queue->token);
    for (struct launch *launch = queue->pending.first, *next; launch; launch = next) {
        next = launch->next;
        discard(queue, launch);
    }
    free(queue);
}

static struct queue *new_queue(const struct runtime *runtime, word handle)
{
    uint64_t flags = 0;
    word device = 0;
    struct queue *queue = NULL;
    if (!OPENCL_GET(runtime, clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, flags) ||
        !OPENCL_GET(runtime, clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, device) ||
        !(queue = malloc(sizeof *queue)))
        return NULL;
    *queue = (struct queue){.handle = handle,
                            .run_number = run_number,
                            .device = opencl_device(runtime, device),
                            .is_profiling = flags & CL_QUEUE_PROFILING_ENABLE,
                            .is_in_order = !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)};
    OPENCL_CALL(runtime, clRetainCommandQueue, handle); /* or a new queue could take its address */
    if (!queue->is_profiling)
        opencl_add_shadow(queue);
    return queue;
}

/* `fresh` joins the list if the queue is not on it. */
static struct queue *hold(word handle, struct queue *fresh)
{
    pthread_mutex_lock(&lock);
    struct queue *queue = queues;
    while (queue && (queue->handle != handle || queue->run_number != run_number))
        queue = queue->next;
    if (!queue && fresh && fresh->run_number == run_number) {
        fresh->next = queues;
        queue = queues = fresh;
    }
    if (queue)
        queue->users++;
    pthread_mutex_unlock(&lock);
    return queue;
}

static struct anchor recent_anchor(struct queue *queue)
{
    pthread_mutex_lock(&lock);
    struct anchor anchor = queue->anchor;
    pthread_mutex_unlock(&lock);
    if ((int64_t)tap_now_ns() - anchor.host_ns > ANCHOR_LIFE_NS) {
        anchor = opencl_anchor(&queue->device);
        pthread_mutex_lock(&lock);
        queue->anchor = anchor;
        pthread_mutex_unlock(&lock);
    }
    return anchor;
}

struct queue *opencl_hold_queue(const struct runtime *runtime, word handle, struct anchor *anchor)
{
    struct queue *queue = hold(handle, NULL);
    if (!queue) {
        struct queue *fresh = new_queue(runtime, handle);
        queue = hold(handle, fresh);
        if (fresh && fresh != queue)
            destroy(fresh);
    }
    if (queue)
        *anchor = recent_anchor(queue);
    return queue;
}

void opencl_release_queue(struct queue *queue, struct launch *launch)
{
    pthread_mutex_lock(&lock);
    if (launch) {
        queue->used_ns = launch->return_ns;
        move_all(&(struct launches){launch, launch}, &queue->arrived);
        in_flight++;
    }
    queue->users--;
    pthread_mutex_unlock(&lock);
    if (in_flight >= sweep_at)
        opencl_sweep(IN_PASSING);
}

int32_t opencl_status(const struct runtime *runtime, word event)
{
    int32_t status = CL_COMPLETE;
    if (event)
        (void)OPENCL_GET(runtime, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status);
    return status;
}

static void log_ended(struct queue *queue, bool is_thorough)
{
    struct tap_record batch[BATCH];
    size_t count = 0, misses_left = queue->is_in_order ? 1 : is_thorough ? SIZE_MAX : USUAL_MISSES;
    struct anchor later = {0};
    struct launch **link = &queue->pending.first, *kept = NULL;
    for (struct launch *launch; misses_left && (launch = *link);) {
        int32_t status = opencl_status(queue->device.runtime, launch->event);
        if (status > CL_COMPLETE) {
            link = &(kept = launch)->next;
            misses_left--;
            continue;
        }
        if (!later.host_ns)
            later = recent_anchor(queue);
        memcpy(launch->record.device, queue->device.uuid, sizeof launch->record.device);
        if (status == CL_COMPLETE) /* Intel's GPU driver has times even for one that never ran */
            opencl_read_times(&queue->device, launch, later, &queue->offset_ns);
        batch[count++] = launch->record;
        if (!(*link = launch->next))
            queue->pending.last = kept;
        discard(queue, launch);
        if (count == BATCH)
            tap_log_write(&opencl_log, batch, count), count = 0;
    }
    tap_log_write(&opencl_log, batch, count);
}

static struct queue *first_queue(void)
{
    pthread_mutex_lock(&lock);
    struct queue *first = queues;
    pthread_mutex_unlock(&lock);
    return first;
}

static void drop_if_unused(struct queue *queue)
{
    pthread_mutex_lock(&lock);
    bool is_resting = !queue->arrived.first && !queue->pending.first &&
                      (int64_t)tap_now_ns() - queue->used_ns > QUEUE_LIFE_NS;
    bool is_unused = !queue->users && (queue->run_number != run_number || is_resting);
    if (is_unused) {
        struct queue **link = &queues;
        while (*link != queue)
            link = &(*link)->next;
        *link = queue->next;
    }
    pthread_mutex_unlock(&lock);
    if (is_unused)
        destroy(queue);
}

static void sweep_all(bool is_thorough)
{
    /* Sweeping each time that the work in flight has doubled costs a launch two polls at most. */
    bool has_doubled = in_flight >= sweep_at;
    for (struct queue *queue = first_queue(), *next; queue; queue = next) {
        next = queue->next;
        pthread_mutex_lock(&lock);
        move_all(&queue->arrived, &queue->pending);
        pthread_mutex_unlock(&lock);
        if (queue->run_number == run_number)
            log_ended(queue, is_thorough || has_doubled);
        drop_if_unused(queue);
    }
    opencl_collect_queries();
    size_t next_at = 2 * in_flight + BATCH;
    if (has_doubled || next_at < sweep_at)
        sweep_at = next_at;
}

/* The sweeper may be inside a callback that waits for this thread, so nobody waits for long. */
static bool begin_sweep(bool is_patient)
{
    if (is_sweeper)
        return false;
    if (!is_patient)
        return is_sweeper = !pthread_mutex_trylock(&sweeping);
    return is_sweeper = !opencl_lock_within(&sweeping, SWEEP_PATIENCE_NS);
}

static void end_sweep(void)
{
    is_sweeper = false;
    pthread_mutex_unlock(&sweeping);
}

void opencl_sweep(enum sweep sweep)
{
    if (begin_sweep(sweep != IN_PASSING)) {
        sweep_all(sweep == THOROUGH);
        end_sweep();
    }
}

bool opencl_has_ended(int64_t launched_before_ns)
{
    if (!begin_sweep(false))
        return false;
    sweep_all(false);
    bool has_ended = true;
    for (struct queue *queue = first_queue(); queue; queue = queue->next)
        if (queue->pending.first && queue->pending.first->record.call_ns < launched_before_ns) {
            OPENCL_CALL(queue->device.runtime, clFlush, queue->handle);
            has_ended = false;
        }
    end_sweep();
    return has_ended;
}

/* A queue that another thread is launching on goes in a later run's first sweep. */
void opencl_drop_queues(void)
{
    run_number++;
    opencl_sweep(THOROUGH);
}

void opencl_forget_parents_queues(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_mutex_init(&sweeping, NULL);
    queues = NULL;
    in_flight = 0;
}
