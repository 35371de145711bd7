/* Logs each launch that PTI will get wrong, because it mistakes a handle for an earlier one.
 *
 * PTI describes a kernel or a command list once, and does not see one that is destroyed between two
 * cells. The next at that address gets its name, or its device. Tracing between cells cures
 * that, but PTI then slows every launch, and keeps memory for it.
 */
#include "level_zero.h"

#include <dlfcn.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct described {
    void *handle;
    char *first;      /* the description that PTI has */
    unsigned run;     /* for which the next holds */
    uint32_t changed; /* the true one's position in the log's names; 0 if it is the first */
};

static void *kernels, *lists;
static unsigned run;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int by_handle(const void *left, const void *right)
{
    void *const *a = left, *const *b = right;
    return (*a > *b) - (*a < *b);
}

static char *describe_kernel(void *kernel)
{
    size_t size;
    return level_zero_fetch(ze.zeKernelGetName, kernel, &size);
}

static char *describe_list(void *list)
{
    void *device;
    uint8_t is_immediate;
    char *text;
    if (ze.zeCommandListGetDeviceHandle(list, &device) || ze.zeCommandListIsImmediate(list, &is_immediate))
        return NULL;
    return asprintf(&text, "%p %d", device, is_immediate) < 0 ? NULL : text;
}

static uint32_t changed(void **tree, void *handle, char *(*describe)(void *))
{
    struct described **place = tfind(&handle, tree, by_handle), *known = place ? *place : NULL;
    if (known && known->run == run)
        return known->changed;
    char *text = handle ? describe(handle) : NULL;
    if (!text)
        return 0;
    if (known) {
        known->run = run;
        known->changed = strcmp(text, known->first) ? tap_log_name(&level_zero_log, text) : 0;
        free(text);
    } else if ((known = malloc(sizeof *known))) {
        *known = (struct described){handle, text, run, 0};
        tsearch(known, tree, by_handle);
    }
    return known ? known->changed : 0;
}

static LEVEL_ZERO_CALLBACK(before_launch)
{
    struct tap_record record = {.kind = TAP_MISTAKEN, .call_ns = tap_now_ns()};
    if (!tap_log_is_ours(&level_zero_log) || level_zero_log.is_full)
        return;
    pthread_mutex_lock(&lock);
    record.name = changed(&kernels, *arguments[1], describe_kernel);
    record.queue = changed(&lists, *arguments[0], describe_list);
    pthread_mutex_unlock(&lock);
    if (record.name || record.queue) {
        record.thread = syscall(SYS_gettid);
        tap_log_write(&level_zero_log, &record, 1);
    }
}

static void forget(void **tree, void *handle)
{
    pthread_mutex_lock(&lock);
    struct described **place = tfind(&handle, tree, by_handle), *known = place ? *place : NULL;
    if (known) {
        tdelete(known, tree, by_handle);
        free(known->first);
        free(known);
    }
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(before_kernel_ends)
{
    forget(&kernels, *arguments[0]);
}

static LEVEL_ZERO_CALLBACK(before_list_ends)
{
    forget(&lists, *arguments[0]);
}

/* PTI describes a list afresh if it sees it made. */
static LEVEL_ZERO_CALLBACK(after_list_is_made)
{
    if (!result)
        forget(&lists, **(void ***)arguments[3]);
}

/* A list that PTI mistakes can crash it, if the earlier one's context is gone too. SYCL keeps its
 * context and lists. Without SYCL, tracing therefore stays on while PTI knows any list.
 */
void handles_end_run(void)
{
    static bool is_held;
    bool has_sycl = dlopen("libur_adapter_level_zero.so.0", RTLD_LAZY | RTLD_NOLOAD) ||
                    dlopen("libur_adapter_level_zero_v2.so.0", RTLD_LAZY | RTLD_NOLOAD);
    pthread_mutex_lock(&lock);
    run++;
    bool is_needed = lists && !has_sycl;
    pthread_mutex_unlock(&lock);
    level_zero_hold_tracing_layer(&is_held, is_needed);
}

void handles_observe(void)
{
    level_zero_observe(LAUNCH_FUNCTIONS, BEFORE, before_launch);
    level_zero_observe("KernelDestroy", BEFORE, before_kernel_ends);
    level_zero_observe("CommandListDestroy", BEFORE, before_list_ends);
    level_zero_observe("CommandListCreate CommandListCreateImmediate", AFTER, after_list_is_made);
}
