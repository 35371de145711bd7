/* Lets the tap choose whether PTI sees one of its calls.
 *
 * The loader traces no call that is made inside a callback, and every other.
 */
#include "level_zero.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

struct job {
    level_zero_work *work;
    void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t given, done;
static struct job traced;
static _Thread_local struct job untraced;
_Atomic uint32_t aside_thread;

/* One thread for good, since PTI keeps a buffer for each. */
static void *serve(void *unused)
{
    aside_thread = syscall(SYS_gettid);
    while (!TEMP_FAILURE_RETRY(sem_wait(&given))) {
        traced.work(traced.argument);
        sem_post(&done);
    }
    return unused;
}

bool aside_call_traced(level_zero_work *work, void *argument)
{
    pthread_mutex_lock(&lock);
    bool is_served = aside_thread || (!sem_init(&given, false, 0) && !sem_init(&done, false, 0) &&
                                      tap_start_thread(NULL, serve, NULL));
    if (is_served) {
        traced = (struct job){work, argument};
        sem_post(&given);
        TEMP_FAILURE_RETRY(sem_wait(&done));
    }
    pthread_mutex_unlock(&lock);
    return is_served;
}

static LEVEL_ZERO_CALLBACK(do_untraced)
{
    struct job job = untraced;
    untraced.work = NULL;
    if (job.work)
        job.work(job.argument);
}

void aside_call_untraced(level_zero_work *work, void *argument)
{
    uint32_t count = 0;
    untraced = (struct job){work, argument};
    ze.zeDriverGet(&count, NULL);
    do_untraced(NULL, 0, NULL, NULL); /* if nothing is traced anyway */
}

void aside_observe(void)
{
    level_zero_observe("DriverGet", AFTER, do_untraced);
}
