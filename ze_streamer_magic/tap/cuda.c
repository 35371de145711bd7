/* Starts and stops CUPTI's tracing, in a notebook or in a program under `gpumetrics run`. */
#include "cuda.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NOT_INITIALIZED = 15, SAVE_EVERY_US = 200000, POLL_US = 500 };
#define WAIT_AT_EXIT_NS 5000000000ull

struct tap_log cuda_log = TAP_CLOSED_LOG;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over starting, saving and stopping */
static void *cupti;
static bool is_tracing;
static uintptr_t run_number;

static int missing_function(void)
{
    return NOT_INITIALIZED;
}

void *cuda_driver_function(const char *name)
{
    static void *driver;
    driver = driver ?: dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return (driver ? tap_symbol(driver, name) : NULL) ?: missing_function;
}

static void *loaded_cupti(void)
{
    return cupti ?: dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD)
                 ?: dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
}

void *cupti_function(const char *name)
{
    void *library = loaded_cupti();
    return (library ? tap_symbol(library, name) : NULL) ?: missing_function;
}

int cuda_report(const char *what, int status)
{
    char text[64];
    snprintf(text, sizeof text, "%s %d", what, status);
    if (status)
        tap_log_problem(&cuda_log, text);
    return status;
}

/* So that a crash loses little, and CUPTI's own memory stays small. */
static void *save_regularly(void *own_run)
{
    for (bool goes_on = true; goes_on;) {
        usleep(SAVE_EVERY_US);
        pthread_mutex_lock(&lock);
        if ((goes_on = is_tracing && run_number == (uintptr_t)own_run)) {
            cuda_activity_save_finished();
            cuda_stalls_save();
        }
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

/* Returns an errno if there is no log. Any other failure is in the log. */
static int start(const struct tap_cuda_settings *settings, bool cuda_is_starting)
{
    int error = tap_log_open(&cuda_log, &settings->log, "cuda");
    if (error)
        return error;
    /* Two copies in one process cannot both trace. */
    cupti = loaded_cupti() ?: dlopen(settings->library, RTLD_LAZY | RTLD_NODELETE);
    uint32_t version = 0;
    if (cuda_report("library", CUPTI(cuptiGetVersion, &version)))
        return 0;
    if (version < settings->oldest_version || version > settings->newest_version) {
        cuda_report("version", version);
        return 0;
    }
    pthread_mutex_lock(&lock);
    is_tracing = true;
    if (settings->may_detach && run_number)
        cuda_stalls_reattach();
    /* In the other order, CUPTI refuses to trace. */
    if (!cuda_report("tracing", cuda_activity_start(settings)) && settings->log2_stall_cycles)
        cuda_stalls_start(settings->log2_stall_cycles, cuda_is_starting);
    tap_start_thread(NULL, save_regularly, (void *)++run_number);
    pthread_mutex_unlock(&lock);
    return 0;
}

TAP_EXPORT int tap_cuda_start(const struct tap_cuda_settings *settings)
{
    return start(settings, false);
}

TAP_EXPORT void tap_cuda_trace_origins(void)
{
    if (!tap_log_is_ours(&cuda_log))
        return;
    pthread_mutex_lock(&lock);
    cuda_report("tracing", cuda_activity_begin_calls());
    pthread_mutex_unlock(&lock);
}

TAP_EXPORT int tap_cuda_is_idle(void)
{
    if (!tap_log_is_ours(&cuda_log))
        return true;
    pthread_mutex_lock(&lock);
    cuda_activity_end_calls();
    bool is_idle = cuda_activity_save_finished();
    pthread_mutex_unlock(&lock);
    return is_idle;
}

TAP_EXPORT void tap_cuda_stop(void)
{
    if (!tap_log_is_ours(&cuda_log))
        return;
    pthread_mutex_lock(&lock);
    is_tracing = false;
    cuda_stalls_stop();
    cuda_activity_stop();
    tap_log_close(&cuda_log);
    pthread_mutex_unlock(&lock);
}

static void finish_program(void)
{
    uint64_t deadline = tap_now_ns() + WAIT_AT_EXIT_NS;
    while (!tap_cuda_is_idle() && tap_now_ns() < deadline)
        usleep(POLL_US);
    tap_cuda_stop();
}

/* The driver calls this as it starts, in the library that CUDA_INJECTION64_PATH names. */
TAP_EXPORT int InitializeInjection(void)
{
    static struct tap_cuda_settings settings;
    if (!tap_log_is_ours(&cuda_log) && tap_program_settings("cuda", &settings, sizeof settings) &&
        !start(&settings, true))
        atexit(finish_program);
    return true;
}

/* CUPTI serves one client. A program's own profiler begins with one of these two calls. */
static void make_way(void)
{
    if (!tap_log_is_ours(&cuda_log))
        return;
    cuda_report("displaced", true);
    finish_program();
}

TAP_EXPORT int cuptiActivityRegisterCallbacks(void *request, void *complete)
{
    make_way();
    return CUPTI(cuptiActivityRegisterCallbacks, request, complete);
}

TAP_EXPORT int cuptiActivityRegisterTimestampCallback(void *clock)
{
    make_way();
    return CUPTI(cuptiActivityRegisterTimestampCallback, clock);
}

/* For the sampler process, whose samples CUPTI stamps with the same callback. */
TAP_EXPORT uint64_t tap_cuda_now_ns(void)
{
    return tap_now_ns();
}
