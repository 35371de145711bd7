/* Keeps other threads from making PTI's records while it starts or stops.
 *
 * Any thread's wait may read every thread's launches. A stop in the midst of that loses them, and
 * frees the buffer that they are written to.
 */
#include "level_zero.h"

#include <time.h>

#define READS_AFTER WAIT_FUNCTIONS " EventQueryStatus CommandListReset " END_FUNCTIONS
#define READS_BEFORE "EventDestroy EventHostReset CommandQueueExecuteCommandLists" LIST_EXECUTIONS
enum { PATIENCE_S = 2 }; /* PTI may be waiting for a launch that never ends */

static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local bool is_inside;

static LEVEL_ZERO_CALLBACK(enter)
{
    is_inside = !level_zero_is_forked && !pthread_rwlock_rdlock(&gate);
}

static LEVEL_ZERO_CALLBACK(leave)
{
    if (is_inside)
        pthread_rwlock_unlock(&gate);
    is_inside = false;
}

bool gate_close(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    return !pthread_rwlock_timedwrlock(&gate, &deadline);
}

void gate_open(bool is_closed)
{
    if (is_closed)
        pthread_rwlock_unlock(&gate);
}

void gate_observe_early(void)
{
    level_zero_observe(READS_BEFORE, BEFORE, enter);
    level_zero_observe(READS_AFTER, AFTER, enter);
}

void gate_observe_late(void)
{
    level_zero_observe(READS_BEFORE, BEFORE, leave);
    level_zero_observe(READS_AFTER, AFTER, leave);
}
