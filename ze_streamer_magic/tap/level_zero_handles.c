/* Logs each launch that PTI will get wrong, because it mistakes a handle for an earlier one.
 *
 * PTI asks for a kernel's name once, and does not see one that is destroyed between two cells. The
 * next at that address gets its name. Tracing between cells cures that, but slows every launch.
 */
#include "level_zero.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct kernel {
    void *handle;
    char *first;      /* the name that PTI has */
    unsigned run;     /* for which the next holds */
    uint32_t changed; /* the true one's position in the log's names; 0 if it is the first */
};

static void *kernels;
static unsigned run;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint32_t changed_name(void *handle)
{
    struct kernel **place = tfind(&handle, &kernels, level_zero_by_handle), *known = place ? *place : NULL;
    if (known && known->run == run)
        return known->changed;
    size_t size;
    char *name = handle ? level_zero_fetch(ze.zeKernelGetName, handle, &size) : NULL;
    if (!name)
        return 0;
    if (known) {
        known->run = run;
        known->changed = strcmp(name, known->first) ? tap_log_name(&level_zero_log, name) : 0;
        free(name);
    } else if ((known = malloc(sizeof *known))) {
        *known = (struct kernel){handle, name, run, 0};
        tsearch(known, &kernels, level_zero_by_handle);
    }
    return known ? known->changed : 0;
}

static LEVEL_ZERO_CALLBACK(before_launch)
{
    struct tap_record record = {.kind = TAP_MISTAKEN, .call_ns = tap_now_ns()};
    if (!tap_log_is_ours(&level_zero_log) || level_zero_log.is_full)
        return;
    pthread_mutex_lock(&lock);
    record.name = changed_name(*arguments[1]);
    pthread_mutex_unlock(&lock);
    record.queue = lists_is_mistaken(*arguments[0]);
    if (record.name || record.queue) {
        record.thread = syscall(SYS_gettid);
        tap_log_write(&level_zero_log, &record, 1);
    }
}

static LEVEL_ZERO_CALLBACK(before_kernel_ends)
{
    pthread_mutex_lock(&lock);
    struct kernel **place = tfind(arguments[0], &kernels, level_zero_by_handle), *known = place ? *place : NULL;
    if (known) {
        tdelete(known, &kernels, level_zero_by_handle);
        free(known->first);
        free(known);
    }
    pthread_mutex_unlock(&lock);
}

void handles_end_run(void)
{
    pthread_mutex_lock(&lock);
    run++;
    pthread_mutex_unlock(&lock);
}

void handles_observe(void)
{
    level_zero_observe(LAUNCH_FUNCTIONS, BEFORE, before_launch);
    level_zero_observe("KernelDestroy", BEFORE, before_kernel_ends);
}
