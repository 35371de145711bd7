/* Starts and stops Level Zero tracing: for a cell when Python asks, for a program at its zeInit. */
#include "level_zero.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GPU_ONLY = 1, TRACER_DESC = 1, MOST_DRIVERS = 16, UNINITIALIZED = 0x78000001 };
#define WAIT_SLICE_NS 2000000
#define WAIT_AT_EXIT_NS 10000000000

struct tap_log level_zero_log = TAP_CLOSED_LOG;
struct level_zero_functions ze;
_Atomic bool level_zero_precedes_pti;
bool level_zero_is_forked;
static void *newest_tracer;
static bool is_tracing;

void *level_zero_function(const char *name)
{
    static void *loader;
    loader = loader ?: dlopen("libze_loader.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    return loader ? tap_symbol(loader, name) : NULL;
}

void *level_zero_extension(const char *name)
{
    int (*look_up)(void *, const char *, void **) =
        level_zero_function("zeDriverGetExtensionFunctionAddress");
    void *drivers[MOST_DRIVERS], *function;
    uint32_t count = MOST_DRIVERS;
    if (!ze.zeDriverGet || !look_up || ze.zeDriverGet(&count, drivers))
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        if (!look_up(drivers[i], name, &function))
            return function;
    return NULL;
}

void *level_zero_unwrapped(int type, void *handle)
{
    return ze.zelLoaderTranslateHandle && ze.zelLoaderTranslateHandle(type, handle, &handle) ? NULL : handle;
}

int level_zero_by_handle(const void *left, const void *right)
{
    void *const *a = left, *const *b = right;
    return (*a > *b) - (*a < *b);
}

bool level_zero_is_capturing(void *list)
{
    return ze.zeCommandListIsGraphCaptureEnabledExp && (list = level_zero_unwrapped(LIST_HANDLE, list)) &&
           ze.zeCommandListIsGraphCaptureEnabledExp(list) == DRIVERS_QUERY_TRUE;
}

void *level_zero_fetch(level_zero_getter *get, void *handle, size_t *size)
{
    *size = 0;
    void *contents = get && !get(handle, size, NULL) ? calloc(*size + 1, 1) : NULL;
    if (contents && !get(handle, size, contents))
        return contents;
    free(contents);
    *size = 0;
    return NULL;
}

void level_zero_observe(const char *functions, enum moment moment, level_zero_callback *callback)
{
    char function[64], name[128];
    for (int length; sscanf(functions, "%63s%n", function, &length) == 1; functions += length) {
        snprintf(name, sizeof name, "zelTracer%sRegisterCallback", function);
        int (*add)(void *, enum moment, level_zero_callback *) = level_zero_function(name);
        if (add) /* an older loader lacks the newer functions */
            add(newest_tracer, moment, callback);
    }
}

bool level_zero_add_tracer(void (*observe)(void))
{
    static void *added;
    struct {
        int stype;
        void *next, *user_data;
    } description = {TRACER_DESC, NULL, &added};
    int (*create)(void *, void **) = level_zero_function("zelTracerCreate");
    int (*set_enabled)(void *, uint8_t) = level_zero_function("zelTracerSetEnabled");
    if (tap_set_has(&added, observe))
        return true;
    if (!create || create(&description, &newest_tracer))
        return false;
    observe();
    return !set_enabled(newest_tracer, true) && tap_set_add(&added, observe);
}

void level_zero_hold_tracing_layer(bool *is_held, bool is_needed)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the loader's count has none */
    int (*change)(void) =
        level_zero_function(is_needed ? "zelEnableTracingLayer" : "zelDisableTracingLayer");
    pthread_mutex_lock(&lock);
    if (is_needed != *is_held && !change())
        *is_held = is_needed;
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(save_after_wait)
{
    if (!result && tap_log_is_ours(&level_zero_log))
        pti_save_unfinished_buffers();
}

static void observe_waits(void)
{
    level_zero_observe(WAIT_FUNCTIONS " EventQueryStatus " END_FUNCTIONS, AFTER, save_after_wait);
}

static void note_fork(void)
{
    level_zero_is_forked = true;
}

static void observe_late(void)
{
    aside_observe();
    handles_observe();
    events_observe_late();
}

static void find_functions(void)
{
#define FIND(name, ...) ze.name = level_zero_function(#name);
    LEVEL_ZERO_FUNCTIONS(FIND)
#define FIND_IN_DRIVER(name, ...) ze.name = level_zero_extension(#name);
    DRIVER_FUNCTIONS(FIND_IN_DRIVER)
    pthread_atfork(NULL, NULL, note_fork);
    level_zero_precedes_pti = !pti_loaded_view();
}

/* Callbacks run in the order in which their tracers came: our early ones, PTI's, our late ones. */
TAP_EXPORT const char *tap_level_zero_load(const struct tap_level_zero_settings *settings)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    bool has_tracers = ze.zeCommandListIsImmediate && level_zero_add_tracer(lists_observe_early) &&
                       level_zero_add_tracer(events_observe_early) &&
                       level_zero_add_tracer(gate_observe_early);
    const char *problem = pti_load(settings);
    if (problem || (has_tracers && level_zero_add_tracer(gate_observe_late)))
        return problem;
    return "the loader has no tracing layer";
}

static const char *start(const struct tap_level_zero_settings *settings, bool may_crash)
{
    const char *problem = tap_level_zero_load(settings);
    if (problem)
        return problem;
    /* From here on, no handle ends unseen. */
    level_zero_hold_tracing_layer(&is_tracing, true);
    lists_start_run();
    queues_start_run();
    code_start_run(settings->catches_code);
    bool is_closed = gate_close();
    problem = pti_start(settings);
    gate_open(is_closed);
    if (problem)
        return problem;
    if (!level_zero_add_tracer(copies_observe) || !level_zero_add_tracer(queues_observe) ||
        !level_zero_add_tracer(observe_late) ||
        (settings->catches_code && !level_zero_add_tracer(code_observe)) ||
        (may_crash && !level_zero_add_tracer(observe_waits)))
        return "the tracing layer refused";
    events_start();
    return settings->queries.device_count ? queries_start(settings) : NULL;
}

TAP_EXPORT const char *tap_level_zero_start(const struct tap_level_zero_settings *settings)
{
    int error = tap_log_open(&level_zero_log, &settings->log, "level_zero");
    return error ? strerror(error) : start(settings, false);
}

TAP_EXPORT int tap_level_zero_is_idle(void)
{
    if (!is_tracing || !tap_log_is_ours(&level_zero_log))
        return true;
    pti_end_api_calls(); /* our own waits are none of the program's calls */
    return queues_are_idle(WAIT_SLICE_NS);
}

TAP_EXPORT void tap_level_zero_stop(void)
{
    if (!tap_log_is_ours(&level_zero_log))
        return;
    pti_end_api_calls();
    if (is_tracing)
        lists_end_run(queues_end_run());
    handles_end_run();
    bool is_closed = gate_close();
    pti_stop();
    gate_open(is_closed);
    queries_stop();
    tap_log_close(&level_zero_log);
    level_zero_hold_tracing_layer(&is_tracing, false);
}

static void *save_remaining_work(void *unused)
{
    uint64_t deadline = tap_now_ns() + WAIT_AT_EXIT_NS;
    while (!tap_level_zero_is_idle() && tap_now_ns() < deadline)
        continue;
    pti_save_unfinished_buffers();
    return unused;
}

/* On a new thread: at exit, this one's state in PTI and the loader is destroyed already. */
static void finish_program(void)
{
    pthread_t thread;
    if (tap_log_is_ours(&level_zero_log) && tap_start_thread(&thread, save_remaining_work, NULL))
        pthread_join(thread, NULL);
}

static bool has_gpu_driver(void)
{
    /* PTI aborts the process if it finds none. */
    uint32_t count = 0;
    int (*init)(uint32_t) = level_zero_function("zeInit");
    int (*get_drivers)(uint32_t *, void *) = level_zero_function("zeDriverGet");
    return !init(GPU_ONLY) && !get_drivers(&count, NULL) && count;
}

static int start_in_program(int init_result)
{
    static atomic_flag has_started = ATOMIC_FLAG_INIT; /* PTI calls zeInit too */
    static struct tap_level_zero_settings settings;
    if (init_result || atomic_flag_test_and_set(&has_started) ||
        !tap_program_settings("level_zero", &settings, sizeof settings) || !has_gpu_driver() ||
        tap_log_open(&level_zero_log, &settings.log, "level_zero"))
        return init_result;
    const char *problem = start(&settings, true);
    if (problem)
        tap_log_problem(&level_zero_log, problem);
    else
        atexit(finish_program);
    return init_result;
}

TAP_EXPORT int zeInit(uint32_t flags)
{
    int (*real)(uint32_t) = level_zero_function("zeInit");
    return real ? start_in_program(real(flags)) : UNINITIALIZED;
}

TAP_EXPORT int zeInitDrivers(uint32_t *count, void *drivers, void *description)
{
    int (*real)(uint32_t *, void *, void *) = level_zero_function("zeInitDrivers");
    return real ? start_in_program(real(count, drivers, description)) : UNINITIALIZED;
}

static void *substitute_init(void *found)
{
    return found == level_zero_function("zeInit") ? zeInit : found;
}

static void *substitute_init_drivers(void *found)
{
    return found == level_zero_function("zeInitDrivers") ? zeInitDrivers : found;
}

TAP_ON_LOOKUP(zeInit, substitute_init);
TAP_ON_LOOKUP(zeInitDrivers, substitute_init_drivers);

/* PTI serves one client, and torch.profiler crashes on a buffer that is not its own. */
TAP_EXPORT int ptiViewSetCallbacks(void *request, void *complete)
{
    if (is_tracing) {
        finish_program();
        tap_log_problem(&level_zero_log, "another client");
        tap_level_zero_stop();
    }
    void *view = pti_loaded_view();
    int (*real)(void *, void *) = view ? tap_symbol(view, "ptiViewSetCallbacks") : NULL;
    return real ? real(request, complete) : UNINITIALIZED;
}
