/* The xe driver's counter (OA) stream: bare reports in the Xe2 layout, generated on
 * demand from the recorded launches.
 *
 * The counters are wired as the ComputeBasic metric set expects, whichever set the
 * client has configured.
 */
#include "xe/xe.h"

#include <errno.h>
#include <string.h>

#define MAX_EXPONENT 31
#define REASON_TIMER (1u << 19)
#define MIN_BUFFER_BYTES (128 << 10)
#define DEFAULT_BUFFER_BYTES (16 << 20)
#define MAX_BUFFER_BYTES (128 << 20)

struct report {
    uint64_t reason, timestamp, context_id, core_clocks;
    uint64_t counters[64];
    uint64_t unused[4];
};
_Static_assert(sizeof(struct report) == 576, "OA report size");

enum { ACTIVE = 4, OCCUPANCY = 8, THREADS = 11, STALL = 23, BUSY = 32 };

static struct {
    uint64_t period_ticks, next_ticks;
    uint64_t buffer_bytes, capacity, wait_count;
    uint64_t status;
} unit;

static struct report snapshot(uint64_t ticks)
{
    const double clocks_per_ns = CORE_MHZ / 1000.0;
    const struct model *gpu = model();
    double eu_clocks_per_ns = clocks_per_ns * gpu->subslices * gpu->eus_per_subslice;
    uint64_t ns = ns_at(ticks);
    struct activity total = workload_activity_until(ns);
    double active = total.active_ns * eu_clocks_per_ns, stall = total.stall_ns * eu_clocks_per_ns;
    return (struct report){
        .reason = REASON_TIMER,
        .timestamp = ticks,
        .core_clocks = ns * clocks_per_ns,
        .counters[BUSY] = total.busy_ns * clocks_per_ns,
        .counters[THREADS] = total.threads,
        .counters[ACTIVE] = active,
        .counters[STALL] = stall,
        /* Counts occupied thread slots in eights; a loaded EU is taken to be full. */
        .counters[OCCUPANCY] = (active + stall) * gpu->threads_per_eu / 8,
    };
}

void xe_oa_report(uint64_t ticks, void *target)
{
    *(struct report *)target = snapshot(ticks);
}

static void arm_readiness(void)
{
    uint64_t last_awaited = unit.next_ticks + (unit.wait_count - 1) * unit.period_ticks;
    xe_stream_ready_after(&xe_oa_stream, ns_at(last_awaited));
}

static void start(void)
{
    uint64_t periods = ticks_at(xe_oa_stream.enabled_ns) / unit.period_ticks;
    unit.next_ticks = (periods + 1) * unit.period_ticks;
    unit.status = 0;
    arm_readiness();
}

/* The hardware writes on past unread reports, so each full lap of the buffer is lost.
 * One read fails to say so, and the status then gives the cause. */
static ssize_t read_reports(void *buffer, size_t size, uint64_t until_ns)
{
    uint64_t limit = ticks_at(until_ns), lap_ticks = unit.capacity * unit.period_ticks;
    uint64_t laps = limit > unit.next_ticks ? (limit - unit.next_ticks) / lap_ticks : 0;
    unit.next_ticks += laps * lap_ticks;
    unit.status = laps ? XE_OA_BUFFER_OVERFLOW : 0;
    if (unit.status)
        return -EIO;

    size_t used = 0;
    struct report report;
    for (; unit.next_ticks <= limit && used + sizeof report <= size; used += sizeof report) {
        report = snapshot(unit.next_ticks);
        memcpy((char *)buffer + used, &report, sizeof report);
        unit.next_ticks += unit.period_ticks;
    }
    arm_readiness();
    if (used)
        return used;
    return unit.next_ticks <= limit ? -ENOSPC : -EAGAIN;
}

static int control(unsigned long request, void *arg)
{
    struct xe_stream_value *answer = arg;
    switch (request) {
    case XE_STREAM_STATUS: *answer = (struct xe_stream_value){.value = unit.status}; return 0;
    case XE_STREAM_BUFFER_SIZE:
        *answer = (struct xe_stream_value){.value = unit.buffer_bytes};
        return 0;
    case XE_STREAM_CONFIG: return 0;
    default: return -EINVAL;
    }
}

struct xe_stream xe_oa_stream = {
    .fd = -1, .claim = CLAIM_OA_UNIT, .start = start, .read = read_reports, .ioctl = control};

static int open_stream(uint64_t first_property)
{
    uint64_t values[XE_OA_PROPERTY_LIMIT] = {[XE_OA_BUFFER_SIZE] = DEFAULT_BUFFER_BYTES,
                                             [XE_OA_WAIT_COUNT] = 1};
    if (xe_read_properties(first_property, values, COUNT(values)))
        return -EINVAL;
    uint64_t bytes = values[XE_OA_BUFFER_SIZE], capacity = bytes / sizeof(struct report);
    if (values[XE_OA_UNIT] != 0 || !oa_config_exists(values[XE_OA_METRIC_SET]) ||
        values[XE_OA_FORMAT] != model()->oa_format || values[XE_OA_EXPONENT] > MAX_EXPONENT ||
        bytes < MIN_BUFFER_BYTES || bytes > MAX_BUFFER_BYTES || (bytes & (bytes - 1)) ||
        values[XE_OA_WAIT_COUNT] < 1 || values[XE_OA_WAIT_COUNT] > capacity)
        return -EINVAL;

    int fd = env_number("FAKE_I915_OA_BUSY", 0) ? -EBUSY : xe_stream_open(&xe_oa_stream);
    if (fd < 0)
        return fd;
    unit.period_ticks = 2ull << values[XE_OA_EXPONENT];
    unit.buffer_bytes = bytes;
    unit.capacity = env_number("FAKE_I915_OA_REPORTS", capacity);
    unit.wait_count = values[XE_OA_WAIT_COUNT];
    if (!values[XE_OA_DISABLED])
        xe_stream_ioctl(&xe_oa_stream, XE_STREAM_ENABLE, NULL);
    trace("OA stream opened, one report per %lu ticks", unit.period_ticks);
    return fd;
}

int xe_oa_request(uint64_t operation, uint64_t argument)
{
    switch (operation) {
    case XE_OBSERVATION_OPEN: return open_stream(argument);
    case XE_OBSERVATION_ADD_CONFIG:
        return oa_config_add(((struct xe_oa_config *)USER_PTR(argument))->uuid);
    case XE_OBSERVATION_REMOVE_CONFIG: return oa_config_remove(*(uint64_t *)USER_PTR(argument));
    default: return -EINVAL;
    }
}
