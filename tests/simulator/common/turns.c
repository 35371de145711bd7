/* Processes take turns on the engine, a batch at a time, so that their launches never
 * overlap and a kernel's timestamps never include a wait for another process.
 */
#include "common/shared.h"

static bool our_turn;

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Drops the lock until the engine is ours; returns when, on the timeline, the turn starts. */
uint64_t turn_begin(uint64_t earliest_ns)
{
    struct shared *device = shared();
    pthread_mutex_unlock(&device_lock);
    /* Queueing first keeps a busy process from taking the engine straight back. */
    shared_claim(CLAIM_NEXT_TURN);
    shared_claim(CLAIM_ENGINE);
    shared_release(CLAIM_NEXT_TURN);
    pthread_mutex_lock(&device_lock);
    our_turn = true;
    uint64_t free_ns = later(device->busy_ns, workload_end());
    return device->busy_ns = later(earliest_ns, later(free_ns, device->observed_ns));
}

void turn_end(uint64_t ns)
{
    shared()->busy_ns = ns;
    our_turn = false;
    shared_release(CLAIM_ENGINE);
}

/* The latest moment, up to `ns`, before which no process will start a kernel. */
uint64_t turn_settle(uint64_t ns)
{
    struct shared *device = shared();
    /* In this order: a turn either begins after the store or is seen by the check. */
    if (device->observed_ns < ns)
        device->observed_ns = ns;
    if (!our_turn && !shared_claimed_elsewhere(CLAIM_ENGINE))
        return ns;
    uint64_t busy_ns = device->busy_ns;
    return busy_ns < ns ? busy_ns : ns;
}
