/* Contexts, batch submission, and the thread that plays the command streamer.
 *
 * All contexts share one timeline. Commands advance it by fixed amounts, and the
 * thread lets real time catch up before it runs the next one. Timestamps thus do
 * not depend on how the host schedules the thread, and no result appears early.
 */
#include "xe/xe.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SUBMIT_LATENCY_NS 20000
#define SEMAPHORE_POLL_NS 50000

static struct context default_context;
static struct context *contexts = &default_context;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned pending_batches;
static uint64_t timeline_ns;

/* Translates a GPU address; NULL unless a buffer that the batch can see covers it. */
void *batch_memory(const struct batch *batch, uint64_t address, size_t size)
{
    void *memory = batch->vm ? xe_vm_memory(batch->vm, address, size) : NULL;
    for (unsigned i = 0; i < batch->binding_count && !memory; i++)
        memory = binding_memory(&batch->bindings[i], address, size);
    return memory;
}

uint32_t engine_create_context(uint32_t vm)
{
    struct context *context = calloc(1, sizeof *context);
    if (!context)
        fatal("out of memory");
    context->id = contexts->id + 1;
    context->vm = vm;
    context->next = contexts;
    contexts = context;
    return context->id;
}

static struct context *find_context(uint32_t id)
{
    struct context *context = contexts;
    while (context && (context->id != id || context->destroyed))
        context = context->next;
    return context;
}

/* Abandons the context's batches, and returns once none of them can touch memory. */
int engine_destroy_context(uint32_t id)
{
    struct context *context = find_context(id);
    if (!context)
        return -ENOENT;
    context->destroyed = true;
    while (context->queue)
        engine_wait_for_progress(UINT64_MAX);
    return 0;
}

uint64_t engine_time(void)
{
    return timeline_ns;
}

/* The latest past moment before which no further kernel can start. */
uint64_t engine_settled_time(void)
{
    return turn_settle(now_ns());
}

void engine_spend(struct context *context, uint64_t duration_ns)
{
    timeline_ns += duration_ns;
    context->run_ns += duration_ns;
}

/* Drops the lock until a batch arrives or retires; false once the deadline has passed. */
bool engine_wait_for_progress(uint64_t deadline_ns)
{
    uint64_t now = now_ns();
    if (now >= deadline_ns)
        return false;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    uint64_t left = deadline_ns - now;
    uint64_t nanoseconds = until.tv_nsec + (left < NS_PER_SECOND ? left : NS_PER_SECOND);
    until.tv_sec += nanoseconds / NS_PER_SECOND;
    until.tv_nsec = nanoseconds % NS_PER_SECOND;
    pthread_cond_clockwait(&changed, &device_lock, CLOCK_MONOTONIC, &until);
    return true;
}

/* Drops the lock until real time has reached the timeline. */
void engine_catch_up(void)
{
    while (engine_wait_for_progress(timeline_ns))
        continue;
}

/* For a command that depends on something the host may have done only just now. */
void engine_skip_to_now(void)
{
    uint64_t now = now_ns();
    if (timeline_ns < now)
        timeline_ns = now;
}

void batch_free(struct batch *batch)
{
    for (unsigned i = 0; i < batch->binding_count; i++)
        gem_unpin(&batch->bindings[i]);
    free(batch);
}

/* Runs a context's oldest batch until it ends or blocks; true if any command ran. */
static bool run_context(struct context *context)
{
    struct batch *batch = context->queue;
    if (timeline_ns < batch->earliest_ns)
        timeline_ns = batch->earliest_ns;
    timeline_ns = turn_begin(timeline_ns);
    for (bool progressed = false;; progressed = true) {
        engine_catch_up();
        enum step step = context->destroyed ? STEP_FINISHED : command_step(context, batch);
        if (step != STEP_CONTINUE)
            turn_end(timeline_ns);
        if (step == STEP_BLOCKED)
            return progressed;
        if (step == STEP_FINISHED)
            break;
    }
    context->queue = batch->next;
    pending_batches--;
    batch_free(batch);
    pthread_cond_broadcast(&changed);
    return true;
}

static void *run_engine(void *unused)
{
    pthread_mutex_lock(&device_lock);
    for (;;) {
        while (!pending_batches)
            pthread_cond_wait(&changed, &device_lock);
        bool progressed = false;
        for (struct context *context = contexts; context; context = context->next)
            if (context->queue)
                progressed |= run_context(context);
        if (!progressed) {
            engine_wait_for_progress(now_ns() + SEMAPHORE_POLL_NS);
            timeline_ns = now_ns();
        }
    }
    return unused;
}

/* The thread blocks all signals, so that they keep going to the client's threads. */
static void start_engine(void)
{
    sigset_t all, previous;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    if (pthread_create(&thread, NULL, run_engine, NULL))
        fatal("cannot start the engine thread");
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Takes ownership of the batch, also on failure. */
int engine_enqueue(uint32_t context_id, struct batch *batch)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct context *context = find_context(context_id);
    if (!context) {
        batch_free(batch);
        return -ENOENT;
    }
    batch->vm = context->vm;
    batch->earliest_ns = now_ns() + SUBMIT_LATENCY_NS;

    struct batch **tail = &context->queue;
    while (*tail)
        tail = &(*tail)->next;
    *tail = batch;
    if (pending_batches++ == 0)
        timeline_ns = batch->earliest_ns;
    pthread_once(&started, start_engine);
    pthread_cond_broadcast(&changed);
    return 0;
}
