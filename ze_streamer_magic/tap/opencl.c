/* Starts and stops OpenCL tracing: for a cell when Python asks, for a program when it loads a
 * runtime. It never loads one itself.
 */
#include "opencl.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define PROGRAM_POLL_US 10000
#define WAIT_AT_EXIT_NS 1000000000

struct tap_log opencl_log = TAP_CLOSED_LOG;
struct tap_opencl_settings opencl_settings;
bool opencl_is_in_program;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_on, has_log, is_watched, is_loader_starting, have_calls_ended;
static int64_t ending_ns;
static _Thread_local uint32_t this_thread;

uint32_t opencl_thread(void)
{
    return this_thread ?: (this_thread = syscall(SYS_gettid));
}

int opencl_lock_within(pthread_mutex_t *mutex, uint64_t patience_ns)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += patience_ns;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    return pthread_mutex_timedlock(mutex, &deadline);
}

static void start_afresh_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    this_thread = 0;
    has_log = is_watched = false;
    is_on = is_on && opencl_is_in_program;
    opencl_forget_parents_queues();
    opencl_forget_parents_queries();
    opencl_forget_parents_cpu();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, start_afresh_in_child);
}

static int open_logs(void)
{
    return tap_log_open(&opencl_log, &opencl_settings.log, "opencl") ?: opencl_start_queries();
}

/* Each process of a program opens its log when it first has something to write. */
bool opencl_is_tracing(void)
{
    if (is_on && !has_log) {
        pthread_mutex_lock(&lock);
        if (!has_log && open_logs())
            is_on = false;
        has_log = true;
        pthread_mutex_unlock(&lock);
    }
    return is_on && !opencl_log.is_full;
}

bool opencl_logs_call(enum opencl_slot slot)
{
    /* A loader asks about platforms and devices itself, which are the table's first slots. */
    if (is_loader_starting && slot > clGetDeviceInfo_SLOT)
        is_loader_starting = false;
    return opencl_settings.logs_calls && !is_loader_starting && !have_calls_ended;
}

TAP_EXPORT int tap_opencl_start(const struct tap_opencl_settings *settings)
{
    opencl_settings = *settings;
    int error = open_logs();
    if (error)
        return error;
    opencl_forget_code();
    ending_ns = 0;
    have_calls_ended = false;
    is_on = has_log = true;
    opencl_find_runtimes();
    opencl_set_hooks(true);
    return 0;
}

TAP_EXPORT int tap_opencl_is_idle(void)
{
    have_calls_ended = true;
    /* A thread that goes on launching must not keep the cell from ending. */
    ending_ns = ending_ns ?: (int64_t)tap_now_ns();
    if (!opencl_has_ended(ending_ns))
        return false;
    ending_ns = 0;
    return true;
}

static void stop(void)
{
    is_on = false;
    opencl_set_hooks(false);
    opencl_sweep(THOROUGH);
    opencl_stop_sampling_cpu();
    opencl_drop_queues();
    opencl_stop_queries();
}

/* Queries that outlasted their run hold the counters until this finds them ended. */
TAP_EXPORT void tap_opencl_release_ended_queries(void)
{
    opencl_collect_queries();
}

TAP_EXPORT void tap_opencl_stop(void)
{
    stop();
    unsigned hooked = opencl_runtime_count();
    opencl_find_runtimes();
    if (opencl_runtime_count() > hooked)
        tap_log_problem(&opencl_log, "loaded unseen");
    tap_log_close(&opencl_log);
}

/* Saves what a program does not wait for, in case it crashes. */
static void *keep_sweeping(void *unused)
{
    while (is_on) {
        opencl_sweep(IN_PASSING);
        usleep(PROGRAM_POLL_US);
    }
    return unused;
}

static void finish_program(void)
{
    if (!is_watched || !atomic_exchange(&is_on, false))
        return;
    uint64_t deadline = tap_now_ns() + WAIT_AT_EXIT_NS;
    while (!tap_opencl_is_idle()) {
        if (tap_now_ns() > deadline) {
            tap_log_problem(&opencl_log, "unfinished");
            break;
        }
        usleep(500);
    }
    stop();
}

/* At the first launch, so that the exit handler runs before those of the runtime. */
void opencl_watch_program(void)
{
    if (!opencl_is_in_program || is_watched || atomic_exchange(&is_watched, true))
        return;
    atexit(finish_program);
    tap_start_thread(NULL, keep_sweeping, NULL);
}

static void read_program_settings(void)
{
    if (!is_on && tap_program_settings("opencl", &opencl_settings, sizeof opencl_settings))
        is_on = opencl_is_in_program = true;
}

static bool is_wanted(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_program_settings);
    return is_on;
}

/* OPENCL_LAYERS names this library, so a loader calls this just after it has started its runtimes.
 * That news is all we want: a real layer could never be taken out again.
 */
TAP_EXPORT int32_t clGetLayerInfo(void)
{
    if (is_wanted()) {
        is_loader_starting = false;
        opencl_find_runtimes();
        opencl_set_hooks(true);
    }
    return CL_INVALID_VALUE;
}

/* Never called, but a loader asks nothing of a library that lacks them. */
TAP_EXPORT int32_t clInitLayer(void) __attribute__((alias("clGetLayerInfo")));
TAP_EXPORT int32_t clInitLayerWithProperties(void) __attribute__((alias("clGetLayerInfo")));
TAP_EXPORT int32_t clDeinitLayer(void) __attribute__((alias("clGetLayerInfo")));

/* Loaders that know no layers give themselves away by this look-up in each runtime. */
static void *notice_runtime(void *found)
{
    if (is_wanted()) {
        unsigned known = opencl_runtime_count();
        opencl_add_runtime(found);
        if (opencl_runtime_count() > known)
            is_loader_starting = true;
        opencl_set_hooks(true);
    }
    return found;
}

TAP_ON_LOOKUP(clGetExtensionFunctionAddress, notice_runtime);
