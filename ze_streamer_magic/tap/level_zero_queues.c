/* Remembers the queues and command lists that were given work, so that a cell can wait for exactly
 * those. PTI makes a record only when it sees a wait succeed.
 */
#include "level_zero.h"

#include <stdlib.h>

enum { NOT_READY = 1 };
#define FILLS "CommandListAppendMemoryFill CommandListAppendMemoryFillWithParameters"

typedef int wait_function(void *handle, uint64_t timeout_ns);

struct queue {
    struct queue *next;
    void *handle;
    wait_function *wait;
    uint64_t work_ns; /* when it last got any */
    unsigned users;   /* calls of the program's that a wait of ours must not overlap */
};

static struct queue *queues;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wait_function *wait_for_list, *wait_for_queue;
static _Atomic uint64_t ending_ns; /* when the wait for the run's work began */
static _Atomic uintptr_t work_count, contexts_ending;

static _Thread_local bool is_our_wait;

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
    if (*link)
        (*link)->work_ns = tap_now_ns();
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(remember_list)
{
    if (!result)
        remember(*arguments[0], wait_for_list);
}

/* A wait frees the patterns of a list's fills, and the driver takes no lock for that. */
static LEVEL_ZERO_CALLBACK(begin_use)
{
    *call = NULL;
    if (is_our_wait || !tap_log_is_ours(&level_zero_log))
        return;
    pthread_mutex_lock(&lock);
    struct queue *queue = *link_to(*arguments[0]);
    if (queue)
        queue->users++, *call = (void *)tap_now_ns();
    pthread_mutex_unlock(&lock);
}

static void end_use(void *handle, uint64_t began_ns, bool has_waited)
{
    if (!began_ns)
        return;
    pthread_mutex_lock(&lock);
    struct queue **link = link_to(handle), *queue = *link;
    if (queue && queue->users && !--queue->users && has_waited && queue->work_ns < began_ns)
        drop(link);
    pthread_mutex_unlock(&lock);
}

static LEVEL_ZERO_CALLBACK(after_fill)
{
    remember_list(arguments, result, user, call);
    end_use(*arguments[0], (uint64_t)*call, false);
}

static LEVEL_ZERO_CALLBACK(after_wait)
{
    end_use(*arguments[0], (uint64_t)*call, !result);
}

/* Call with the lock. A regular list answers with an error; its queue is the one to wait for. */
static bool is_busy(const struct queue *queue, uint64_t timeout_ns)
{
    is_our_wait = true;
    bool has_work = queue->users || queue->wait(queue->handle, timeout_ns) == NOT_READY;
    is_our_wait = false;
    return has_work;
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
    bool is_any_busy = false;
    pthread_mutex_lock(&lock);
    for (struct queue *queue = queues; queue && !is_any_busy; queue = queue->next)
        is_any_busy = is_busy(queue, 0);
    pthread_mutex_unlock(&lock);
    if (!events_have_pti_read(*arguments[0]) || is_any_busy)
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
    level_zero_observe(FILLS " CommandListHostSynchronize", BEFORE, begin_use);
    level_zero_observe(FILLS, AFTER, after_fill); /* in place of the above */
    level_zero_observe("CommandListHostSynchronize", AFTER, after_wait);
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
        if (is_busy(*link, timeout_ns))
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
