/* The EU stall stream: counts of threads by instruction and by reason for waiting,
 * generated on demand from the hot spots of the recorded launches.
 *
 * While a kernel runs, every subslice takes one sample per sampling period. Once the
 * buffer is full, new records are dropped. FAKE_I915_STALL_RECORDS shrinks it.
 */
#include "xe/xe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define IP_BITS 29
#define MAX_COUNT 255

struct record {
    uint32_t ip; /* the address in units of 8 bytes */
    uint8_t reason, count;
};

static struct {
    unsigned period_clocks;
    uint64_t launch;                  /* the first that has not been sampled to its end */
    uint64_t recorded[MAX_HOT_SPOTS]; /* how many of its samples are accounted for */
    struct record *ring;
    uint64_t capacity, written, taken;
    bool dropped, drop_reported;
} sampler;

static uint64_t full_capacity(void)
{
    return (uint64_t)model()->subslices * XE_STALL_BYTES_PER_SUBSLICE / XE_STALL_RECORD_BYTES;
}

static void start(void)
{
    uint64_t count = shared()->launch_count;
    sampler.launch = count ? count - 1 : 0; /* the last one may still be running */
    memset(sampler.recorded, 0, sizeof sampler.recorded);
    sampler.written = sampler.taken = 0;
    sampler.dropped = sampler.drop_reported = false;
}

static uint64_t samples_until(const struct launch *launch, uint64_t ns)
{
    uint64_t enabled = xe_stall_stream.enabled_ns;
    uint64_t from = launch->start_ns > enabled ? launch->start_ns : enabled;
    uint64_t to = launch->end_ns < ns ? launch->end_ns : ns;
    uint64_t clocks = to > from ? (to - from) * CORE_MHZ / 1000 : 0;
    return clocks / sampler.period_clocks * model()->subslices;
}

static void add_samples(uint64_t address, unsigned reason, uint64_t samples)
{
    while (samples && sampler.written - sampler.taken < sampler.capacity) {
        unsigned count = samples < MAX_COUNT ? samples : MAX_COUNT;
        sampler.ring[sampler.written++ % sampler.capacity] =
            (struct record){address / 8 & ((1u << IP_BITS) - 1), reason, count};
        samples -= count;
    }
    sampler.dropped |= samples > 0;
}

/* Goes in steps, so that a buffer that fills up holds some of every hot spot. */
static void sample_launch(const struct launch *launch, uint64_t until_ns)
{
    const struct hot_spots *spots = &launch->hot_spots;
    uint64_t total = samples_until(launch, until_ns);
    for (bool more = true; more;) {
        more = false;
        for (unsigned i = 0; i < spots->count; i++) {
            const struct hot_spot *spot = &spots->spot[i];
            uint64_t due = total * (double)spot->share / 100;
            uint64_t step = (uint64_t)(spot->share + 1) * MAX_COUNT;
            uint64_t missing = due > sampler.recorded[i] ? due - sampler.recorded[i] : 0;
            if (missing > step)
                missing = step, more = true;
            add_samples(spots->entry + spot->offset, spot->reason, missing);
            sampler.recorded[i] += missing;
        }
    }
}

static void sample_until(uint64_t ns)
{
    const struct shared *device = shared();
    while (sampler.launch < device->launch_count) {
        const struct launch *launch = &device->launches[sampler.launch % REMEMBERED_LAUNCHES];
        sample_launch(launch, ns);
        if (launch->end_ns > ns)
            break;
        sampler.launch++;
        memset(sampler.recorded, 0, sizeof sampler.recorded);
    }
}

/* The IP comes first, then one byte per reason, with no padding between them. */
static void encode(struct record record, uint8_t *bytes)
{
    enum { END_FLAG_BIT = 112 };
    const unsigned __int128 one = 1;
    unsigned __int128 bits = record.ip | one << END_FLAG_BIT |
                             one * record.count << (IP_BITS + 8 * record.reason);
    memset(bytes, 0, XE_STALL_RECORD_BYTES);
    memcpy(bytes, &bits, sizeof bits);
}

/* A loss is reported by one read that fails and returns nothing. */
static ssize_t read_records(void *buffer, size_t size, uint64_t until_ns)
{
    if (size < XE_STALL_RECORD_BYTES)
        return -EINVAL;
    sample_until(until_ns);
    if (sampler.dropped && !sampler.drop_reported) {
        sampler.drop_reported = true;
        return -EIO;
    }
    sampler.dropped = sampler.drop_reported = false;

    size_t used = 0;
    for (; sampler.taken < sampler.written && used + XE_STALL_RECORD_BYTES <= size;
         used += XE_STALL_RECORD_BYTES)
        encode(sampler.ring[sampler.taken++ % sampler.capacity], (uint8_t *)buffer + used);
    return used ? (ssize_t)used : -EAGAIN;
}

struct xe_stream xe_stall_stream = {
    .fd = -1, .claim = CLAIM_STALL_SAMPLER, .start = start, .read = read_records};

int xe_stall_open(uint64_t first_property)
{
    uint64_t values[XE_STALL_PROPERTY_LIMIT] = {[XE_STALL_GT] = UINT64_MAX,
                                                [XE_STALL_RATE] = 4 * XE_STALL_RATE_STEP,
                                                [XE_STALL_WAIT_COUNT] = 1};
    if (xe_read_properties(first_property, values, COUNT(values)))
        return -EINVAL;
    uint64_t steps = values[XE_STALL_RATE] / XE_STALL_RATE_STEP;
    uint64_t wait_count = values[XE_STALL_WAIT_COUNT];
    if (values[XE_STALL_GT] != 0 || steps < 1 || steps > XE_STALL_RATE_COUNT || wait_count < 1 ||
        wait_count > full_capacity())
        return -EINVAL;

    int fd = xe_stream_open(&xe_stall_stream);
    if (fd < 0)
        return fd;
    sampler.period_clocks = steps * XE_STALL_RATE_STEP;
    sampler.capacity = env_number("FAKE_I915_STALL_RECORDS", full_capacity());
    if (!(sampler.ring = reallocarray(sampler.ring, sampler.capacity, sizeof *sampler.ring)))
        fatal("cannot hold %lu stall records", sampler.capacity);
    trace("stall stream opened, one sample per %u clocks", sampler.period_clocks);
    return fd;
}
