/* The conversation with the xe kernel driver; stream.c holds the descriptors. */
#include "xe/uapi.h"
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MIN_BUFFER_BYTES (128u << 10)
#define MAX_BUFFER_BYTES (128u << 20)

/* Returns the size of the answer; 0 if there is none or it does not fit. */
static size_t query(int device, uint32_t id, void *answer, size_t room)
{
    struct xe_query request = {.query = id, .data = (uintptr_t)answer};
    if (ioctl(device, XE_IOCTL_QUERY, &request) || request.size > room ||
        ioctl(device, XE_IOCTL_QUERY, &request))
        return 0;
    return request.size;
}

static unsigned count_eus(int device)
{
    struct xe_topology_mask masks[8];
    size_t count = query(device, XE_QUERY_TOPOLOGY, masks, sizeof masks) / sizeof masks[0];
    unsigned eus = 1;
    for (size_t i = 0; i < count; i++)
        if (masks[i].type == XE_MASK_COMPUTE || masks[i].type == XE_MASK_SIMD16_EUS)
            eus *= __builtin_popcountll(masks[i].mask);
    return eus;
}

/* Leaves `gpu` alone unless the device is on xe. */
void xe_identify(int device, struct gpu *gpu)
{
    struct {
        uint64_t count;
        struct xe_config values;
    } config;
    struct {
        uint64_t extensions, count;
        struct xe_oa_unit first;
        struct xe_engine engines[8];
    } units;
    if (query(device, XE_QUERY_CONFIG, &config, sizeof config) &&
        query(device, XE_QUERY_OA_UNITS, &units, sizeof units))
        *gpu = (struct gpu){platform_for(config.values.revision_and_device & 0xffff),
                            count_eus(device), units.first.timestamp_hz};
}

int xe_observe(int device, unsigned operation, const void *argument)
{
    struct xe_observation request = {
        .type = XE_OBSERVE_OA, .operation = operation, .argument = (uintptr_t)argument};
    return ioctl(device, XE_IOCTL_OBSERVATION, &request);
}

static uint32_t nearest_buffer_size(uint32_t wanted)
{
    uint32_t bytes = MIN_BUFFER_BYTES;
    while (bytes < MAX_BUFFER_BYTES && 2 * bytes <= wanted)
        bytes *= 2;
    return bytes;
}

/* Returns the stream's descriptor or -1. It polls as readable once the buffer is half full. */
int xe_open(int device, const struct platform *platform, unsigned exponent, uint32_t *buffer_bytes)
{
    struct xe_oa_config config = {0};
    memcpy(config.uuid, "00000000-0000-0000-0000-000000000001", sizeof config.uuid);
    int64_t config_id = xe_observe(device, XE_OBSERVATION_ADD_CONFIG, &config);
    if (config_id < 0)
        return -1;

    uint32_t bytes = nearest_buffer_size(*buffer_bytes);
    struct xe_property properties[] = {
        {.id = XE_OA_SAMPLING, .value = 1},
        {.id = XE_OA_METRIC_SET, .value = config_id},
        {.id = XE_OA_FORMAT, .value = platform->report_format},
        {.id = XE_OA_EXPONENT, .value = exponent},
        {.id = XE_OA_BUFFER_SIZE, .value = bytes},
        {.id = XE_OA_WAIT_COUNT, .value = bytes / 2 / platform->report_bytes},
    };
    for (size_t i = 1; i < COUNT(properties); i++)
        properties[i - 1].next = (uintptr_t)&properties[i];
    int stream = xe_observe(device, XE_OBSERVATION_OPEN, properties);
    xe_observe(device, XE_OBSERVATION_REMOVE_CONFIG, &config_id); /* an open stream keeps its own */
    if (stream >= 0) {
        fcntl(stream, F_SETFL, O_NONBLOCK);
        *buffer_bytes = bytes;
    }
    return stream;
}

/* Works like stream_read. A read fails once to announce a change of status. */
enum status xe_read(int stream, const struct platform *platform, uint32_t *count, char *reports,
                    bool *overflowed)
{
    struct xe_stream_value status = {0};
    size_t room = (size_t)*count * platform->report_bytes;
    ssize_t length = read(stream, reports, room);
    if (length < 0 && errno == EIO && ioctl(stream, XE_STREAM_STATUS, &status) == 0)
        length = read(stream, reports, room);
    *overflowed = status.value & XE_OA_BUFFER_OVERFLOW;
    *count = length > 0 ? length / platform->report_bytes : 0;
    return length >= 0 || errno == EAGAIN ? DONE : FAILED;
}
