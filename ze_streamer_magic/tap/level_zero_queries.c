/* Query mode: puts a metric query around each kernel launch, and logs its raw report.
 *
 * Only the host waits for a launch's turn, and not for long. A wait on the device would hang a
 * program whose earlier launch depends on a later one.
 */
#include "level_zero_pools.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct tap_log queries_log = TAP_CLOSED_LOG;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tap_query_settings settings;
static struct gpu *gpus;
static unsigned cell;
static uint64_t query_count, patience_ns;
static pid_t owner;

static void report_problem(const char *problem, const struct gpu *gpu)
{
    queries_log_problem(&queries_log, problem, gpu->number);
}

static struct gpu *gpu_for(void *device)
{
    struct gpu *gpu = gpus;
    while (gpu && gpu->handle != device)
        gpu = gpu->next;
    if (!gpu && (gpu = malloc(sizeof *gpu))) {
        *gpu = (struct gpu){.next = gpus, .handle = device};
        TAILQ_INIT(&gpu->running);
        gpus = gpu;
    }
    if (!gpu || gpu->cell == cell)
        return gpu;
    gpu->cell = cell, gpu->group = NULL, gpu->is_active = false;
    struct device_properties properties = {.stype = DEVICE_PROPERTIES};
    ze.zeDeviceGetProperties(device, &properties);
    for (unsigned i = 0; i < settings.device_count; i++)
        if (!memcmp(settings.devices[i].uuid, properties.uuid, sizeof properties.uuid)) {
            gpu->number = i;
            if (!(gpu->group = pools_find_group(device, settings.devices[i].group)))
                report_problem("disabled", gpu);
        }
    return gpu;
}

static void start_running(struct slot *slot, void *queue)
{
    struct slot *last = TAILQ_LAST(&slot->gpu->running, slots);
    slot->header.is_in_turn = !last || (last->queue == queue && last->header.is_in_turn);
    slot->queue = queue;
    slot->is_running = true;
    TAILQ_INSERT_TAIL(&slot->gpu->running, slot, link);
    slot->gpu->running_count++;
}

static void stop_running(struct slot *slot)
{
    TAILQ_REMOVE(&slot->gpu->running, slot, link);
    slot->gpu->running_count--;
    slot->is_running = false;
    if (slot->is_immediate) /* any other list may run again */
        slot->list = NULL;
}

static void log_report(const struct slot *slot)
{
    static struct {
        struct tap_query header;
        uint8_t report[LARGEST_REPORT];
    } entry;
    size_t size = 0;
    entry.header = slot->header;
    if (slot->cell != cell || ze.zetMetricQueryGetData(slot->query, &size, NULL) ||
        size > LARGEST_REPORT)
        return;
    if (ze.zetMetricQueryGetData(slot->query, &size, entry.report))
        memset(entry.report, 0, size); /* as for any lost report */
    tap_log_code(&queries_log, NULL, slot->gpu->number, &entry, sizeof entry.header + size);
}

/* False if it has not ended. Each wait in vain halves the next, which bounds their sum. */
static bool collect(struct slot *slot, bool waits)
{
    uint64_t timeout_ns = waits && !slot->is_overdue ? patience_ns : 0;
    for (uint64_t until = tap_now_ns() + timeout_ns; !slot->is_appended && tap_now_ns() < until;)
        sched_yield();
    if (slot->is_appended && !ze.zeEventHostSynchronize(slot->event, timeout_ns)) {
        log_report(slot);
        stop_running(slot);
        return true;
    }
    if (timeout_ns)
        slot->is_overdue = true, patience_ns /= 2;
    return false;
}

/* Collects what has ended, and waits until no more than `most` are running. */
static void collect_oldest(struct gpu *gpu, unsigned most)
{
    while (gpu->running_count && collect(TAILQ_FIRST(&gpu->running), gpu->running_count > most))
        continue;
}

static void wait_for_turn(struct gpu *gpu, void *queue)
{
    struct slot *last = TAILQ_LAST(&gpu->running, slots);
    collect_oldest(gpu, last && last->queue == queue ? MOST_RUNNING : 0);
}

/* What we append would not follow a change to a mutable list, nor go into a graph. */
static bool takes_queries(void *list)
{
    uint8_t is_mutable = false;
    void *drivers_list = level_zero_unwrapped(LIST_HANDLE, list);
    if (drivers_list && ze.zeCommandListIsMutableExp)
        ze.zeCommandListIsMutableExp(drivers_list, &is_mutable);
    return drivers_list && !is_mutable && !level_zero_is_capturing(list);
}

static struct slot *slot_for(void *list)
{
    void *device, *context;
    uint8_t is_immediate;
    if (ze.zeCommandListGetDeviceHandle(list, &device) ||
        ze.zeCommandListGetContextHandle(list, &context) ||
        ze.zeCommandListIsImmediate(list, &is_immediate) || !takes_queries(list))
        return NULL;
    struct gpu *gpu = gpu_for(device);
    if (!gpu || !gpu->group)
        return NULL;
    if (!queries_claim(&gpu->claim, settings.devices[gpu->number].sets_folder, false)) {
        report_problem("taken", gpu);
        gpu->group = NULL;
        return NULL;
    }
    if (is_immediate)
        wait_for_turn(gpu, list);
    struct slot *slot = query_count < settings.limit ? pools_take(gpu, context) : NULL;
    if (slot) {
        query_count++;
        slot->list = list, slot->is_immediate = is_immediate, slot->cell = cell;
    } else if (query_count == settings.limit || !gpu->pools) {
        report_problem(query_count == settings.limit ? "limit" : "refused", gpu);
        gpu->group = NULL;
        if (!gpu->pools)
            queries_end_claim(&gpu->claim);
    }
    return slot;
}

static bool append_begin(const struct slot *slot, uint32_t wait_count, void **waits)
{
    /* What the launch waits for must end before the query begins. */
    if (wait_count && ze.zeCommandListAppendWaitOnEvents(slot->list, wait_count, waits))
        return false;
    /* Without this reset, the driver drops commands: a list's first begin as it changes buffers,
     * and an end whose event it has made counter-based. */
    return !ze.zeCommandListAppendEventReset(slot->list, slot->event) &&
           !ze.zetCommandListAppendMetricQueryBegin(slot->list, slot->query);
}

/* `waits` points to the launch's last two arguments. */
static struct slot *begin_query(void *list, void ***waits)
{
    static _Thread_local int64_t last_launch_ns;
    if (!tap_log_is_ours(&queries_log))
        return NULL;
    pthread_mutex_lock(&lock);
    struct slot *slot = tap_log_is_ours(&queries_log) ? slot_for(list) : NULL; /* still */
    if (slot && !append_begin(slot, *(uint32_t *)waits[0], *waits[1]))
        slot->list = NULL, slot = NULL;
    int64_t now = tap_now_ns();
    if (slot) {
        slot->header = (struct tap_query){last_launch_ns, now, syscall(SYS_gettid), false};
        if (slot->is_immediate)
            start_running(slot, list);
    }
    last_launch_ns = now;
    pthread_mutex_unlock(&lock);
    return slot;
}

static LEVEL_ZERO_CALLBACK(before_launch)
{
    *call = begin_query(*arguments[0], arguments + 4);
}

static LEVEL_ZERO_CALLBACK(before_launch_with_parameters)
{
    *call = begin_query(*arguments[0], arguments + 5);
}

static LEVEL_ZERO_CALLBACK(before_launch_with_arguments)
{
    *call = begin_query(*arguments[0], arguments + 7);
}

/* Takes no lock: its holder may be waiting for this query. */
static LEVEL_ZERO_CALLBACK(after_launch)
{
    struct slot *slot = *call;
    if (!slot)
        return;
    if (ze.zetCommandListAppendMetricQueryEnd(slot->list, slot->query, slot->event, 0, NULL))
        ze.zeCommandListAppendSignalEvent(slot->list, slot->event);
    slot->is_appended = true;
}

static void for_each_executed(void ***arguments, void (*act)(struct slot *, void *queue))
{
    void **lists = *arguments[2];
    if (!lists || !tap_log_is_ours(&queries_log))
        return;
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; i < *(uint32_t *)arguments[1]; i++)
        for (struct gpu *gpu = gpus; gpu && lists[i]; gpu = gpu->next)
            FOR_EACH_SLOT(slot, gpu)
                if (slot->list == lists[i])
                    act(slot, *arguments[0]);
    pthread_mutex_unlock(&lock);
}

/* Even on the same queue, since a list that runs again overwrites its reports. */
static void wait_for_all(struct slot *slot, UNUSED void *queue)
{
    collect_oldest(slot->gpu, 0);
}

static void start_once(struct slot *slot, void *queue)
{
    if (!slot->queue)
        start_running(slot, queue);
}

static LEVEL_ZERO_CALLBACK(before_execution)
{
    for_each_executed(arguments, wait_for_all);
}

static LEVEL_ZERO_CALLBACK(after_execution)
{
    if (!result)
        for_each_executed(arguments, start_once);
}

/* A query may outlive its cell. The tracing layer then stays on, for the callbacks below. */
static void hold_tracing_layer(bool is_needed)
{
    static bool is_held;
    for (struct gpu *gpu = gpus; gpu; gpu = gpu->next)
        is_needed |= gpu->pools != NULL;
    level_zero_hold_tracing_layer(&is_held, is_needed);
}

static void release_if_stopped(struct gpu *gpu)
{
    if (tap_log_is_ours(&queries_log) || !gpu->pools)
        return;
    pools_release(gpu, NULL);
    hold_tracing_layer(false);
}

static LEVEL_ZERO_CALLBACK(after_wait)
{
    if (result || getpid() != owner || pthread_mutex_trylock(&lock))
        return;
    for (struct gpu *gpu = gpus; gpu; gpu = gpu->next) {
        collect_oldest(gpu, -1);
        release_if_stopped(gpu);
    }
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(before_list_or_context_ends)
{
    void *handle = *arguments[0];
    if (!handle || getpid() != owner)
        return;
    pthread_mutex_lock(&lock);
    for (struct gpu *gpu = gpus; gpu; gpu = gpu->next) {
        FOR_EACH_SLOT(slot, gpu)
            if (slot->list == handle || pool->context == handle) {
                if (slot->is_running && !collect(slot, true))
                    stop_running(slot);
                slot->list = NULL;
            }
        pools_release(gpu, handle);
        release_if_stopped(gpu);
    }
    hold_tracing_layer(tap_log_is_ours(&queries_log));
    pthread_mutex_unlock(&lock);
}

static void observe_ends(void)
{
    level_zero_observe(WAIT_FUNCTIONS " EventQueryStatus", AFTER, after_wait);
    level_zero_observe("CommandListReset CommandListDestroy ContextDestroy", BEFORE,
                       before_list_or_context_ends);
}

static void observe_launches(void)
{
    level_zero_observe("CommandListAppendLaunchKernel CommandListAppendLaunchCooperativeKernel "
                       "CommandListAppendLaunchKernelIndirect",
                       BEFORE, before_launch);
    level_zero_observe("CommandListAppendLaunchKernelWithParameters", BEFORE,
                       before_launch_with_parameters);
    level_zero_observe("CommandListAppendLaunchKernelWithArguments", BEFORE,
                       before_launch_with_arguments);
    level_zero_observe(LAUNCH_FUNCTIONS, AFTER, after_launch);
    const char *executions = "CommandQueueExecuteCommandLists" LIST_EXECUTIONS;
    level_zero_observe(executions, BEFORE, before_execution);
    level_zero_observe(executions, AFTER, after_execution);
}

const char *queries_start(const struct tap_level_zero_settings *given)
{
    if (!level_zero_add_tracer(observe_ends) || !level_zero_add_tracer(observe_launches))
        return "the tracing layer refused";
    pthread_mutex_lock(&lock);
    settings = given->queries;
    cell++, query_count = 0, patience_ns = QUERY_PATIENCE_NS, owner = getpid();
    int error = tap_log_open(&queries_log, &given->log, "queries");
    hold_tracing_layer(!error);
    pthread_mutex_unlock(&lock);
    return error ? strerror(error) : NULL;
}

static void release_unused(void *gpu)
{
    pools_release(gpu, NULL);
}

void queries_stop(void)
{
    if (!tap_log_is_ours(&queries_log))
        return;
    pthread_mutex_lock(&lock);
    for (struct gpu *gpu = gpus; gpu; gpu = gpu->next) {
        FOR_EACH_SLOT(slot, gpu)
            if (slot->is_running)
                collect(slot, false);
        aside_call_untraced(release_unused, gpu); /* PTI must not see an event destroyed */
        if (gpu->pools && gpu->cell == cell)
            report_problem("held", gpu);
    }
    tap_log_close(&queries_log);
    hold_tracing_layer(false);
    pthread_mutex_unlock(&lock);
}
