/* Query mode: runs each kernel on a twin of its queue that reads the counters around it, and logs
 * the raw report. The program's own queues never read them, since such a queue, and each of its
 * events, keeps the counters from everybody else for as long as it lives.
 *
 * A GPU's lock is held across launches, which Intel's driver does not make safe on such queues by
 * itself. Nobody waits for it for long: a launch that cannot have it goes without a query.
 */
#include "opencl.h"
#include "queries.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#define LEAST_REPORT_PATIENCE_NS 1000000

struct query {
    const struct runtime *runtime;
    word event, twin;
    bool is_wanted; /* its run has not ended */
    struct tap_query header;
    TAILQ_ENTRY(query) link;
};

struct counted_gpu {
    pthread_mutex_t lock;
    TAILQ_HEAD(queries, query) running, overdue; /* oldest first; nobody waits for the overdue */
    unsigned running_count;
    bool is_given_up;
    struct claim claim;
    /* Holds the counters between one queue's end and the next one's start. */
    const struct runtime *runtime;
    word first_twin;
};

static struct tap_log queries_log = TAP_CLOSED_LOG;
static struct counted_gpu gpus[TAP_COUNT(opencl_settings.queries.devices)];
static _Atomic uint64_t query_count, patience_ns, report_patience_ns;

static void start_counts(void)
{
    query_count = 0;
    patience_ns = report_patience_ns = QUERY_PATIENCE_NS;
}

__attribute__((constructor)) void opencl_forget_parents_queries(void)
{
    for (struct counted_gpu *gpu = gpus; gpu < gpus + TAP_COUNT(gpus); gpu++) {
        if (gpu->claim.is_held)
            close(gpu->claim.file);
        /* This kind of lock refuses its own holder, who may be back through a callback. */
        *gpu = (struct counted_gpu){.lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
        TAILQ_INIT(&gpu->running);
        TAILQ_INIT(&gpu->overdue);
    }
    start_counts();
}

static bool give_up(struct counted_gpu *gpu, const char *problem)
{
    queries_log_problem(&queries_log, problem, gpu - gpus);
    gpu->is_given_up = true;
    return false;
}

static const struct tap_query_device *settings_of(const struct counted_gpu *gpu)
{
    return &opencl_settings.queries.devices[gpu - gpus];
}

/* A kernel's event can end before its query does. Each wait in vain halves the next. */
static bool read_report(const struct query *query, void *report, size_t size)
{
    uint64_t until = tap_now_ns() + report_patience_ns + LEAST_REPORT_PATIENCE_NS;
    while ((int32_t)OPENCL_CALL(query->runtime, clGetEventProfilingInfo, query->event,
                                CL_PROFILING_COMMAND_PERFCOUNTERS_INTEL, size, (word)report)) {
        if (tap_now_ns() > until) {
            report_patience_ns = report_patience_ns / 2;
            return false;
        }
        sched_yield();
    }
    return true;
}

static void log_report(const struct counted_gpu *gpu, const struct query *query)
{
    struct {
        struct tap_query header;
        uint8_t report[LARGEST_REPORT];
    } entry = {.header = query->header};
    size_t size = 0;
    if ((int32_t)OPENCL_CALL(query->runtime, clGetEventProfilingInfo, query->event,
                             CL_PROFILING_COMMAND_PERFCOUNTERS_INTEL, 0, 0, (word)&size) ||
        !size || size > LARGEST_REPORT)
        return;
    if (!read_report(query, entry.report, size))
        memset(entry.report, 0, size); /* as for any lost report */
    tap_log_code(&queries_log, NULL, gpu - gpus, &entry, sizeof entry.header + size);
}

/* False if it has not ended. */
static bool collect(struct counted_gpu *gpu, struct queries *list, struct query *query)
{
    int32_t status = opencl_status(query->runtime, query->event);
    if (status > CL_COMPLETE)
        return false;
    if (query->is_wanted && status == CL_COMPLETE)
        log_report(gpu, query);
    TAILQ_REMOVE(list, query, link);
    gpu->running_count -= list == &gpu->running;
    OPENCL_CALL(query->runtime, clReleaseEvent, query->event);
    OPENCL_CALL(query->runtime, clReleaseCommandQueue, query->twin);
    free(query);
    return true;
}

static void stop_waiting(struct counted_gpu *gpu)
{
    TAILQ_CONCAT(&gpu->overdue, &gpu->running, link);
    gpu->running_count = 0;
}

/* Collects what has ended, and waits until no more than `most` are running. Each wait in vain
 * halves the next, which bounds their sum. */
static void collect_oldest(struct counted_gpu *gpu, unsigned most)
{
    uint64_t until = tap_now_ns() + patience_ns;
    while (gpu->running_count) {
        if (collect(gpu, &gpu->running, TAILQ_FIRST(&gpu->running))) {
            until = tap_now_ns() + patience_ns;
        } else if (gpu->running_count <= most) {
            return;
        } else if (tap_now_ns() > until) {
            stop_waiting(gpu);
            patience_ns = patience_ns / 2;
        } else {
            sched_yield();
        }
    }
}

static void collect_overdue(struct counted_gpu *gpu)
{
    for (struct query *query = TAILQ_FIRST(&gpu->overdue), *next; query; query = next) {
        next = TAILQ_NEXT(query, link);
        collect(gpu, &gpu->overdue, query);
    }
}

void opencl_collect_queries(void)
{
    for (struct counted_gpu *gpu = gpus; gpu < gpus + TAP_COUNT(gpus); gpu++) {
        bool has_any = !TAILQ_EMPTY(&gpu->running) || !TAILQ_EMPTY(&gpu->overdue);
        if (has_any && !pthread_mutex_trylock(&gpu->lock)) {
            collect_oldest(gpu, -1);
            collect_overdue(gpu);
            pthread_mutex_unlock(&gpu->lock);
        }
    }
}

static bool add_twin(struct counted_gpu *gpu, struct queue *queue)
{
    /* The driver aborts the process if it started without this library. */
    void *library = dlopen("libigdml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return give_up(gpu, "unloaded");
    dlclose(library);
    if (!queries_claim(&gpu->claim, settings_of(gpu)->sets_folder, true))
        return give_up(gpu, "taken");
    if (!opencl_add_counting_twin(queue)) {
        if (!gpu->first_twin)
            queries_end_claim(&gpu->claim);
        return give_up(gpu, "refused");
    }
    return true;
}

static bool prepare(struct counted_gpu *gpu, struct queue *queue)
{
    if (query_count >= opencl_settings.queries.limit)
        return give_up(gpu, "limit");
    if (!queue->counting_twin && !add_twin(gpu, queue))
        return false;
    /* Only now that we have the counters, or we would replace the set of whoever has them. Without
     * a set, the driver leaves a gap in the launch's commands, so each launch looks again. */
    bool has_set = gpu->first_twin && opencl_has_metric_set(settings_of(gpu));
    if (!gpu->first_twin) {
        gpu->runtime = queue->device.runtime, gpu->first_twin = queue->counting_twin;
        OPENCL_CALL(gpu->runtime, clRetainCommandQueue, gpu->first_twin);
    }
    const char *problem = has_set ? NULL : opencl_store_metric_set(settings_of(gpu));
    return !problem || give_up(gpu, problem);
}

static struct counted_gpu *gpu_for(const struct device *device)
{
    for (unsigned i = 0; device->is_intel_gpu && i < opencl_settings.queries.device_count; i++)
        if (!memcmp(settings_of(&gpus[i])->uuid, device->uuid, sizeof device->uuid))
            return &gpus[i];
    return NULL;
}

static bool lock(struct counted_gpu *gpu)
{
    int error = opencl_lock_within(&gpu->lock, patience_ns);
    if (error == ETIMEDOUT)
        patience_ns = patience_ns / 2;
    return !error;
}

struct counted_gpu *opencl_begin_query(struct queue *queue)
{
    struct counted_gpu *gpu = gpu_for(&queue->device);
    if (!gpu || gpu->is_given_up || !lock(gpu))
        return NULL;
    struct query *last = TAILQ_LAST(&gpu->running, queries);
    bool is_behind_last = last && last->twin == queue->counting_twin && queue->is_in_order;
    collect_oldest(gpu, is_behind_last ? MOST_RUNNING : 0);
    if (opencl_is_tracing() && !gpu->is_given_up && prepare(gpu, queue))
        return gpu;
    pthread_mutex_unlock(&gpu->lock);
    return NULL;
}

void opencl_end_query(struct counted_gpu *gpu, const struct queue *queue, word event,
                      const struct tap_record *call)
{
    struct query *query = event ? malloc(sizeof *query) : NULL;
    if (query) {
        bool is_in_turn = TAILQ_EMPTY(&gpu->overdue);
        *query = (struct query){
            .runtime = queue->device.runtime,
            .event = event,
            .twin = queue->counting_twin,
            .is_wanted = true,
            .header = {call->start_ns - 1, call->start_ns, call->thread, is_in_turn}};
        OPENCL_CALL(query->runtime, clRetainEvent, event);
        /* So that its last release, which waits for its work, comes after that work. */
        OPENCL_CALL(query->runtime, clRetainCommandQueue, query->twin);
        TAILQ_INSERT_TAIL(&gpu->running, query, link);
        gpu->running_count++, query_count++;
    }
    pthread_mutex_unlock(&gpu->lock);
}

int opencl_start_queries(void)
{
    start_counts();
    for (struct counted_gpu *gpu = gpus; gpu < gpus + TAP_COUNT(gpus); gpu++)
        gpu->is_given_up = false;
    if (!opencl_settings.queries.device_count)
        return 0;
    return tap_log_open(&queries_log, &opencl_settings.log, "opencl_queries");
}

static void let_go(struct counted_gpu *gpu)
{
    struct query *query;
    stop_waiting(gpu);
    collect_overdue(gpu);
    TAILQ_FOREACH(query, &gpu->overdue, link)
        query->is_wanted = false;
    if (gpu->first_twin) {
        OPENCL_CALL(gpu->runtime, clReleaseCommandQueue, gpu->first_twin);
        gpu->first_twin = 0;
        /* The set goes with the last twin. */
        if (!opencl_is_in_program && opencl_has_metric_set(settings_of(gpu)))
            queries_log_problem(&queries_log, "held", gpu - gpus);
    }
    queries_end_claim(&gpu->claim);
}

void opencl_stop_queries(void)
{
    for (struct counted_gpu *gpu = gpus; gpu < gpus + TAP_COUNT(gpus); gpu++)
        if (!opencl_lock_within(&gpu->lock, QUERY_PATIENCE_NS)) {
            let_go(gpu);
            pthread_mutex_unlock(&gpu->lock);
        }
    tap_log_close(&queries_log);
}
