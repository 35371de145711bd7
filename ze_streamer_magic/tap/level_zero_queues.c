/* Remembers the queues and command lists that were given work, so that a cell can wait for exactly
 * those. PTI makes a record only when it sees a wait succeed.
 */
#include "level_zero.h"

#include <stdlib.h>

enum { NOT_READY = 1 };

typedef int wait_function(void *handle, uint64_t timeout_ns);

struct queue {
    struct queue *next;
    void *handle;
    wait_function *wait;
};

static struct queue *queues;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wait_function *wait_for_list, *wait_for_queue;
static _Atomic uint64_t ending_ns; /* when the wait for the run's work began */
static _Atomic uintptr_t work_count, contexts_ending;

static struct queue **link_to(void *handle)
{
    struct queue **link = &queues;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

static void drop(struct queue **link)
{
    struct queue *queue = *link;
    *link = queue->next;
    free(queue);
}

static void remember(void *handle, wait_function *wait)
{
    work_count++;
    /* A thread that goes on launching must not keep the cell from ending. */
    if (ending_ns || !wait || !tap_log_is_ours(&level_zero_log))
        return;
    pthread_mutex_lock(&lock);
    struct queue **link = link_to(handle);
    if (!*link && !ending_ns && (*link = malloc(sizeof **link)))
        **link = (struct queue){.handle = handle, .wait = wait};
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(remember_list)
{
    if (!result)
        remember(*arguments[0], wait_for_list);
}

static LEVEL_ZERO_CALLBACK(remember_queue)
{
    if (!result)
        remember(*arguments[0], wait_for_queue);
}

static LEVEL_ZERO_CALLBACK(forget)
{
    if (!tap_log_is_ours(&level_zero_log))
        return;
    pthread_mutex_lock(&lock);
    struct queue **link = link_to(*arguments[0]);
    if (*link)
        drop(link);
    pthread_mutex_unlock(&lock);
}

/* As any context ends, PTI throws away all launches that have ended and that it has not read. */
static LEVEL_ZERO_CALLBACK(before_context_ends)
{
    contexts_ending++;
    if (!*arguments[0] || !tap_log_is_ours(&level_zero_log))
        return;
    *call = (void *)(work_count + 1);
    bool is_busy = false;
    pthread_mutex_lock(&lock);
    for (struct queue *queue = queues; queue && !is_busy; queue = queue->next)
        is_busy = queue->wait(queue->handle, 0) == NOT_READY;
    pthread_mutex_unlock(&lock);
    if (!events_have_pti_read(*arguments[0]) || is_busy)
        tap_log_problem(&level_zero_log, "context ended");
}

static LEVEL_ZERO_CALLBACK(after_context_ends)
{
    if (!result && *call != (void *)(work_count + 1)) /* others have launched meanwhile */
        tap_log_problem(&level_zero_log, "context ended");
    contexts_ending--;
}

void queues_start_run(void)
{
    ending_ns = 0;
}

void queues_observe(void)
{
    wait_for_list = level_zero_function("zeCommandListHostSynchronize");
    wait_for_queue = level_zero_function("zeCommandQueueSynchronize");
    level_zero_observe(WORK_FUNCTIONS(APPEND_NAME) LIST_EXECUTIONS " CommandListAppendGraphExt", AFTER,
                       remember_list);
    level_zero_observe("CommandQueueExecuteCommandLists", AFTER, remember_queue);
    level_zero_observe("CommandListDestroy CommandQueueDestroy", BEFORE, forget);
    level_zero_observe("ContextDestroy", BEFORE, before_context_ends);
    level_zero_observe("ContextDestroy", AFTER, after_context_ends);
}

bool queues_are_idle(uint64_t timeout_ns)
{
    ending_ns = ending_ns ?: tap_now_ns();
    /* Held across the wait, so that no other thread destroys the handle meanwhile. */
    pthread_mutex_lock(&lock);
    for (struct queue **link = &queues; *link;)
        /* A regular list answers with an error; the queue that runs it is the one to wait for. */
        if ((*link)->wait((*link)->handle, timeout_ns) == NOT_READY)
            link = &(*link)->next, timeout_ns = 0;
        else
            drop(link);
    bool is_idle = !queues;
    pthread_mutex_unlock(&lock);
    return is_idle;
}

uint64_t queues_end_run(void)
{
    if (contexts_ending)
        tap_log_problem(&level_zero_log, "context ended");
    pthread_mutex_lock(&lock);
    uint64_t waited_ns = queues ? 0 : ending_ns;
    ending_ns = tap_now_ns();
    while (queues)
        drop(&queues);
    pthread_mutex_unlock(&lock);
    return waited_ns;
}
