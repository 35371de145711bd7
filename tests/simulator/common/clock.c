/* The GPU timestamp counter, as a linear function of CLOCK_MONOTONIC_RAW.
 *
 * Tick values here are not wrapped; whoever exposes one cuts it to the width
 * of the register or report field.
 */
#include "common/shared.h"

#include <time.h>

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static uint64_t true_hz(void)
{
    return TIMESTAMP_HZ + shared()->settings.drift_ppm * TIMESTAMP_HZ / 1000000;
}

uint64_t ticks_in(uint64_t duration_ns)
{
    return (unsigned __int128)duration_ns * true_hz() / NS_PER_SECOND;
}

uint64_t ticks_at(uint64_t ns)
{
    const struct shared *device = shared();
    uint64_t elapsed_ns = ns > device->epoch_ns ? ns - device->epoch_ns : 0;
    return device->settings.start_ticks + ticks_in(elapsed_ns);
}

uint64_t ns_at(uint64_t ticks)
{
    const struct shared *device = shared();
    unsigned __int128 elapsed_ticks = ticks - device->settings.start_ticks;
    return device->epoch_ns + elapsed_ticks * NS_PER_SECOND / true_hz();
}
