/* Starts the tap's own threads. */
#include "tap.h"

#include <signal.h>

bool tap_start_thread(pthread_t *joinable, void *(*routine)(void *), void *argument)
{
    sigset_t all, usual; /* signals are for the application's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_t thread;
    bool has_started = !pthread_create(joinable ?: &thread, NULL, routine, argument);
    if (has_started && !joinable)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return has_started;
}
