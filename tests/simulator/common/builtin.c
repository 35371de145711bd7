/* Stands in for the driver's own kernel behind zeCommandListAppendQueryKernelTimestamps,
 * for the case of one event and no offsets.
 *
 * A walker does not name its kernel, so this one is recognised by its arguments:
 * a pointer to an event record at the very start of a buffer, then a destination.
 */
#include "common/simulator.h"

#include <string.h>

struct event_record {
    uint64_t packet_address, packet_count, dwords_per_timestamp;
};

enum { CONTEXT_START, GLOBAL_START, CONTEXT_END, GLOBAL_END, PACKET_FIELDS };

static bool copy_timestamps(const struct batch *batch, uint64_t source, uint64_t destination)
{
    const struct event_record *event = batch_memory(batch, source, sizeof *event);
    if (!event || source % 4096 || event->packet_count != 1 ||
        (event->dwords_per_timestamp != 1 && event->dwords_per_timestamp != 2))
        return false;
    size_t size = 4 * event->dwords_per_timestamp;
    const uint8_t *packet =
        batch_memory(batch, event->packet_address & GPU_ADDRESS_MASK, PACKET_FIELDS * size);
    uint64_t *result = batch_memory(batch, destination, PACKET_FIELDS * sizeof *result);
    if (!packet || !result)
        return false;
    static const unsigned order[] = {GLOBAL_START, GLOBAL_END, CONTEXT_START, CONTEXT_END};
    for (size_t i = 0; i < COUNT(order); i++) {
        uint64_t value = 0;
        memcpy(&value, packet + order[i] * size, size);
        result[i] = value;
    }
    return true;
}

bool builtin_try_run(const struct batch *batch, const uint64_t *arguments, size_t count)
{
    for (size_t i = 0; i + 1 < count && !env_number("FAKE_I915_NO_TIMESTAMP_COPY", 0); i++)
        if (copy_timestamps(batch, arguments[i] & GPU_ADDRESS_MASK, arguments[i + 1] & GPU_ADDRESS_MASK))
            return true;
    return false;
}
